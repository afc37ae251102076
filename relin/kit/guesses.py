"""A picture of a verdict: heads and tails in a plane, and an arrow to each of the rule's answers.

matplotlib draws it for a notebook or a paper. In the book, `book/guesses.js` draws it again with
Plotly, from the same points.
"""

import html
import json
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from relin.embeddings.embedder import BOOK_NAMES
from relin.errors import RelinError
from relin.kit import page, palette
from relin.study import Study
from relin.verdicts.projection import ROLES

MARKS = {"head": ("o", "#0072B2"), "tail": ("s", palette.GREY)}
#: By whether it is right: an answer's name, colour and dashes.
ARROWS = {True: ("right answer", "#009E73", "-"), False: ("wrong answer", "#D55E00", "--")}
LABELLED = 6  #: pairs at most
LETTER, LINE = 0.024, 0.08  #: the room that they take on a phone, as shares of the panel
CAPTION = (
    "Each arrow leads from a head that was kept out of the fit to the rule’s answer. This is a "
    "projection onto the two directions in which these words differ most, so words that look near "
    "may be far apart. Right and wrong were decided in the full space. A head may be tested by "
    "two fits, and is drawn as wrong if either answer was."
)


def show_guesses(verdicts: pd.DataFrame, study: Study | None = None, **figure: Any) -> None:
    """Show some of each verdict's heads and tails in two dimensions, with the rule's answers.

    In the book, a reader switches between the rows, and points at a word to read its answer.

    Args:
        verdicts: Rows of `Study.diagnose`, or of `relin.diagnose` with `details=True`.
        figure: Further arguments of `page.figure`, such as `save` and `width`.

    Example:
        >>> verdicts = relin.kit.Study("extension", "random:8", "E01").diagnose(jobs=1)
        >>> relin.kit.show_guesses(verdicts)
        Heads and tails in a plane, with an arrow from each head to the rule’s answer. ...
    """
    if not len(verdicts) or str in map(type, verdicts.get("projection", [""])):
        raise RelinError(
            "Expected some verdicts with their projection, which a CSV lacks: "
            "diagnose(..., details=True)."
        )
    names = verdicts.filter(["title", "test"]).astype(str).agg(" on ".join, axis=1)
    models = verdicts.get("series", verdicts["model"].replace(BOOK_NAMES))
    titles = names + " in " + models
    choices = models if names.nunique() == 1 else names if models.nunique() == 1 else titles
    cases = [
        {"choice": f"{choice}: {row.verdict}", "title": f"{title}: {row.verdict}"} | _points(row)
        for choice, title, row in zip(choices, titles, verdicts.itertuples(), strict=True)
    ]
    palette.use()
    size = (palette.WIDTH, 0.3 + 2.9 * len(cases))
    fig, grid = plt.subplots(len(cases), figsize=size, squeeze=False)
    for ax, case in zip(grid.flat, cases, strict=True):
        _draw(ax, case)
    keys = [Line2D([], [], marker=mark, color=colour, lw=0) for mark, colour in MARKS.values()]
    keys += [Line2D([], [], color=colour, ls=dashes) for _, colour, dashes in ARROWS.values()]
    palette.legend_above(fig, keys, [*MARKS, *(name for name, *_ in ARROWS.values())])

    alt = "Heads and tails in a plane, with an arrow from each head to the rule’s answer. "
    alt += " ".join(f"{case['title']}. {case['score']}" for case in cases)
    data = html.escape(json.dumps(cases))
    view = f'<div class="relin-guesses tex2jax_ignore mathjax_ignore" data-cases="{data}"></div>'
    page.figure(fig, CAPTION, alt, study, view=view, **figure)


def _points(row: Any) -> dict[str, Any]:
    """One verdict's guesses and labels. Each point is a share of the panel's width and height."""
    if not isinstance(row.projection, list):
        cause = row.note if pd.isna(row.hits) else "its two sides are read apart"
        return {"guesses": [], "labels": [], "score": f"No picture: {cause}."}
    points = np.array([[each[f"{role}_at"] for role in ROLES] for each in row.projection])
    points -= points.min(axis=(0, 1))
    points = (points / np.maximum(points.max(axis=(0, 1)), 1e-9)).round(4).tolist()
    guesses = [
        guess | {f"{role}_at": at for role, at in zip(ROLES, own, strict=True)}
        for guess, own in zip(row.projection, points, strict=True)
    ]
    score = f"Its hits are {row.hits:.3f} on {row.heads_asked:,} heads. {len(guesses)} are drawn."
    return {"guesses": guesses, "labels": _labels(guesses), "score": score}


def _labels(guesses: list[dict[str, Any]]) -> list[tuple[str, float, float]]:
    """The words of a few arrows, each with its place. No two of them overlap."""
    labels: set[tuple[str, float, float]] = set()
    for guess in guesses:
        new = {(guess[role], *guess[f"{role}_at"]) for role in ("head", "guess")}
        is_crowded = any(
            abs(x - other_x) < LETTER * (len(word) + len(other)) / 2 and abs(y - other_y) < LINE
            for (word, x, y), (other, other_x, other_y) in product(new, labels | new)
            if word != other
        )
        is_short = all(LETTER * len(word) < 0.4 for word, *_ in new)
        if is_short and not is_crowded and len(labels | new) <= 2 * LABELLED:
            labels |= new
    return sorted(labels)


def _draw(ax: Axes, case: dict[str, Any]) -> None:
    ax.set(title=case["title"], xlabel=case["score"], xticks=[], yticks=[])
    ax.set(xlim=(-0.12, 1.12), ylim=(-0.06, 1.14))
    for role, (mark, colour) in MARKS.items():
        x, y = np.reshape([guess[f"{role}_at"] for guess in case["guesses"]], (-1, 2)).T
        ax.scatter(x, y, s=18, marker=mark, color=colour, zorder=2)
    for guess in case["guesses"]:
        _, colour, dashes = ARROWS[guess["right"]]
        arrow = {"arrowstyle": "-|>", "color": colour, "ls": dashes, "lw": 0.9, "alpha": 0.8}
        ax.annotate("", guess["guess_at"], guess["head_at"], arrowprops=arrow).set_in_layout(False)
    ground = {"facecolor": "white", "alpha": 0.8, "pad": 0.5, "linewidth": 0}
    for word, x, y in case["labels"]:
        ax.text(x, y + 0.03, word, ha="center", size=9, bbox=ground, in_layout=False, clip_on=True)
