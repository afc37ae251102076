"""Show verdicts: all at a glance, or the evidence for each."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from relin.errors import RelinError, one_of
from relin.kit import palette, sizing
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
    verdicts = restored(verdicts).dropna(subset="hits")
    if verdicts.empty:
        raise RelinError("There is no ladder to draw: every relation has too few heads.")
    if "hits_by_layer" not in verdicts or verdicts["hits_by_layer"].isna().any():
        raise RelinError(
            "Expected each layer's hits, which a CSV lacks: diagnose(..., details=True), without "
            "by_layer=False."
        )
    palette.use()
    columns = min(len(verdicts), 2)
    rows = -(-len(verdicts) // columns)
    size = (palette.WIDTH, 0.6 + 2.4 * rows)
    fig, grid = plt.subplots(rows, columns, figsize=size, sharey=True, squeeze=False)
    for ax, (_, row) in zip(grid.flat, verdicts.iterrows(), strict=False):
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
    for ax in grid[:, 0]:
        ax.set_ylabel("Hits")
    for ax in grid.flat[len(verdicts) :]:
        ax.set_visible(False)
    palette.legend_above(fig, *grid[0, 0].get_legend_handles_labels())
    if width:
        sizing.fit(fig, width)
    return fig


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
    if len(twice := verdicts[verdicts.duplicated(["name", "series"])]):
        name, series = twice.iloc[0][["name", "series"]]
        raise RelinError(
            f"Expected one verdict for {name!r} in {series!r}: choose one seed and test."
        )

    def grid(values: pd.Series) -> pd.DataFrame:
        table = verdicts.assign(value=values).pivot(index="name", columns="series", values="value")
        table = table.loc[verdicts["name"].unique(), verdicts["series"].unique()]
        return table.rename_axis(index="relation")

    hits = verdicts["hits"].map(" {:.2f}".format).replace(" nan", "")
    doubt = (verdicts["stability"] < STABLE).map({True: "?", False: ""})
    by_letters = verdicts["verdict"].isin(FORMS) & ~(verdicts["over_spelling_hits_low"] > 0)
    light = {name: sns.set_hls_values(colour, l=0.85) for name, colour in palette.VERDICTS.items()}
    return {
        "frame": grid(verdicts["verdict"] + doubt + hits + by_letters.map({True: "†", False: ""})),
        "fills": grid(verdicts["verdict"].map(light).map(to_hex)).fillna("white"),
        "caption": "Each verdict with its hits: the share of new first words for which the rule "
        "finds the right partner. Offset (blue) and linear (green) mean that the relation is "
        "linear. High hits under another name mean that the nearest word, a classifier, the words’ "
        "pieces or one fixed answer do about as well. ? Other words could well give another "
        "verdict. † Spelling alone, with no model, may do as well.",
        "data": verdicts.drop(columns=VERDICT_DETAILS, errors="ignore"),
    }
