"""Split a relation by its heads, and count the comparisons that a prediction wins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse

TIE = 1e-12
BLOCK = 2**20  #: comparisons held at a time


def splits(pairs: np.ndarray, folds: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of training and held-out pairs. No held-out head is on either side of the former."""
    heads = np.random.default_rng(seed).permutation(np.unique(pairs[:, 0]))
    for fold in range(folds):
        touched = np.isin(pairs, heads[fold::folds])
        yield ~(touched[:, 0] | touched[:, 1]), touched[:, 0]


class Tally(NamedTuple):
    """Counts of triples, or of those that are won, where a tie is half a win."""

    by_pair: np.ndarray  #: (pairs,)
    by_heads: np.ndarray  #: (heads, heads) by the related head, and then the unrelated one

    def add(self, pairs: slice, rows: np.ndarray, counts: np.ndarray) -> None:
        """Enter the (pairs, heads) counts of some pairs, whose heads are `rows`."""
        self.by_pair[pairs] = counts.sum(axis=1)
        heads, row = np.unique(rows, return_inverse=True)
        summing = scipy.sparse.csr_array((np.ones(len(row)), (row, np.arange(len(row)))))
        self.by_heads[heads] += summing @ counts


class Fold:
    """Held-out pairs. Each forms a triple with every head of the fold that lacks its tail.

    The methods take `expected`, the predicted tail of each of `heads`.
    """

    def __init__(self, prepared: np.ndarray, pairs: np.ndarray) -> None:
        self.heads, self._row = np.unique(pairs[:, 0], return_inverse=True)
        tails, self._column = np.unique(pairs[:, 1], return_inverse=True)
        self._tails = prepared[tails]

    def wins(self, expected: np.ndarray) -> float:
        """The number of triples won. Sorting each tail's heads is faster than forming them."""
        distances, own = self._distances(expected)
        distances[self._column, self._row] = -np.inf  # a related head is never beaten
        distances.sort(axis=1)
        beaten = _count_above(distances, self._column, own + TIE)
        beaten_or_tied = _count_above(distances, self._column, own - TIE)
        return (beaten + beaten_or_tied) / 2

    def tally(self, expected: np.ndarray) -> tuple[Tally, Tally]:
        """The triples, and the wins."""
        distances, own = self._distances(expected)
        unrelated = np.ones(distances.shape, dtype=bool)
        unrelated[self._column, self._row] = False
        m, step = len(self.heads), max(BLOCK // len(self.heads), 1)
        triples = Tally(np.zeros(len(own)), np.zeros((m, m)))
        wins = Tally(np.zeros(len(own)), np.zeros((m, m)))
        for start in range(0, len(own), step):
            block = slice(start, start + step)
            rows, columns = self._row[block], self._column[block]
            formed, lead = unrelated[columns], distances[columns] - own[block, None]
            triples.add(block, rows, formed)
            wins.add(block, rows, formed * np.where(abs(lead) <= TIE, 0.5, lead > 0))
        return triples, wins

    def _distances(self, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(tails, heads) squared distances less ‖tail‖², and those of the pairs themselves."""
        distances = self._tails @ (-2 * expected).T
        distances += (expected**2).sum(axis=1)
        return distances, distances[self._column, self._row]


def _count_above(ascending: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> int:
    """How many values lie above each limit in its own row, in total: a binary search of all."""
    width = ascending.shape[1]
    count = np.zeros(len(rows), dtype=int)
    for power in reversed(range(width.bit_length())):
        trial = np.minimum(count + 2**power, width)
        count = np.where(ascending[rows, width - trial] > limits, trial, count)
    return int(count.sum())
