"""Some of a verdict's heads, tails and answers as points in a plane, for a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from relin.embeddings import Embedder
from relin.embeddings.embedder import vectors_of
from relin.measures.embedded import Scaling, unit

SHOWN = 24  #: heads
ROLES = ("head", "tail", "guess")


def project(
    guesses: Sequence[dict[str, Any]], embedder: Embedder, centre: Sequence[str], standardise: bool
) -> list[dict[str, Any]]:
    """Place evenly spaced guesses on the first two principal components of their heads and tails.

    The plane is chosen without the pairing. One that followed the mean step would part the heads
    from the tails of any list, and so show an offset in noise. Whether a guess is right was decided
    in the full space.
    """
    places = np.linspace(0, len(guesses) - 1, min(SHOWN, len(guesses))).round().astype(int)
    shown = [{key: guesses[n][key] for key in (*ROLES, "right")} for n in places]
    for guess in shown:  # Of a head's several tails, the one that was found stands for all.
        guess["tail"] = guess["guess" if guess["right"] else "tail"]
    words = sorted({guess[role] for guess in shown for role in ROLES})
    scaling = Scaling.of(vectors_of(embedder, centre), standardise)
    vectors = unit(scaling.apply(vectors_of(embedder, words)))
    heads, tails = ([words.index(guess[role]) for guess in shown] for role in ROLES[:2])
    fitted = vectors[np.union1d(heads, tails)]
    axes = np.linalg.svd(fitted - fitted.mean(axis=0), full_matrices=False).Vh[:2]
    points = np.pad((vectors - fitted.mean(axis=0)) @ axes.T, [(0, 0), (0, 2 - len(axes))])
    points *= np.where(points[tails].mean(axis=0) < points[heads].mean(axis=0), -1, 1)
    at = dict(zip(words, points.round(4).tolist(), strict=True))
    return [guess | {f"{role}_at": at[guess[role]] for role in ROLES} for guess in shown]
