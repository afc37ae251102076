"""A held-out share with its standard error, in a form that lets two of them be compared.

A head's influence is how far the value would move without it. The squares of the influences add
up to the variance, as in a jackknife, and two scores on the same heads are paired by subtracting
them. The chapter on trusting the verdict checks the intervals on noise.
"""

from dataclasses import dataclass

import numpy as np

from relin.measures.embedded import Embedded, Undefined
from relin.measures.folds import Tally
from relin.measures.result import Z95

#: Two heads train each other's operators, so chance likeness between them counts twice, and a
#: jackknife that does not refit sees it once. That is a factor of √2 at most. Noise shows the first
#: of these where each head has its own tail, and the second where all share theirs.
REFITTING = (1.28, 1.36)
#: An error of this many heads is allowed for even where all score alike. If all of m heads
#: succeed, 3 in m may still fail, and each loses half: 1.5 / m, or 1.96 errors of 0.77 / m.
UNSEEN = 0.77


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray  #: (m,) of each head

    @property
    def floor(self) -> float:
        return UNSEEN / len(self.influence)

    @property
    def error(self) -> float:
        return float(np.hypot(np.linalg.norm(self.influence), self.floor))

    def bounds(self, least: float = 0, z: float = Z95) -> tuple[float, float]:
        return max(self.value - z * self.error, least), min(self.value + z * self.error, 1)

    def above(self, level: float, z: float = Z95) -> bool:
        return self.value - z * self.error > level

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    def draws(
        self, count: int, shared: np.random.Generator, own: np.random.Generator
    ) -> np.ndarray:
        """Normal draws with just this mean and error. Those from one `shared` seed are paired."""
        draws = shared.standard_normal((count, len(self.influence))) @ self.influence
        draws += self.floor * own.standard_normal(count)
        return self.value + self.error * (draws - draws.mean()) / draws.std()


class Counts:
    """A relation's triples and wins, entered fold by fold."""

    def __init__(self, data: Embedded) -> None:
        self.data = data
        self.triples = Tally(np.zeros(len(data.pairs)), np.zeros(len(data.heads)))
        self.wins = Tally(np.zeros(len(data.pairs)), np.zeros(len(data.heads)))
        self._folds = 0

    def enter(self, held: np.ndarray, heads: np.ndarray, triples: Tally, wins: Tally) -> None:
        self._folds += 1
        for total, part in [(self.triples, triples), (self.wins, wins)]:
            total.by_pair[held] = part.by_pair
            total.by_rival[np.searchsorted(self.data.heads, heads)] = part.by_rival

    def by_pair(self) -> np.ndarray:
        """Each pair's own AUC, or NaN if it is in no triple."""
        return self.wins.by_pair / np.where(self.triples.by_pair > 0, self.triples.by_pair, np.nan)

    def estimate(self, learns: bool) -> Estimate:
        total = self.triples.by_pair.sum()
        if not total:
            raise Undefined(
                "the heads of each fold have the same tails, or only themselves, so there is "
                "nothing to rank"
            )
        value = self.wins.by_pair.sum() / total
        as_related = by_head(self.data, self.wins.by_pair - value * self.triples.by_pair)
        as_rival = self.wins.by_rival - value * self.triples.by_rival
        # The jackknife's usual factor, (n − 1) / n, for the n heads that are compared in a fold.
        scale = np.sqrt(1 - self._folds / len(self.data.heads))
        if learns:
            tails = self.data.cells[1]
            scale *= np.interp((np.bincount(tails)[tails] > 1).mean(), [0, 1], REFITTING)
        return Estimate(float(value), scale * (as_related + as_rival) / total)


def by_head(data: Embedded, residuals: np.ndarray) -> np.ndarray:
    """Sum the pairs' residuals by head. A pair and its reverse are one piece of evidence."""
    m, mutual = len(data.heads), data.mutual
    shares = np.where(mutual, residuals / np.sqrt(2), residuals)
    other_heads = np.searchsorted(data.heads, data.pairs[mutual, 1])
    return np.bincount(data.cells[0], shares, m) + np.bincount(other_heads, shares[mutual], m)
