"""The span of the related pairs, in which the LP and the exact problem are posed.

With P = UΣVᵀ, pair (i, j) has the coordinates Σ⁻¹Uᵀ[headᵢ; tailⱼ] = aᵢ + bⱼ. In these, the related
pairs' total squared norm under an operator R is ‖R‖², at any scale of the vectors, and all m × k
squared norms come from one matrix product. So the paper's matrix A is never built.

An unrelated pair that sticks out of the span is no constraint: a row from the null space of P
pushes it away at no cost.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from relin.measures.embedded import Embedded, Undefined

# Vectors are float32 and layer norm leaves a false direction, so these lie far above float64's
# epsilon. In RoBERTa and ModernBERT, rounding reaches 3e-9 and 5e-15, and what is real starts at
# 1e-5 and 7e-7.
RANK_TOLERANCE = 2e-7  #: of the largest singular value
RESIDUAL_TOLERANCE = 1e-10  #: of a pair's squared norm


def squared_norms(a: np.ndarray, b: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """(m, k): Σₗ weightsₗ (aᵢₗ + bⱼₗ)²."""
    weighted = a * weights
    result = (2 * weighted) @ b.T
    result += np.einsum("il,il->i", weighted, a)[:, None]
    result += np.einsum("jl,jl,l->j", b, b, np.broadcast_to(weights, b.shape[1]))
    return result


def rank_of(singular_values: np.ndarray) -> int:
    return int((singular_values > RANK_TOLERANCE * singular_values.max(initial=0)).sum())


@dataclass(frozen=True)
class Solution:
    """The optimum lies between `lower_bound` and `error`, which `operator` attains."""

    error: float
    lower_bound: float
    operator: np.ndarray  #: (rows, 2d)
    pair_errors: np.ndarray  #: (p,)


class Span:
    def __init__(self, data: Embedded, *, leading: bool = False) -> None:
        """With `leading`, only the first d columns of U may be used, and not all 2d."""
        if data.related.all():
            raise Undefined("every head is related to every tail, so there is no unrelated pair")
        self.data, self.dim = data, data.vectors.shape[1]
        self._scale = float(np.abs(data.vectors).max()) or 1.0
        # With fewer words than dimensions, work in a basis of the words.
        (self._head_basis, heads), (self._tail_basis, tails) = (
            _reduced(data.vectors[side].astype(float) / self._scale)
            for side in (data.heads, data.tails)
        )
        self.sides = heads, tails
        rows, columns = data.cells
        stacked = np.hstack([heads[rows], tails[columns]])
        if len(stacked) > 1.5 * stacked.shape[1]:
            stacked = np.asarray(np.linalg.qr(stacked, mode="r"))
        _, sigma, self._directions = np.linalg.svd(stacked)
        self.rank = rank_of(sigma)
        kept = min(self.rank, self.dim) if leading else self.rank
        self._sigma = sigma[:kept]
        self._null_rows = self.dim - kept if leading else 2 * self.dim

        a = heads @ self._directions[:, : heads.shape[1]].T
        b = tails @ self._directions[:, heads.shape[1] :].T
        lengths = (heads**2).sum(axis=1)[:, None] + (tails**2).sum(axis=1)
        a, b = a - a.mean(axis=0), b + a.mean(axis=0)  # the same sums, with less to cancel
        self.a, self.b = a[:, :kept] / self._sigma, b[:, :kept] / self._sigma  #: (m, r), (k, r)
        self._off = a[:, self.rank :], b[:, self.rank :]
        self._free = ~data.related & (squared_norms(*self._off) > RESIDUAL_TOLERANCE * lengths)
        self._free &= self._null_rows > 0
        self.constrained = ~data.related & ~self._free  #: (m, k) the pairs left by presolve
        inside = squared_norms(a[:, :kept], b[:, :kept])
        if (self.constrained & ((inside <= RESIDUAL_TOLERANCE * lengths) | (lengths == 0))).any():
            raise Undefined(
                "the problem is infeasible: an unrelated pair's vector is zero"
                f"{' in the leading directions' if leading else ''}, so no operator gives it norm 1"
            )

    def solution(self, factor: np.ndarray, lower_bound: float) -> Solution:
        """Complete an (r, q) operator on these coordinates, which meets every constraint."""
        rows, columns = self.data.cells
        a, b = self.a @ factor, self.b @ factor
        errors = ((a[rows] + b[columns]) ** 2).sum(axis=1)
        operator = (factor.T / self._sigma) @ self._directions[: len(self._sigma)]
        if self._free.any():
            (a, b), null = self._off, self._directions[self.rank :]
            if len(null) > self._null_rows:  # a generic subspace of it does as well
                mix = np.random.default_rng(0).standard_normal((len(null), self._null_rows))
                a, b, null = a @ mix, b @ mix, mix.T @ null
            norms = np.where(self._free, squared_norms(a, b), np.inf)
            i, j = np.unravel_index(norms.argmin(), norms.shape)
            least = ((a[i] + b[j]) ** 2).sum() * (1 - 1e-9)
            operator = np.vstack([operator, null / np.sqrt(least)])
            # These rows cost only rounding, unless a real direction fell below the tolerance.
            leak = ((a[rows] + b[columns]) ** 2).sum(axis=1) / least
            errors = errors + leak if leak.mean() > 1e-7 else errors
        split = self._head_basis.shape[1]
        operator = np.hstack(
            [operator[:, :split] @ self._head_basis.T, operator[:, split:] @ self._tail_basis.T]
        )
        error = float(errors.mean())
        return Solution(
            error, min(float(lower_bound) / len(rows), error), operator / self._scale, errors
        )


def _reduced(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis that holds the rows, and their coordinates in it."""
    if len(vectors) >= vectors.shape[1]:
        return np.eye(vectors.shape[1]), vectors
    basis, triangle = scipy.linalg.qr(vectors.T, mode="economic", check_finite=False)
    return basis, triangle.T
