"""Give a figure a size, such as a paper's column or a phone's screen, and keep it readable."""

import math
import re
import textwrap
from collections.abc import Iterable
from itertools import combinations
from numbers import Real

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from relin.errors import RelinError
from relin.kit import lettering

NARROW = 5  #: A figure of fewer inches gets the small type of a paper's column.
DPI = 144  #: A narrow figure has twice as many dots to an inch.
POINTS, ROW_NAME_WIDTH = 7.5, 28
SMALLEST, LARGEST = 1.5, 40  #: inches
GAP = 0.025  #: inches on each side of a label on the x axis
TRIES = 8
NUMBER = re.compile(r"[-−+]?[\d.,]+%?")


def check(inches: object) -> None:
    if not isinstance(inches, Real) or not SMALLEST <= float(inches) <= LARGEST:
        raise RelinError(f"Expected a size of {SMALLEST} to {LARGEST} inches, got {inches!r}.")


def fit(fig: Figure, width: float | None = None, height: float | None = None) -> None:
    """Lay a figure out at this size, or by default its own.

    With a width alone, it stays nearly as tall, since its rows of text must still fit.
    """
    for inches in (width, height):
        if inches is not None:
            check(inches)
    old_width, old_height = fig.get_size_inches()
    may_grow, width = bool(width and not height), width or old_width
    fig.set_size_inches(width, height or old_height * max(width / old_width, 0.8))
    fig.set_dpi(DPI * (2 if width < NARROW else 1))  # as it is saved, since texts' widths follow it
    if width < NARROW:
        _use_small_type(fig)
        lettering.fit_labels(fig, ROW_NAME_WIDTH)
    lettering.finish(fig)
    fig.draw_without_rendering()
    if width >= NARROW and width == old_width:
        if is_inside(fig):
            return
        may_grow = not height
    _refit_legends(fig)
    if may_grow:  # by all but the first rows of its legends
        tall = sum(legend.get_window_extent().height for legend in fig.legends) / fig.dpi
        fig.set_figheight(fig.get_figheight() + max(tall - 0.2, 0))
    fig.set_layout_engine("constrained", w_pad=0.03, h_pad=0.03)
    for _ in range(TRIES):
        fig.draw_without_rendering()
        changes = [_make_room(ax, may_grow) for ax in fig.axes if ax.get_visible()]
        if not any(changes):
            break


def is_inside(fig: Figure) -> bool:
    """Whether nothing reaches over the edge."""
    box, (width, height) = fig.get_tightbbox(), fig.get_size_inches()
    return max(-box.x0, -box.y0, box.x1 - width, box.y1 - height) < 0.02


def _use_small_type(fig: Figure) -> None:
    if all(text.get_fontproperties().get_size() <= POINTS for text in _shown(fig.findobj(Text))):
        return
    for ax in fig.axes:
        ax.tick_params(labelsize=POINTS, length=0, pad=2)
    for text in fig.findobj(Text):
        text.set_fontsize(min(text.get_fontproperties().get_size(), POINTS))
    for line in fig.findobj(Line2D):
        line.set(markersize=0.7 * line.get_markersize(), linewidth=0.75 * line.get_linewidth())
    for dots in fig.findobj(PathCollection):
        dots.set_sizes(dots.get_sizes() / 2)


def _refit_legends(fig: Figure) -> None:
    """Put each legend above the panels, in as many columns as fit."""
    for old in list(fig.legends):
        texts = old.get_texts()
        widest = max((text.get_window_extent().width for text in texts), default=0) / fig.dpi
        points = texts[0].get_fontproperties().get_size() if texts else POINTS
        fig.legends.remove(old)
        new = fig.legend(
            list(filter(None, old.legend_handles)),
            [text.get_text() for text in texts],
            loc="outside upper center",
            ncols=max(1, int(fig.get_figwidth() / (widest + 3.3 * points / 72))),
            frameon=False,
            fontsize=points,
            handletextpad=0.4,
            columnspacing=0.8,
        )
        for text, earlier in zip(new.get_texts(), texts, strict=False):
            text.set(
                fontproperties=earlier.get_fontproperties(), parse_math=earlier.get_parse_math()
            )


def _make_room(ax: Axes, may_grow: bool) -> bool:
    """Mend one panel's texts that collide, and return whether any had to change."""
    box, fig = ax.get_window_extent(), ax.get_figure(root=True)
    assert fig is not None
    changed = _wrap(ax.title, box.width) | _wrap(ax.xaxis.label, box.width)
    if _collide(labels := _labels(ax.xaxis), GAP * fig.dpi) and not _thin(ax.xaxis):
        ax.tick_params(axis="x", labelrotation=90)
        changed |= labels[0].get_rotation() != 90 or _collide(labels)
    else:
        changed |= labels != _labels(ax.xaxis)
    if _collide(_labels(ax.yaxis)) and (_thin(ax.yaxis) or may_grow):
        fig.set_figheight(fig.get_figheight() * (1 + 0.15 * may_grow / len(fig.axes)))
        changed = True
    if _collide(_shown(ax.texts)):
        for text in ax.texts:
            text.set_fontsize(0.85 * text.get_fontproperties().get_size())
        changed = True
    return changed


def _wrap(text: Text, room: float) -> bool:
    """Break a text's lines, but not its maths, if it is wider than its panel."""
    words, width = text.get_text(), text.get_window_extent().width
    if width <= 1.02 * room or "$" in words:
        return False
    lines = words.split("\n")
    letters = max(8, math.floor(max(map(len, lines)) * room / width))
    text.set_text("\n".join(textwrap.fill(line, letters) for line in lines))
    return text.get_text() != words


def _thin(axis: Axis) -> bool:
    """Drop every other tick, if they are numbers."""
    labels = _labels(axis)
    if len(labels) < 3 or not all(NUMBER.fullmatch(label.get_text()) for label in labels):
        return False
    places = [label.get_position()[axis is axis.axes.yaxis] for label in labels[::2]]
    axis.set_ticks(places, [label.get_text() for label in labels[::2]])
    return True


def _labels(axis: Axis) -> list[Text]:
    """The tick labels that are drawn."""
    low, high = sorted(axis.get_view_interval())
    labels = _shown(axis.get_ticklabels())
    return [each for each in labels if low <= each.get_position()[axis is axis.axes.yaxis] <= high]


def _shown(texts: Iterable[Text]) -> list[Text]:
    return [text for text in texts if text.get_visible() and text.get_text().strip()]


def _collide(texts: list[Text], gap: float = 2) -> bool:
    """Whether any two overlap, or stand side by side within twice so many dots."""
    boxes = [text.get_window_extent().padded(gap, 0) for text in texts]
    return any(one.fully_overlaps(other) for one, other in combinations(boxes, 2))
