"""The span of the related pairs, in which the LP and the exact problem are posed.

With P = UΣVᵀ, pair (i, j) has the coordinates Σ⁻¹Uᵀ[headᵢ; tailⱼ] = aᵢ + bⱼ. In these, the related
pairs' total squared norm under an operator R is ‖R‖², at any scale of the vectors, and all m × k
squared norms come from one matrix product. So the paper's matrix A is never built.

An unrelated pair that sticks out of the span is no constraint: a row from the null space of P
pushes it away at no cost.

Every solution is checked against the vectors themselves, in none of a solver's coordinates.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from relin.errors import RelinError
from relin.measures.embedded import Embedded, Undefined

# Vectors are float32 and layer norm leaves a false direction, so these lie far above float64's
# epsilon. In RoBERTa and ModernBERT, rounding reaches 3e-9 and 5e-15, and what is real starts at
# 1e-5 and 7e-7.
RANK_TOLERANCE = 2e-7  #: of the largest singular value
RESIDUAL_TOLERANCE = 1e-10  #: of a pair's squared norm
#: A squared norm this many times another's leaves rounding that the shorter one can notice.
MUCH_LONGER = 1e3
#: Of the largest coordinate. A shorter pair would overflow the solvers, which square its square.
SHORTEST = 1e-50
TOLERANCE = 1e-6  #: of a constraint, and of the error or 1, whichever is larger
#: `squared_norms` is right to this share of ‖aᵢ‖² + ‖bⱼ‖², which may be far more than the result.
ROUNDING = 1e-13
BLOCK = 2**20  #: numbers held at a time


@dataclass(frozen=True)
class Solution:
    """The optimum lies between `lower_bound` and `error`, which `operator` attains."""

    error: float
    lower_bound: float
    operator: np.ndarray  #: (rows, 2d)
    pair_errors: np.ndarray  #: (p,)


def rank_of(singular_values: np.ndarray) -> int:
    """The number of singular values that are more than rounding."""
    return int((singular_values > RANK_TOLERANCE * singular_values.max(initial=0)).sum())


class Span:
    """A relation's problem in the coordinates of that span, with the constraints that are left."""

    def __init__(self, data: Embedded, *, leading: bool = False) -> None:
        """With `leading`, only the first d columns of U may be used, and not all 2d."""
        if data.related.all():
            raise Undefined("every head is related to every tail, so there is no unrelated pair")
        self._zero = np.count_nonzero(data.vectors, axis=1) == 0  #: (words,)
        if not data.related[np.ix_(self._zero[data.heads], self._zero[data.tails])].all():
            raise _infeasible("zero")
        self.data, self.dim = data, data.vectors.shape[1]
        self._scale = float(np.abs(data.vectors).max())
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
        shortest = lengths.min(where=~data.related, initial=np.inf)
        if shortest < SHORTEST**2:
            raise uncertified(f"an unrelated pair is under {SHORTEST} of the longest vector")
        # Moving the heads' mean to the tails gives the same sums, with less to cancel. But its
        # rounding would drown a much shorter pair, which might then seem to stick out of the span.
        centre = a.mean(axis=0)
        if centre @ centre < MUCH_LONGER * shortest:
            a, b = a - centre, b + centre
        self.a, self.b = a[:, :kept] / self._sigma, b[:, :kept] / self._sigma  #: (m, r), (k, r)
        self._off = a[:, self.rank :], b[:, self.rank :]
        self._free = ~data.related & (squared_norms(*self._off) > RESIDUAL_TOLERANCE * lengths)
        if self._null_rows == 0:
            self._free[:] = False
        self.constrained = ~data.related & ~self._free  #: (m, k) the pairs left by presolve
        if leading:
            inside = squared_norms(a[:, :kept], b[:, :kept])
            if (self.constrained & (inside <= RESIDUAL_TOLERANCE * lengths)).any():
                raise _infeasible("zero in the leading directions")

    def _hides_a_short_word(self) -> bool:
        """Whether a pair may count as inside the span only because a word in it is so long.

        It may then be no constraint after all, and a lower bound that rests on it proves nothing.
        """
        words = np.concatenate([(side**2).sum(axis=1) for side in self.sides])
        zero = self._zero[np.append(self.data.heads, self.data.tails)]
        long = MUCH_LONGER * words[~zero].min()
        if self._null_rows == 0 or words.max() <= long:
            return False
        residuals = pair_norms(*self._off, *np.nonzero(self.constrained))
        return bool((residuals > RESIDUAL_TOLERANCE * long).any())

    def bound(self, total: float, error: float) -> float:
        """The lower bound to report with `error`, given a solver's on the pairs' total."""
        lower = 0.0 if self._hides_a_short_word() else float(total) / len(self.data.pairs)
        # Rounding may lift it just above the error. Any more is left for the check to catch.
        return error if error < lower <= error * (1 + TOLERANCE) else lower

    def solution(self, factor: np.ndarray, lower_bound: float) -> Solution:
        """Complete an (r, q) operator on these coordinates, which meets every constraint."""
        rows, columns = self.data.cells
        a, b = self.a @ factor, self.b @ factor
        if self.constrained.any():
            # The solvers take their norms from `squared_norms`, which may have flattered them.
            least = least_norm(a, b, self.constrained)
            if 0 < least < 1 - 1e-9:
                a, b, factor = (each / np.sqrt(least) for each in (a, b, factor))
        errors = pair_norms(a, b, rows, columns)
        operator = (factor.T / self._sigma) @ self._directions[: len(self._sigma)]
        if self._free.any():
            (a, b), null = self._off, self._directions[self.rank :]
            if len(null) > self._null_rows:  # a generic subspace of it does as well
                mix = np.random.default_rng(0).standard_normal((len(null), self._null_rows))
                a, b, null = a @ mix, b @ mix, mix.T @ null
            least = least_norm(a, b, self._free) * (1 - 1e-9)
            operator = np.vstack([operator, null / np.sqrt(least)])
            # These rows cost only rounding, unless a real direction fell below the tolerance.
            leak = pair_norms(a, b, rows, columns) / least
            if leak.mean() > TOLERANCE / 10:
                errors += leak
        split = self._head_basis.shape[1]
        operator = np.hstack(
            [operator[:, :split] @ self._head_basis.T, operator[:, split:] @ self._tail_basis.T]
        )
        error = float(errors.mean())
        return Solution(error, self.bound(lower_bound, error), operator / self._scale, errors)


def _infeasible(state: str) -> Undefined:
    return Undefined(
        f"the problem is infeasible: an unrelated pair's vector is {state}, so no operator gives "
        "it norm 1"
    )


def _reduced(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis that holds the rows, and their coordinates in it."""
    if len(vectors) >= vectors.shape[1]:
        return np.eye(vectors.shape[1]), vectors
    basis, triangle = scipy.linalg.qr(vectors.T, mode="economic", check_finite=False)
    return basis, triangle.T


def check_solution(solution: Solution, data: Embedded) -> None:
    """Raise unless the operator meets every constraint and has the errors that are reported."""
    numbers = [[solution.error, solution.lower_bound], solution.operator, solution.pair_errors]
    if not all(np.isfinite(np.asarray(each)).all() for each in numbers):
        raise uncertified("the solution is not finite")
    for_heads, for_tails = np.hsplit(solution.operator, 2)
    a, b = data.vectors[data.heads] @ for_heads.T, data.vectors[data.tails] @ for_tails.T
    least = least_norm(a, b, ~data.related)
    if not least >= 1 - TOLERANCE:
        raise uncertified(f"the operator gives an unrelated pair the squared norm {least:.7g}")
    errors, allowed = pair_norms(a, b, *data.cells), TOLERANCE * max(solution.error, 1)
    if not abs(errors.mean() - solution.error) <= allowed:
        raise uncertified(f"the operator's error is {errors.mean():.7g}, not {solution.error:.7g}")
    if not abs(errors - solution.pair_errors).mean() <= allowed:
        raise uncertified("the operator gives the pairs other errors than the solver found")
    if solution.lower_bound > solution.error:
        raise uncertified(f"the lower bound {solution.lower_bound:.7g} is above the error")


def uncertified(fault: str) -> RelinError:
    return RelinError(
        f"no error can be certified, since {fault}. The vectors are too badly conditioned: look "
        "for one that is far longer or shorter than the others, or two that differ by rounding"
    )


def squared_norms(a: np.ndarray, b: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """(m, k): Σₗ weightsₗ (aᵢₗ + bⱼₗ)², from one matrix product."""
    weighted = a * weights
    result = (2 * weighted) @ b.T
    result += np.einsum("il,il->i", weighted, a)[:, None]
    result += np.einsum("jl,jl,l->j", b, b, np.broadcast_to(weights, b.shape[1]))
    return result


def pair_norms(a: np.ndarray, b: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The squared norms of these cells alone. Each sum is built, so no squares cancel."""
    parts = 1 + len(rows) * a.shape[1] // BLOCK
    blocks = zip(np.array_split(rows, parts), np.array_split(columns, parts), strict=True)
    return np.concatenate([((a[i] + b[j]) ** 2).sum(axis=1) for i, j in blocks])


def least_norm(a: np.ndarray, b: np.ndarray, cells: np.ndarray) -> float:
    """The least squared norm among the cells of an (m, k) mask, even where the squares cancel."""
    floors = squared_norms(a, b)
    floors -= ROUNDING * (a**2).sum(axis=1)[:, None]
    floors -= ROUNDING * (b**2).sum(axis=1)
    floors[~cells] = np.inf
    i, j = np.unravel_index(floors.argmin(), floors.shape)
    first = ((a[i] + b[j]) ** 2).sum()
    doubtful = np.nonzero(floors < first * (1 - 1e-10))
    return float(pair_norms(a, b, *doubtful).min(initial=first))
