"""Give a figure a size, such as a paper's column. matplotlib's constrained layout does the rest."""

import textwrap
from itertools import pairwise
from numbers import Real

from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text

from relin.errors import RelinError
from relin.kit import lettering

NARROW = 5  #: A figure of fewer inches gets the small type of a paper's column.
DPI = 144  #: A narrow figure has twice as many dots to an inch.
POINTS, ROW_NAME_WIDTH = 7.5, 28
SMALLEST, LARGEST = 1.5, 40  #: inches


def check(inches: object) -> None:
    if not isinstance(inches, Real) or not SMALLEST <= float(inches) <= LARGEST:
        raise RelinError(f"Expected a size of {SMALLEST} to {LARGEST} inches, got {inches!r}.")


def fit(fig: Figure, width: float | None = None, height: float | None = None) -> None:
    """Lay a figure out at this size, or by default its own.

    With a width alone it gets no lower, since its rows of text must still fit.
    """
    for inches in (width, height):
        if inches is not None:
            check(inches)
    old_width, old_height = fig.get_size_inches()
    may_grow, width = not height and (width or old_width >= NARROW), width or old_width
    fig.set_size_inches(width, height or old_height * max(width / old_width, 1))
    fig.set_dpi(DPI * (2 if width < NARROW else 1))  # as it is saved, since texts' widths follow it
    if width < NARROW:
        _use_small_type(fig)
        lettering.fit_labels(fig, ROW_NAME_WIDTH)
    lettering.finish(fig)
    _put_legends_above(fig)
    if may_grow:  # by all but the first rows of its legends
        tall = sum(legend.get_window_extent().height for legend in fig.legends) / fig.dpi
        fig.set_figheight(fig.get_figheight() + max(tall - 0.2, 0))
    fig.set_layout_engine(engine := ConstrainedLayoutEngine())
    for _ in range(2):  # Making room for a panel's texts changes its width.
        engine.execute(fig)
        if not any([_make_room(ax) for ax in fig.axes if ax.get_visible()]):  # noqa: C419
            return
    engine.execute(fig)


def _use_small_type(fig: Figure) -> None:
    if all(text.get_fontproperties().get_size() <= POINTS for text in fig.findobj(Text)):
        return
    for ax in fig.axes:
        ax.tick_params(labelsize=POINTS, length=0, pad=2)
    for text in fig.findobj(Text):
        text.set_fontsize(min(text.get_fontproperties().get_size(), POINTS))
    for line in fig.findobj(Line2D):
        line.set(markersize=0.7 * line.get_markersize(), linewidth=0.75 * line.get_linewidth())
    for dots in fig.findobj(PathCollection):
        dots.set_sizes(dots.get_sizes() / 2)


def _put_legends_above(fig: Figure) -> None:
    """There the layout leaves room for them. Each gets as many columns as fit."""
    for old in [legend for legend in fig.legends if legend.get_texts()]:
        texts = old.get_texts()
        points = texts[0].get_fontproperties().get_size()
        column = max(text.get_window_extent().width for text in texts) / fig.dpi + points / 20
        fig.legends.remove(old)
        new = fig.legend(
            list(filter(None, old.legend_handles)),
            [text.get_text() for text in texts],
            loc="outside upper center",
            ncols=max(1, int(fig.get_figwidth() / column)),
            frameon=False,
            fontsize=points,
            handletextpad=0.4,
            columnspacing=0.8,
        )
        for text, own in zip(new.get_texts(), texts, strict=False):
            text.set(fontproperties=own.get_fontproperties(), parse_math=own.get_parse_math())


def _make_room(ax: Axes) -> bool:
    """Wrap a title that is wider than its panel, and turn labels that collide. Say if any did."""
    room, changed = ax.get_window_extent().width, False
    for text in (ax.title, ax.xaxis.label):
        lines, width = text.get_text().split("\n"), text.get_window_extent().width
        has_maths = text.get_parse_math() and "$" in text.get_text()
        if width > 1.02 * room and not has_maths:
            letters = max(8, int(max(map(len, lines)) * room / width))
            text.set_text("\n".join(textwrap.fill(line, letters) for line in lines))
            changed = True
    boxes = [label.get_window_extent().padded(3) for label in ax.get_xticklabels()]
    if any(one.overlaps(other) for one, other in pairwise(b for b in boxes if b.width > 7)):
        ax.tick_params(axis="x", labelrotation=90)
        changed = True
    return changed
