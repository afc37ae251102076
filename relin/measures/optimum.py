"""The paper's error, by its linear program, and the exact error, with a note on each value.

The exact error is the paper's equation 3 without the restriction to the basis U: a
semidefinite program.

    minimise tr X   subject to   vᵀXv ≥ 1 for each unrelated v = aᵢ + bⱼ,   X ⪰ 0

It is solved as X = RRᵀ with a thin R, by L-BFGS on an augmented Lagrangian. Any R gives the upper
bound ‖R‖² / min ‖Rᵀv‖², and any λ ≥ 0 the lower bound Σλ / λ_max(Σ λ vvᵀ). The number of the
operator's rows is not held to the paper's d.
"""

import time
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse  # SciPy imports `optimize`, which is slow, on its first use
from scipy.sparse.csgraph import connected_components

from relin.errors import RelinError
from relin.measures import lp
from relin.measures.embedded import Embedded, Result, Undefined
from relin.measures.span import Solution, Span, check_solution, rank_of, squared_norms

GAP, TIME_LIMIT = 0.005, 60.0
START_RANK, RANK_STEP = 24, 8
STEPS_PER_ROUND = 40


LP_GAP = 1e-6  #: an LP whose bounds are further apart than this says so
UPPER_BOUND = "only an upper bound"
BADLY_CONDITIONED = "the vectors are badly conditioned"
GUARANTEED = "guaranteed zero: no pair is entangled and the vectors are independent"


@dataclass(frozen=True)
class Structure:
    """What a relation's graph decides about its error, before any vector is looked at.

    An unrelated pair is entangled when a path of related pairs joins its head to its tail. Adding
    those with alternating signs gives its vector, so it lies in their span in every embedding.
    """

    components: int  #: connected parts of the graph of heads and tails
    entangled: int  #: unrelated pairs whose head and tail are in one part
    rank: int  #: of P, the related pairs' vectors
    independent: bool  #: the heads' vectors are linearly independent, and so are the tails'

    @property
    def guaranteed_zero(self) -> bool:
        """Whether the error had to be 0, as it would be for any independent vectors."""
        return self.independent and self.entangled == 0


def count_components(related: np.ndarray) -> tuple[int, int]:
    """The number of components and of entangled pairs, given the (m, k) related cells."""
    m, k = related.shape
    rows, columns = np.nonzero(related)
    edges = scipy.sparse.coo_array((np.ones(len(rows)), (rows, m + columns)), shape=(m + k, m + k))
    count, part = connected_components(edges, directed=False)
    return count, int(np.bincount(part[:m]) @ np.bincount(part[m:])) - len(rows)


def structure_of(span: Span) -> Structure:
    independent = all(
        len(side) <= span.dim and rank_of(np.linalg.svd(side, compute_uv=False)) == len(side)
        for side in span.sides
    )
    return Structure(*count_components(span.data.related), span.rank, independent)


class Optimum(NamedTuple):
    solution: Solution
    structure: Structure
    note: str

    def result(self) -> Result:
        found = self.solution
        return Result(
            found.error,
            low=found.lower_bound,
            high=found.error,
            note=self.note,
            pair_values=found.pair_errors,
            columns=asdict(self.structure),
        )


def restricted(data: Embedded, directions: str) -> Optimum:
    """Solve the paper's linear program."""
    span = _span(data, leading=directions == "leading")
    return _noted(lp.solve(span), span, LP_GAP, BADLY_CONDITIONED)


def unrestricted(data: Embedded, gap: float, time_limit: float) -> Optimum:
    """Solve the paper's equation 3."""
    span = _span(data, leading=False)
    deadline = time.monotonic() + time_limit
    solution = solve_exactly(span, gap=gap, time_limit=time_limit)
    cause = "the time limit was reached" if time.monotonic() >= deadline else BADLY_CONDITIONED
    return _noted(solution, span, gap + LP_GAP, cause)


def lp_error(data: Embedded, directions: str) -> Result:
    return restricted(data, directions).result()


def exact_error(data: Embedded, gap: float, time_limit: float) -> Result:
    return unrestricted(data, gap, time_limit).result()


def _span(data: Embedded, leading: bool) -> Span:
    """The span. A problem with no solution is a failure, where other measures only lack a value."""
    try:
        return Span(data, leading=leading)
    except Undefined as cause:
        raise RelinError(str(cause)) from None


def _noted(solution: Solution, span: Span, gap: float, cause: str) -> Optimum:
    check_solution(solution, span.data)
    structure = structure_of(span)
    if solution.lower_bound < (1 - gap) * solution.error:
        return Optimum(solution, structure, f"{UPPER_BOUND}: {cause}")
    guaranteed = structure.guaranteed_zero and solution.error == 0
    return Optimum(solution, structure, GUARANTEED if guaranteed else "")


def solve_exactly(span: Span, *, gap: float = GAP, time_limit: float = TIME_LIMIT) -> Solution:
    """Minimise until the bounds have this relative gap, or for about this many seconds."""
    if not span.constrained.any():
        return lp.solve(span)
    deadline, p = time.monotonic() + time_limit, len(span.data.pairs)
    # The LP's operator is feasible here too, so the answer is never above it, if the LP is
    # finished whatever the time.
    restricted = lp.solve(span)
    best, lower, upper = None, 0.0, restricted.error * p

    problem, r = _Lagrangian(span), span.a.shape[1]
    factor = np.random.default_rng(0).standard_normal((r, min(r, START_RANK)))
    factor /= np.sqrt(problem.norms(factor).mean())
    while lower < (1 - gap) * upper and time.monotonic() < deadline:
        factor = problem.descend(factor, deadline)
        value, least = (factor**2).sum(), max(problem.norms(factor).min(), 1e-100)
        if value / least < upper:
            best, upper = factor / np.sqrt(least), value / least
        bound, wanted = problem.update(factor)
        lower = max(lower, bound)
        # A stiff penalty tightens the upper bound and a soft one the lower: help the laggard.
        problem.penalty *= 1.5 if value / least - value > value - bound else 1 / 1.5
        spread = np.linalg.svd(factor, compute_uv=False)
        if spread[-1] > spread[0] / 20:  # every column is in use, so R may be too thin
            factor = np.hstack([factor, spread[0] / 30 * wanted[:, : r - factor.shape[1]]])
    if best is None:
        return replace(restricted, lower_bound=span.bound(lower, restricted.error))
    return span.solution(best, lower)


class _Lagrangian:
    """‖R‖² + Σ max(0, λ + ρ(1 − ‖Rᵀv‖²))² / 2ρ, with its multipliers λ and its penalty ρ."""

    def __init__(self, span: Span) -> None:
        self.a, self.b, self.constrained = span.a, span.b, span.constrained
        self.dual = np.zeros(self.constrained.shape)
        lengths = squared_norms(self.a, self.b)[self.constrained]
        self.penalty = 10 * np.sqrt(self.a.shape[1] / len(lengths)) / np.median(lengths)

    def norms(self, factor: np.ndarray) -> np.ndarray:
        return squared_norms(self.a @ factor, self.b @ factor)[self.constrained]

    def descend(self, factor: np.ndarray, deadline: float) -> np.ndarray:
        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            point = flat.reshape(factor.shape)
            a, b = self.a @ point, self.b @ point
            dual = self._multipliers(a, b)
            value = flat @ flat + np.vdot(dual, dual) / (2 * self.penalty)
            return value, 2 * (point - self._moment(dual, a, b)).ravel()

        def watch(_: np.ndarray) -> None:
            if time.monotonic() > deadline:
                raise StopIteration

        options = {"maxiter": STEPS_PER_ROUND, "maxcor": 5, "ftol": 0, "gtol": 0}
        result = scipy.optimize.minimize(
            objective, factor.ravel(), jac=True, method="L-BFGS-B", callback=watch, options=options
        )
        return result.x.reshape(factor.shape)

    def update(self, factor: np.ndarray) -> tuple[float, np.ndarray]:
        """Step the multipliers. Returns their lower bound, and the directions that limit it."""
        self.dual = self._multipliers(self.a @ factor, self.b @ factor)
        values, vectors = np.linalg.eigh(self._moment(self.dual, self.a, self.b))
        bound = self.dual.sum() / values[-1] if self.dual.any() else 0.0
        return bound, vectors[:, : -RANK_STEP - 1 : -1]

    def _multipliers(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        result = squared_norms(a, b, -self.penalty)
        result += self.dual
        result += self.penalty
        result *= self.constrained
        return np.maximum(result, 0, out=result)

    def _moment(self, dual: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(Σ λ vvᵀ) R, given aR and bR."""
        heads = dual.sum(axis=1)[:, None] * a + dual @ b
        tails = dual.sum(axis=0)[:, None] * b + dual.T @ a
        return self.a.T @ heads + self.b.T @ tails
