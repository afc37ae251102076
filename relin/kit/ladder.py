"""Draw the evidence for one verdict."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from relin.errors import RelinError, one_of
from relin.kit import palette
from relin.measures.ladder import RUNGS

STYLES = {name: f"{rung.marker}-" for name, rung in RUNGS.items()}
CONTROLS = {
    "spelling": "--",
    "tokens": "-.",
    "untrained": (0, (5, 2, 1, 2, 1, 2)),
}  #: with their dashes


def draw_ladder(verdicts: pd.DataFrame, score: str = "auc") -> Figure:
    """Draw each rung's score by layer, beside the controls, with a panel for each row of the table.

    The table is that of `Study.diagnose`, or of `relin.diagnose` with `details=True`. The score is
    "hits", on which the verdict rests, or "auc".

    Example:
        >>> verdicts = relin.kit.Study("extension", "random:8", "E01").diagnose(jobs=1)
        >>> len(relin.kit.draw_ladder(verdicts).axes)
        1
    """
    is_hits = one_of("score", score, ["auc", "hits"]) == "hits"
    by_layer, ending = ("hits_by_layer", "_hits") if is_hits else ("by_layer", "")
    if by_layer not in verdicts:
        raise RelinError("Expected the verdicts with their details: diagnose(..., details=True).")
    verdicts = verdicts.dropna(subset="auc")
    if verdicts.empty:
        raise RelinError("There is no ladder to draw: every relation has too few heads.")
    palette.use()
    columns = min(len(verdicts), 2)
    rows = -(-len(verdicts) // columns)
    size = (palette.WIDTH, 0.6 + 2.4 * rows)
    fig, grid = plt.subplots(rows, columns, figsize=size, sharey=True, squeeze=False)
    for ax, (_, row) in zip(grid.flat, verdicts.iterrows(), strict=False):
        layers = ["all" if layer is None else str(layer) for layer in row[by_layer]["linear"]]
        for rung, scores in row[by_layer].items():
            values, style, colour = list(scores.values()), STYLES[rung], palette.VERDICTS[rung]
            ax.plot(layers, values, style, color=colour, label=rung, markersize=4, linewidth=1.2)
        for control, dashes in CONTROLS.items():
            if not pd.isna(level := row.get(control + ending)):
                ax.axhline(level, color=palette.GREY, linestyle=dashes, label=control)
        level, name = (row["blind_hits"], "blind guess") if is_hits else (0.5, "chance")
        ax.axhline(level, **palette.CHANCE, label=name)
        step = -(-len(layers) // 8)
        ax.set_xticks(
            range(0, len(layers), step), ["" if n == "all" else n for n in layers[::step]]
        )
        model = row.get("series", row["model"])
        title = f"{model}: {row['verdict']}"
        if verdicts["relation"].nunique() > 1 or len(verdicts) == 1:
            title = f"{row['title']}\n{title}"
        ax.set(title=title, xlabel="" if layers == ["all"] else "Layer")
    for ax in grid[:, 0]:
        ax.set_ylabel("Hits" if is_hits else "Held-out AUC")
    for ax in grid.flat[len(verdicts) :]:
        ax.set_visible(False)
    palette.legend_above(fig, *grid[0, 0].get_legend_handles_labels())
    return fig
