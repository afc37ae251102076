"""Show verdicts: all at a glance, the evidence for each, or several models by layer."""

import os
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from relin.embeddings.embedder import BOOK_NAMES
from relin.errors import RelinError, one_of
from relin.kit import formats, palette, sizing
from relin.kit.saved import Results, as_study_table, require, restored
from relin.verdicts.rules import FORMS, STABLE
from relin.verdicts.table import VERDICT_DETAILS

STYLES = {"similarity": "o-", "offset": "s-", "linear": "D-", "nonlinear": "^-"}
STYLES["classifier"] = "v-"
CONTROLS = {
    "spelling": "--",
    "tokens": "-.",
    "untrained": (0, (5, 2, 1, 2, 1, 2)),
}  #: with their dashes


def draw_ladder(verdicts: pd.DataFrame, score: str = "hits", width: float | None = None) -> Figure:
    """Draw each rule's hits by layer, beside the controls, with a panel for each row of the table.

    The table is that of `Study.diagnose`, or of `relin.diagnose` with `details=True`. Each rule has
    its 95% interval as a band. The only `score` is "hits". `width` is in inches.

    Example:
        >>> verdicts = relin.kit.Study("extension", "random:8", "E01").diagnose(jobs=1)
        >>> len(relin.kit.draw_ladder(verdicts).axes)
        1
    """
    one_of("score", score, ["hits"])
    verdicts = _with_layers(verdicts)
    fig, panels = _panels(len(verdicts))
    for ax, (_, row) in zip(panels, verdicts.iterrows(), strict=True):
        by_layer = row["hits_by_layer"]
        layers = ["all" if layer is None else str(layer) for layer in by_layer["linear"]]
        for rule, hits in by_layer.items():
            values, style = list(hits.values()), STYLES.get(rule, "x:")  # or it is the user's own
            colour = palette.VERDICTS[rule] if rule in STYLES else f"C{list(by_layer).index(rule)}"
            ax.plot(layers, values, style, color=colour, label=rule, markersize=4, linewidth=1.2)
            low, high = zip(*row["bounds_by_layer"][rule], strict=True)
            places = range(len(layers)) if len(layers) > 1 else [-0.1, 0.1]
            ax.fill_between(places, low, high, color=colour, alpha=0.12, linewidth=0)
        for control, dashes in CONTROLS.items():
            if not pd.isna(level := row.get(f"{control}_hits")):
                ax.axhline(level, color=palette.GREY, linestyle=dashes, label=control)
        ax.axhline(row["blind_hits"], **palette.CHANCE, label="blind guess")
        step = -(-len(layers) // 8)
        ax.set_xticks(
            range(0, len(layers), step), ["" if n == "all" else n for n in layers[::step]]
        )
        model = row.get("series", row["model"])
        title = f"{model}: {row['verdict']}"
        if "test" in row:
            title = f"{row['title']} on {row['test']}\n{title}"
        elif verdicts["relation"].nunique() > 1 or len(verdicts) == 1:
            title = f"{row['title']}\n{title}"
        ax.set(title=title, xlabel="" if layers == ["all"] else "Layer")
    palette.legend_above(fig, *panels[0].get_legend_handles_labels())
    if width:
        sizing.fit(fig, width)
    return fig


def draw_layers(
    verdicts: pd.DataFrame,
    rule: str = "linear",
    width: float | None = None,
    save: str | os.PathLike | None = None,
) -> Figure:
    """Draw one rule's hits by layer, with a line for each model and a panel for each relation.

    Each line has its 95% interval as a band. A model with one layer, such as GloVe, is a level.

    Args:
        verdicts: The table of `Study.diagnose`, or of `relin.diagnose` with `details=True`.
        rule: The rule whose hits are drawn.
        width: In inches, such as 3.25 for a paper's column.
        save: A .png or .pdf to write.

    Example:
        >>> verdicts = relin.diagnose("example", ["random:8", "random:16"], details=True)
        >>> len(relin.kit.draw_layers(verdicts, width=3.25).axes)
        1
    """
    verdicts = as_study_table(_with_layers(verdicts))
    verdicts["series"] = verdicts["series"].replace(BOOK_NAMES)
    _require_one_each(verdicts)
    colours, markers = palette.colours(verdicts), palette.markers(verdicts)
    fig, panels = _panels(verdicts["name"].nunique())
    several = [own["linear"] for own in verdicts["hits_by_layer"] if len(own["linear"]) > 1]
    is_numbered, lines = all(str(layer).isdecimal() for own in several for layer in own), {}
    for ax, (_, own) in zip(panels, verdicts.groupby("name", sort=False), strict=True):
        for row in own.itertuples():
            hits = row.hits_by_layer[one_of("rule", rule, row.hits_by_layer)]
            (low, high), colour = zip(*row.bounds_by_layer[rule], strict=True), colours[row.series]
            band: dict[str, Any] = {"color": colour, "alpha": 0.12, "linewidth": 0}
            if len(hits) == 1:
                lines[row.series] = ax.axhline(*hits.values(), color=colour, linestyle="--")
                ax.axhspan(*low, *high, **band)
                continue
            points = zip(
                map(int if is_numbered else str, hits), hits.values(), low, high, strict=True
            )
            layers, values, low, high = zip(*sorted(points) if is_numbered else points, strict=True)
            marker = markers[row.series]
            (lines[row.series],) = ax.plot(layers, values, color=colour, marker=marker, ms=4)
            ax.fill_between(layers, low, high, **band)
        ax.set(title=own["title"].iloc[0], xlabel="Layer", ylim=(0, 1.02))
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    palette.legend_above(fig, list(lines.values()), list(lines))
    if save:
        one_of("kind of figure", Path(save).suffix.removeprefix("."), ["png", "pdf"])
        formats.save(fig, Path(save), width)
    elif width:
        sizing.fit(fig, width)
    return fig


def _with_layers(verdicts: pd.DataFrame) -> pd.DataFrame:
    """The verdicts that have hits. They must have those of each layer too."""
    verdicts = restored(verdicts).dropna(subset="hits")
    if verdicts.empty:
        raise RelinError("There is no ladder to draw: every relation has too few heads.")
    if "hits_by_layer" not in verdicts or verdicts["hits_by_layer"].isna().any():
        raise RelinError(
            "Expected each layer's hits, which a CSV lacks: diagnose(..., details=True), without "
            "by_layer=False."
        )
    return verdicts


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """A figure with so many panels of hits, in two columns."""
    palette.use()
    columns = min(count, 2)
    rows = -(-count // columns)
    size = (palette.WIDTH, 0.6 + 2.4 * rows)
    fig, grid = plt.subplots(rows, columns, figsize=size, sharey=True, squeeze=False)
    for ax in grid[:, 0]:
        ax.set_ylabel("Hits")
    for ax in grid.flat[count:]:
        ax.set_visible(False)
    return fig, list(grid.flat[:count])


def _require_one_each(verdicts: pd.DataFrame) -> None:
    if len(twice := verdicts[verdicts.duplicated(["name", "series"])]):
        name, series = twice.iloc[0][["name", "series"]]
        raise RelinError(
            f"Expected one verdict for {name!r} in {series!r}: choose one seed and test."
        )


def verdict_grid(verdicts: Results) -> dict[str, Any]:
    """The arguments of `page.table` for a grid of verdicts, by their colours.

    It takes the table of `Study.diagnose` or of `relin.diagnose`, or the path of its CSV.

    Example:
        >>> verdicts = relin.kit.Study("extension", "random:8", "E01").diagnose(jobs=1)
        >>> relin.kit.verdict_grid(verdicts)["frame"].shape
        (1, 1)
    """
    verdicts = as_study_table(verdicts)
    require(verdicts, ["verdict", "hits", "stability", "over_spelling_hits_low"])
    _require_one_each(verdicts)

    def grid(values: pd.Series) -> pd.DataFrame:
        table = verdicts.assign(value=values).pivot(index="name", columns="series", values="value")
        table = table.loc[verdicts["name"].unique(), verdicts["series"].unique()]
        return table.rename_axis(index="relation")

    hits = verdicts["hits"].map(" {:.3f}".format).replace(" nan", "")
    doubt = (verdicts["stability"] < STABLE).map({True: "?", False: ""})
    by_letters = verdicts["verdict"].isin(FORMS) & ~(verdicts["over_spelling_hits_low"] > 0)
    light = {name: sns.set_hls_values(colour, l=0.85) for name, colour in palette.VERDICTS.items()}
    return {
        "frame": grid(verdicts["verdict"] + doubt + hits + by_letters.map({True: "†", False: ""})),
        "fills": grid(verdicts["verdict"].map(light).map(to_hex)).fillna("white"),
        "groups": list(verdicts.drop_duplicates("name").get("group", [])),
        "caption": "Each verdict with its hits: the share of new first words for which the rule "
        "finds the right partner. Offset (blue) and linear (green) mean that the relation is "
        "linear. High hits under another name mean that the nearest word, a classifier, the words’ "
        "pieces or one fixed answer do about as well. ? Other words could well give another "
        "verdict. † Spelling alone, with no model, may do as well.",
        "data": verdicts.drop(columns=VERDICT_DETAILS, errors="ignore"),
    }
