"""The paper's linear program: its equation 3 with the operator restricted to M = diag(√x) Uᵀ.

    minimise c·x   subject to   Ax ≥ 1, x ≥ 0      c = σ², A = (NᵀU) ⊙ (NᵀU), error = c·x / p

It is solved in the coordinates of `span`, where y = c ⊙ x and A is never built:

    minimise Σy   subject to   Ay ≥ 1, y ≥ 0,      row (i, j) of A = (aᵢ + bⱼ)²

Any y ≥ 0 gives the upper bound Σy / min(Ay), and any λ ≥ 0 the lower bound Σλ / max(Aᵀλ). So an
answer never rests on a solver's word.
"""

from collections.abc import Callable
from contextlib import suppress

import highspy
import numpy as np
import scipy.linalg

from relin.measures.span import Solution, Span, squared_norms

GAP = 1e-8  #: relative; at this the program counts as solved


#: Simplex wins while few directions are in use, and then it has finished in this many rounds.
SIMPLEX_ROUNDS = 4


def solve(span: Span) -> Solution:
    """Solve the program by simplex, and then if need be by the interior-point method."""
    if not span.constrained.any():
        return span.solution(np.zeros((span.a.shape[1], 0)), 0.0)
    program = Program(span)
    working = simplex(program, SIMPLEX_ROUNDS)
    if not program.finished:
        interior_point(program, working)
    if program.gap > 10 * GAP:  # the normal equations lost their precision first
        simplex(program)
    return span.solution(np.diag(np.sqrt(program.best))[:, program.best > 0], program.lower)


class Program:
    """The program in factored form, with the best bounds found so far."""

    def __init__(self, span: Span) -> None:
        self.a, self.b = span.a, span.b
        self.cells = np.flatnonzero(span.constrained)
        self.lower, self.upper = 0.0, np.inf
        self.best = np.ones(self.a.shape[1])  #: feasible, and attains `upper`
        self.evaluate(self.best)

    @property
    def gap(self) -> float:
        return 1 - self.lower / self.upper

    @property
    def finished(self) -> bool:
        return self.gap <= GAP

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


ROWS_PER_ROUND = 32
HIGHS_OPTIONS: dict[str, bool | str | float] = {
    "output_flag": False,
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


def simplex(program: Program, rounds: float = np.inf) -> np.ndarray:
    """Improve the program's bounds for at most this many rounds, and return the rows used.

    Each round solves on a few rows with HiGHS, adds the worst violators, and warm-starts.
    """
    r = len(program.best)
    highs = highspy.Highs()
    for option, value in HIGHS_OPTIONS.items():
        highs.setOptionValue(option, value)
    columns = np.arange(r, dtype=np.int32)
    highs.addVars(r, np.zeros(r), np.full(r, np.inf))
    highs.changeColsCost(r, columns, np.ones(r))

    working, rows = np.zeros(0, dtype=int), np.zeros((0, r))
    new = smallest(program.evaluate(program.best), ROWS_PER_ROUND, np.inf)
    while len(new) and rounds > 0 and not program.finished:
        added, n = program.rows(new), len(new)
        starts = np.arange(n, dtype=np.int32) * r
        highs.addRows(
            n, np.ones(n), np.full(n, np.inf), n * r, starts, np.tile(columns, n), added.ravel()
        )
        highs.run()
        if not (solution := highs.getSolution()).value_valid:
            break
        working, rows = np.append(working, new), np.vstack([rows, added])
        program.certify(np.maximum(solution.row_dual, 0), rows)
        values = program.evaluate(np.maximum(solution.col_value, 0))
        values[working] = np.inf
        new = smallest(values, ROWS_PER_ROUND, 1 - GAP / 10)
        rounds -= 1
    return working


MAX_STEPS = 150
MARGIN = 0.3  #: a row joins when its slack is below this times the gap
IDLE = 0.3  #: a slack row leaves when its multiplier is below this times their mean
PATIENCE = 0.03  #: the duality gap waits at this times the worst violation

_TwoVectors = tuple[np.ndarray, np.ndarray]


def interior_point(program: Program, working: np.ndarray) -> None:
    """Improve the program's bounds by Mehrotra's method, starting from the rows in `working`.

        Ay − s = 1,   Aᵀλ + z = 1,   s ⊙ λ = y ⊙ z = μ → 0,   y, z, s, λ > 0

    Simplex crawls when hundreds of directions are in use, as they are for noise. This takes some
    thirty dense steps however many there are. Before each, rows that are nearly violated join.
    """
    r = len(program.best)
    y, z = np.ones(r), np.ones(r)
    y /= program.evaluate(y).min()
    rows = program.rows(working)
    s = np.maximum(rows @ y - 1, MARGIN)
    dual = y.mean() / s
    dropped = np.zeros(len(program.cells), dtype=bool)

    with suppress(np.linalg.LinAlgError):  # the bounds so far stand
        for _ in range(MAX_STEPS):
            values = program.evaluate(y)
            program.certify(dual, rows)
            if program.finished:
                return
            mu = (s @ dual + y @ z) / (len(s) + r)
            # A slack row leaves only once, so the set cannot cycle.
            keep = (s < program.gap + 1e-3) | (dual > IDLE * dual.mean()) | dropped[working]
            dropped[working[~keep]] = True
            values[working] = np.inf
            new = smallest(values, max(r // 8, 16), 1 + MARGIN * program.gap)
            slack = np.maximum(abs(values[new] - 1), MARGIN * program.gap)
            working = np.append(working[keep], new)
            rows = np.vstack([rows[keep], program.rows(new)])
            s, dual = np.append(s[keep], slack), np.append(dual[keep], mu / slack)
            floor = PATIENCE * max(0, 1 - values.min()) * y.sum() / (len(s) + r)
            y, s, dual, z = _step(rows, y, s, dual, z, floor)


def _step(
    rows: np.ndarray, y: np.ndarray, s: np.ndarray, dual: np.ndarray, z: np.ndarray, floor: float
) -> tuple[np.ndarray, ...]:
    """One predictor and corrector, which aim μ no lower than `floor`."""
    newton = _factorised(rows, s / dual, z / y)
    primal_residual, dual_residual = 1 - rows @ y, 1 - dual @ rows
    x, w = np.append(y, s), np.append(z, dual)  # x ⊙ w → 0
    r = len(y)

    def direction(target: np.ndarray) -> _TwoVectors:
        dy, dl = newton(primal_residual + target[r:] / dual, dual_residual - target[:r] / y)
        dx = np.append(dy, rows @ dy - primal_residual - s)
        return dx, np.append(dual_residual - z - dl @ rows, dl)

    dx, dw = direction(np.zeros_like(x))
    dx, dw = _reach(x, dx) * dx, _reach(w, dw) * dw
    mu = x @ w / len(x)
    centring = ((x + dx) @ (w + dw) / (x @ w)) ** 3
    dx, dw = direction(max(centring * mu, min(mu, floor)) - dx * dw)
    x, w = x + 0.98 * _reach(x, dx) * dx, w + 0.98 * _reach(w, dw) * dw
    return x[:r], x[r:], w[r:], w[:r]


def _reach(point: np.ndarray, direction: np.ndarray) -> float:
    """The longest step, up to 1, that keeps a positive point non-negative."""
    return 1 / max(1.0, (-direction / point).max())


def _factorised(a: np.ndarray, e: np.ndarray, f: np.ndarray) -> Callable[..., _TwoVectors]:
    """A solver of Au + e⊙v = p, Aᵀv − f⊙u = q, by the smaller of its two normal equations."""
    if a.shape[0] < a.shape[1]:
        transposed = _factorised(a.T, f, e)

        def swapped(p: np.ndarray, q: np.ndarray) -> _TwoVectors:
            v, u = transposed(q, -p)
            return -u, v

        return swapped
    scaled = a / np.sqrt(e)[:, None]
    normal = scaled.T @ scaled
    normal[np.diag_indices_from(normal)] += f
    factor = scipy.linalg.cho_factor(normal.T, lower=True, overwrite_a=True, check_finite=False)

    def solver(p: np.ndarray, q: np.ndarray) -> _TwoVectors:
        u = scipy.linalg.cho_solve(factor, (p / e) @ a - q, check_finite=False)
        return u, (p - a @ u) / e

    return solver
