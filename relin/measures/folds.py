"""Split a relation by its heads, and count the comparisons that a prediction wins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

TIE = 1e-12


class Tally(NamedTuple):
    """For each held-out pair and each head of its fold: do they form a triple, and is it won?"""

    triples: np.ndarray  #: (pairs, heads)
    wins: np.ndarray  #: (pairs, heads)


def splits(pairs: np.ndarray, folds: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of training and held-out pairs. No held-out head is on either side of the former."""
    heads = np.random.default_rng(seed).permutation(np.unique(pairs[:, 0]))
    for fold in range(folds):
        touched = np.isin(pairs, heads[fold::folds])
        yield ~(touched[:, 0] | touched[:, 1]), touched[:, 0]


def tally(prepared: np.ndarray, expected: np.ndarray, pairs: np.ndarray) -> Tally:
    """`expected` has the predicted tail of each distinct head of `pairs`, in ascending order."""
    heads, row = np.unique(pairs[:, 0], return_inverse=True)
    tails, column = np.unique(pairs[:, 1], return_inverse=True)
    unrelated = np.ones((len(tails), len(heads)), dtype=bool)
    unrelated[column, row] = False
    triples = unrelated[column]
    distances = (expected**2).sum(axis=1) - 2 * prepared[tails] @ expected.T  # less ‖tail‖²
    lead = distances[column] - distances[column, row][:, None]
    return Tally(triples, triples * np.where(abs(lead) <= TIE, 0.5, lead > 0))
