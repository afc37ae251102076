"""Linear operators that predict a tail from a head: tail ≈ αh + Wh + b.

This is the paper's operator, M = [αI + W, −I], plus a bias, on centred vectors of unit length.
W is a ridge fit of what the scalar α leaves over. The two baselines are members of the family.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse


class Form(NamedTuple):
    """One member of the family."""

    alpha: float | Literal["fitted"]
    ridge: float  #: infinity makes W zero
    bias: bool = True


COSINE = Form(1.0, np.inf, bias=False)
OFFSET = Form(1.0, np.inf)
RIDGES = (10, 3, 1, 0.1)
#: Of forms that do equally well the earliest is chosen, so the plainest come first.
FORMS = (
    OFFSET,
    COSINE,
    Form("fitted", np.inf),
    *(Form(alpha, ridge) for ridge in RIDGES for alpha in (1.0, "fitted")),
)


@dataclass(frozen=True)
class Ridge:
    """Every form fitted to some pairs at once. Each head counts once, with its mean tail."""

    heads: np.ndarray  #: (m, d)
    targets: np.ndarray  #: (m, d)

    @classmethod
    def fit(cls, vectors: np.ndarray, pairs: np.ndarray) -> "Ridge":
        heads, row, count = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
        shape = (len(heads), len(vectors))
        mean = scipy.sparse.csr_array((1 / count[row], (row, pairs[:, 1])), shape=shape)
        return cls(vectors[heads], mean @ vectors)

    @cached_property
    def _fit(self) -> tuple[np.ndarray, ...]:
        x, y = self.heads - self.heads.mean(axis=0), self.targets - self.targets.mean(axis=0)
        if len(x) <= x.shape[1]:
            spectrum, left = np.linalg.eigh(x @ x.T)
            x_rotated, y_rotated = left.T @ x, left.T @ y
            basis = x_rotated.T
        else:
            spectrum, basis = np.linalg.eigh(x.T @ x)
            x_rotated, y_rotated = basis.T * spectrum[:, None], (x @ basis).T @ y
        alpha = np.vdot(x, y) / max(np.vdot(x, x), 1e-100)
        return alpha, spectrum, basis, x_rotated, y_rotated

    def predict(self, heads: np.ndarray, forms: Sequence[Form]) -> np.ndarray:
        """(forms, n, d): the tail that each form expects for each of these heads."""
        fitted, spectrum, basis, x_rotated, y_rotated = self._fit
        centred, mean = heads - self.heads.mean(axis=0), self.targets.mean(axis=0)
        projected = centred @ basis
        predictions = []
        for form in forms:
            alpha = fitted if form.alpha == "fitted" else form.alpha
            expected = alpha * centred + mean if form.bias else heads
            if form.ridge < np.inf:
                expected += projected / (spectrum + form.ridge) @ (y_rotated - alpha * x_rotated)
            predictions.append(expected)
        return np.array(predictions)
