"""Offset concentration (OCS) and pairing consistency (PCS): Fournier, Dupoux and Dunbar, 2020.

An offset is tail − head, for each head's first tail.
"""

import numpy as np

from relin.measures.embedded import Embedded, Undefined, unit

SHUFFLES = 50


def ocs(data: Embedded) -> float:
    """The mean cosine between distinct offsets."""
    return float(_cosines(data, *data.main_pairs().T).mean())


def pcs(data: Embedded, seed: int = 0) -> float:
    """The ROC AUC between those cosines and the ones of shuffled pairs, averaged over shuffles."""
    heads, tails = data.main_pairs().T
    if np.bincount(tails).max() > len(tails) / 2:
        raise Undefined("over half of the heads share one tail, so no shuffle avoids it")
    true, rng = np.sort(_cosines(data, heads, tails)), np.random.default_rng(seed)
    below = 0.0  # the share of true cosines that are below a shuffled one, ties as half
    for _ in range(SHUFFLES):
        shuffled = np.sort(_cosines(data, heads, derange(tails, rng)))
        ranks = np.searchsorted(true, shuffled, "left") + np.searchsorted(true, shuffled, "right")
        below += ranks.mean() / (2 * len(true) * SHUFFLES)
    return 1 - float(below)


def derange(tails: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle, then swap away each tail that landed on a head of its own."""
    shuffled = rng.permutation(tails)
    for i in np.flatnonzero(shuffled == tails):
        if shuffled[i] == tails[i]:
            j = rng.choice(np.flatnonzero((shuffled != tails[i]) & (tails != tails[i])))
            shuffled[[i, j]] = shuffled[[j, i]]
    return shuffled


def _cosines(data: Embedded, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    offsets = unit(data.vectors[tails].astype(float) - data.vectors[heads])
    return (offsets @ offsets.T)[~np.tri(len(offsets), dtype=bool)]
