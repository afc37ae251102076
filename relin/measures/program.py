"""The linear program in factored form, with the best certificate found so far.

    minimise Σy   subject to   Ay ≥ 1, y ≥ 0,      row (i, j) of A = (aᵢ + bⱼ)²

This is the paper's program with y = c ⊙ x. Any y ≥ 0 gives the upper bound Σy / min(Ay), and any
λ ≥ 0 the lower bound Σλ / max(Aᵀλ). So an answer never rests on a solver's word.
"""

import time

import numpy as np

from relin.measures.norms import squared_norms
from relin.measures.span import Span

GAP = 1e-8  #: relative; at this the program counts as solved


class Program:
    def __init__(self, span: Span, deadline: float = np.inf) -> None:
        self.a, self.b, self.deadline = span.a, span.b, deadline
        self.cells = np.flatnonzero(span.constrained)
        self.lower, self.upper = 0.0, np.inf
        self.best = np.ones(self.a.shape[1])  #: feasible, and attains `upper`
        self.evaluate(self.best)

    @property
    def gap(self) -> float:
        return 1 - self.lower / self.upper

    @property
    def finished(self) -> bool:
        return self.gap <= GAP or time.monotonic() > self.deadline

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        i, j = np.divmod(self.cells[chosen], len(self.b))
        return np.square(self.a[i] + self.b[j])

    def evaluate(self, y: np.ndarray) -> np.ndarray:
        """Ay for every constraint. This also offers y as an upper bound."""
        used = slice(None) if y.all() else y > 0
        values = squared_norms(self.a[:, used], self.b[:, used], y[used]).ravel()[self.cells]
        if (least := values.min()) > 0 and y.sum() / least < self.upper:
            self.upper, self.best = y.sum() / least, y / least
        return values

    def certify(self, dual: np.ndarray, rows: np.ndarray) -> None:
        """Offer multipliers for these rows of A as a lower bound."""
        if dual.any():
            self.lower = max(self.lower, dual.sum() / (dual @ rows).max())


def smallest(values: np.ndarray, count: int, below: float) -> np.ndarray:
    """The positions of at most `count` of the smallest values, all of them below `below`."""
    candidates = np.flatnonzero(values < below)
    if len(candidates) <= count:
        return candidates
    return candidates[np.argpartition(values[candidates], count)[:count]]
