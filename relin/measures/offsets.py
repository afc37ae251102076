"""Offset concentration (OCS) and pairing consistency (PCS): Fournier, Dupoux and Dunbar, 2020.

An offset is tail − head, for each head's first tail.
"""

import math

import numpy as np

from relin.measures import questions
from relin.measures.embedded import Embedded, Undefined, unit
from relin.measures.result import Result

SHUFFLES = 50


def ocs(data: Embedded) -> float:
    """The mean cosine between distinct offsets."""
    offsets = _offsets(data, *data.main_pairs().T)
    total, n = offsets.sum(axis=0), len(offsets)
    # The square of their sum holds every cosine twice, and each offset's own square.
    return float((total @ total - np.vdot(offsets, offsets)) / (n * (n - 1)))


def pcs(data: Embedded, seed: int = 0) -> Result:
    """The ROC AUC between those cosines and the ones of shuffled pairs, averaged over shuffles."""
    heads, tails = data.main_pairs().T
    if np.bincount(tails).max() > len(tails) / 2:
        raise Undefined("over half of the heads share one tail, so no shuffle avoids it")
    groups, rng = questions.groups(len(heads), seed), np.random.default_rng(seed)
    true = _sorted_cosines(_offsets(data, heads, tails), groups)
    below = 0.0  # the share of true cosines that are below a shuffled one, ties as half
    for _ in range(SHUFFLES):
        shuffled = _sorted_cosines(_offsets(data, heads, derange(tails, rng)), groups)
        ranks = np.searchsorted(true, shuffled, "left") + np.searchsorted(true, shuffled, "right")
        below += ranks.mean() / (2 * len(true) * SHUFFLES)
    return questions.result(1 - below, len(true), math.comb(len(heads), 2), "pairs of offsets")


def derange(tails: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle, then swap away each tail that landed on a head of its own."""
    shuffled = rng.permutation(tails)
    for i in np.flatnonzero(shuffled == tails):
        if shuffled[i] == tails[i]:
            j = rng.choice(np.flatnonzero((shuffled != tails[i]) & (tails != tails[i])))
            shuffled[[i, j]] = shuffled[[j, i]]
    return shuffled


def _offsets(data: Embedded, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    return unit(data.vectors[tails].astype(float) - data.vectors[heads])


def _sorted_cosines(offsets: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """Between every two offsets of one group."""
    cosines = []
    for group in groups:
        members = offsets[group]
        cosines.append((members @ members.T)[~np.tri(len(group), dtype=bool)])
    return np.sort(np.concatenate(cosines))
