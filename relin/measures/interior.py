"""Mehrotra's interior-point method, on a set of rows that changes as it goes.

    Ay − s = 1,   Aᵀλ + z = 1,   s ⊙ λ = y ⊙ z = μ → 0,   y, z, s, λ > 0

Simplex crawls when hundreds of directions are in use, as they are for noise. This takes some
thirty dense steps however many there are. Before each, rows that are nearly violated join.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy.linalg

from relin.measures.program import Program, smallest

MAX_STEPS = 150
MARGIN = 0.3  #: a row joins when its slack is below this times the gap
IDLE = 0.3  #: a slack row leaves when its multiplier is below this times their mean
PATIENCE = 0.03  #: the duality gap waits at this times the worst violation

Pair = tuple[np.ndarray, np.ndarray]


def solve(program: Program, working: np.ndarray) -> None:
    """Improve the program's bounds, starting from the rows in `working`."""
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

    def direction(target: np.ndarray) -> Pair:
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


def _factorised(a: np.ndarray, e: np.ndarray, f: np.ndarray) -> Callable[..., Pair]:
    """A solver of Au + e⊙v = p, Aᵀv − f⊙u = q, by the smaller of its two normal equations."""
    if a.shape[0] < a.shape[1]:
        transposed = _factorised(a.T, f, e)

        def swapped(p: np.ndarray, q: np.ndarray) -> Pair:
            v, u = transposed(q, -p)
            return -u, v

        return swapped
    scaled = a / np.sqrt(e)[:, None]
    normal = scaled.T @ scaled
    normal[np.diag_indices_from(normal)] += f
    factor = scipy.linalg.cho_factor(normal.T, lower=True, overwrite_a=True, check_finite=False)

    def solver(p: np.ndarray, q: np.ndarray) -> Pair:
        u = scipy.linalg.cho_solve(factor, (p / e) @ a - q, check_finite=False)
        return u, (p - a @ u) / e

    return solver
