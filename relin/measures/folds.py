"""Split a relation by its heads, and count the comparisons that a prediction wins."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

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
    by_rival: np.ndarray  #: (heads,) by the triple's unrelated head


class Fold:
    """Held-out pairs. Each forms a triple with every head of the fold that lacks its tail.

    A word paired with itself forms none, since any vectors would win it. The methods take the
    prepared vectors of all words, and `expected`, the predicted tail of each of `heads`.
    """

    def __init__(self, pairs: np.ndarray) -> None:
        self.heads, self._row = np.unique(pairs[:, 0], return_inverse=True)
        self._tails, self._column = np.unique(pairs[:, 1], return_inverse=True)
        self._counted = pairs[:, 0] != pairs[:, 1]

    def wins(self, prepared: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The number of triples won by each of a stack of guesses, (guesses, heads, d)."""
        if len(expected) * len(self._row) * len(self.heads) > BLOCK:
            return np.array([self._wins_by_sorting(prepared, each) for each in expected])
        distances, own = self._distances(prepared, expected)
        lead = distances[:, self._column] - own[:, :, None]
        return ((lead > TIE).sum(axis=(1, 2)) + (lead >= -TIE).sum(axis=(1, 2))) / 2

    def tally(self, prepared: np.ndarray, expected: np.ndarray) -> tuple[Tally, Tally]:
        """The triples, and the wins."""
        (distances,), (own,) = self._distances(prepared, expected[None])
        triples = Tally(np.zeros(len(own)), np.zeros(len(self.heads)))
        wins = Tally(np.zeros(len(own)), np.zeros(len(self.heads)))
        step = max(BLOCK // len(self.heads), 1)
        for start in range(0, len(own), step):
            block = slice(start, start + step)
            lead = distances[self._column[block]] - own[block, None]
            formed, won = np.isfinite(lead), np.where(abs(lead) <= TIE, 0.5, lead > 0)
            for tally, counts in [(triples, formed), (wins, won)]:
                tally.by_pair[block] = counts.sum(axis=1)
                tally.by_rival[:] += counts.sum(axis=0)
        return triples, wins

    def _wins_by_sorting(self, prepared: np.ndarray, expected: np.ndarray) -> float:
        """In a large fold, sorting each tail's heads is faster than forming the triples."""
        (distances,), (own,) = self._distances(prepared, expected[None])
        distances.sort(axis=1)
        beaten = _count_above(distances, self._column, own + TIE)
        beaten_or_tied = _count_above(distances, self._column, own - TIE)
        return (beaten + beaten_or_tied) / 2

    def _distances(self, prepared: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, ...]:
        """(guesses, tails, heads) squared distances less ‖tail‖², and those of the pairs.

        Where there is no triple they are infinite, so that nothing is won: a related head is never
        beaten, and a self-pair beats none.
        """
        flat = expected.reshape(-1, expected.shape[-1])
        products = (-2 * prepared[self._tails]) @ flat.T
        products += np.einsum("ij,ij->i", flat, flat)
        distances = products.reshape(len(self._tails), *expected.shape[:2]).transpose(1, 0, 2)
        own = np.where(self._counted, distances[:, self._column, self._row], np.inf)
        distances[:, self._column, self._row] = -np.inf
        return distances, own


def _count_above(ascending: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> int:
    """How many values lie above each limit in its own row, in total: a binary search of all."""
    width = ascending.shape[1]
    count = np.zeros(len(rows), dtype=int)
    for power in reversed(range(width.bit_length())):
        trial = np.minimum(count + 2**power, width)
        count = np.where(ascending[rows, width - trial] > limits, trial, count)
    return int(count.sum())
