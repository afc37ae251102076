"""Draw a small relation as a graph."""

from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from relin.kit import palette
from relin.relations import Relation

LINES: dict[str, dict[str, Any]] = {
    "related": {"color": "black", "linestyle": "-", "linewidth": 2},
    "unrelated": {"color": palette.GREY, "linestyle": "--", "linewidth": 1},
}
BOX = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": "black"}


def draw_graphs(*relations: Relation) -> Figure:
    """Draw small relations side by side, as heads joined to tails. Unrelated pairs are dashed.

    Example:
        >>> homes = relin.Relation("home", [("bee", "hive"), ("wasp", "nest")])
        >>> len(relin.kit.draw_graphs(homes).axes)
        1
    """
    palette.use()
    tallest = max(len(side) for r in relations for side in (r.heads, r.tails))
    size = (palette.WIDTH, 0.9 + 0.55 * tallest)
    fig, (axes,) = plt.subplots(1, len(relations), figsize=size, squeeze=False)
    for ax, relation in zip(axes, relations, strict=True):
        for kind, pairs in [("related", relation.pairs), ("unrelated", relation.unrelated())]:
            for head, tail in pairs:
                rows = [relation.heads.index(head), relation.tails.index(tail)]
                ax.plot([0, 1], rows, **LINES[kind])
        for x, side in enumerate([relation.heads, relation.tails]):
            for y, word in enumerate(side):
                ax.text(x, y, word, ha="center", va="center", bbox=BOX)
        ax.set(xlim=(-0.4, 1.4), ylim=(tallest - 0.6, -0.4), yticks=[], title=relation.title)
        ax.set_xticks([0, 1], ["heads", "tails"])
        ax.grid(False)
    sns.despine(fig, left=True, bottom=True)
    palette.legend_above(fig, [Line2D([], [], **style) for style in LINES.values()], list(LINES))
    return fig
