"""The book's figures, in one style. A model has one colour throughout, and controls are grey."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from relin.kit import draw_graphs, palette
from relin.report import measures as catalogue

COLOURS, SPARE, GREY, WIDTH = palette.COLOURS, palette.SPARE, palette.GREY, palette.WIDTH
MODEL_MARKS, CONTROL_MARKS = palette.MODEL_MARKERS, palette.CONTROL_MARKERS
graph = draw_graphs


def canvas(
    rows: int = 1, columns: int = 1, height: float = 3.2, **shared: Any
) -> tuple[Figure, Any]:
    """A figure in the book's style, and its axes as a flat array."""
    sns.set_theme("notebook", "whitegrid", font_scale=0.85, rc={"text.parse_math": False})
    fig, axes = plt.subplots(
        rows, columns, figsize=(WIDTH, height), layout="constrained", squeeze=False, **shared
    )
    return fig, axes.ravel()


def looks(table: pd.DataFrame) -> dict[str, dict[str, str]]:
    """The colour and marker of each series."""
    table = table.sort_values("is_control", kind="stable")  # the models come first
    colours, markers = palette.colours(table), palette.markers(table)
    return {name: {"color": colours[name], "marker": markers[name]} for name in colours}


def legend(fig: Figure, look: dict[str, dict[str, Any]]) -> Figure:
    unlined: dict[str, Any] = {"linestyle": ""}
    handles = [Line2D([], [], **(unlined | style)) for style in look.values()]
    columns = 4 if max(map(len, look), default=0) < 16 else 3
    fig.legend(handles, list(look), loc="outside upper center", ncols=columns, frameon=False)
    return fig


def axis_label(measure: str) -> str:
    better = "lower" if measure in catalogue.ERRORS else "higher"
    return f"{catalogue.TITLES[measure]} ({better} is better)"


def dots(summary: pd.DataFrame, by: str = "name", measures: Sequence[str] | None = None) -> Figure:
    """A row for each value of `by` and a panel for each measure, with intervals."""
    measures = list(measures or summary["measure"].unique())
    names, look = list(summary[by].unique()), looks(summary)
    columns = min(len(measures), 2 if len(measures) in (2, 4) else 3)
    rows, pitch = -(-len(measures) // columns), 0.24 if len(names) > 12 else 0.2 + 0.06 * len(look)
    fig, axes = canvas(rows, columns, rows * (0.7 + pitch * len(names)) + 0.5, sharey=True)
    shift = dict(zip(look, np.linspace(-0.4, 0.4, len(look) + 2)[1:-1], strict=True))
    for ax, measure in zip(axes, measures, strict=False):
        for name, part in summary[summary["measure"] == measure].groupby("series", sort=False):
            y = part[by].map(names.index).to_numpy(float) + shift[name]
            ax.hlines(y, part["low"], part["high"], color=look[name]["color"], linewidth=1.2)
            sns.scatterplot(x=part["value"].to_numpy(), y=y, ax=ax, s=30, linewidth=0, **look[name])
        if measure in (*catalogue.HELD_OUT, "pcs"):
            ax.axvline(0.5, color="black", linestyle=":", linewidth=1)
        ax.set_yticks(range(len(names)), [str(name) for name in names])
        label = axis_label(measure)
        ax.set(xlabel=label.replace(" (", "\n(") if columns > 2 else label, ylabel="")
        ax.set_ylim(len(names) - 0.5, -0.5)
    for ax in axes[len(measures) :]:
        ax.set_visible(False)
    return legend(fig, look)


def scatter(table: pd.DataFrame, x: str, y: str, xlabel: str, ylabel: str, **axis: Any) -> Figure:
    """One point for each row, by series. `axis` goes to `Axes.set`."""
    fig, (ax,) = canvas(height=3.6)
    look = looks(table)
    for name in reversed(look):  # the controls go behind
        part = table[table["series"] == name]
        sns.scatterplot(part, x=x, y=y, ax=ax, s=30, alpha=0.8, linewidth=0, **look[name])
    ax.set(xlabel=xlabel, ylabel=ylabel, **axis)
    return legend(fig, look)


def line(ax: Axes, part: pd.DataFrame, x: str, markersize: int = 4, **style: Any) -> None:
    """A series' values along `x`, in the band from `low` to `high`."""
    part = part.sort_values(x)
    ax.plot(part[x], part["value"], markersize=markersize, **style)
    ax.fill_between(part[x], part["low"], part["high"], color=style["color"], alpha=0.15, lw=0)


def lines(table: pd.DataFrame, x: str, xlabel: str, ylabel: str, **axis: Any) -> Figure:
    fig, (ax,) = canvas()
    look = looks(table)
    for n, (name, part) in enumerate(table.groupby("series", sort=False)):
        line(ax, part, x, markersize=max(9 - 4 * n, 5), **look[name])  # none hides another
    ax.set(xlabel=xlabel, ylabel=ylabel, **axis)
    for side in (ax.xaxis, ax.yaxis):
        if side.get_scale() == "log":
            side.set_major_locator(LogLocator(subs=(1, 2, 5)))
            side.set_major_formatter("{x:,.10g}")
            side.set_minor_formatter(NullFormatter())
    return legend(fig, look)


def correlations(matrix: pd.DataFrame) -> Figure:
    fig, (ax,) = canvas(height=5)
    bar = {"label": "Spearman correlation over relations"}
    sns.heatmap(matrix, vmin=-1, vmax=1, cmap="PuOr", annot=True, fmt=".2f", ax=ax, cbar_kws=bar)
    ax.set(xlabel="Measure", ylabel="Measure")
    return fig
