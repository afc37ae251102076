"""The plain ways to do what relin does. They share no code with its solvers."""

import highspy
import numpy as np
import scipy.optimize

from relin import Embedder, Relation


def vectors_of(relation: Relation, embedder: Embedder) -> dict[str, np.ndarray]:
    return dict(zip(relation.words, embedder.embed(relation.words).astype(float), strict=True))


def _stacked(pairs: list[tuple[str, str]], vectors: dict[str, np.ndarray]) -> np.ndarray:
    return np.array([np.concatenate([vectors[head], vectors[tail]]) for head, tail in pairs])


def dense_lp(relation: Relation, vectors: dict[str, np.ndarray]) -> float:
    """The paper's equations 12 and 13 as printed, over all 2d directions."""
    related = _stacked(list(relation.pairs), vectors)
    u, sigma, _ = np.linalg.svd(related.T)
    cost = np.zeros(len(u))
    cost[: len(sigma)] = sigma**2
    a = (_stacked(list(relation.unrelated()), vectors) @ u) ** 2
    result = scipy.optimize.linprog(cost, A_ub=-a, b_ub=-np.ones(len(a)))
    return result.fun / len(related)


def _whitened(relation: Relation, vectors: dict[str, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Whitened coordinates of the heads and tails, and the unrelated cells in the span of P."""
    _, sigma, vt = np.linalg.svd(_stacked(list(relation.pairs), vectors), full_matrices=False)
    u = vt[sigma > 2e-7 * sigma[0]].T
    heads, tails = (
        np.array([vectors[w] for w in side]) for side in (relation.heads, relation.tails)
    )
    a, b = heads @ u[: len(u) // 2], tails @ u[len(u) // 2 :]
    inside = (a**2).sum(1)[:, None] + (b**2).sum(1) + 2 * a @ b.T
    cells = inside > (1 - 1e-10) * ((heads**2).sum(1)[:, None] + (tails**2).sum(1))
    for head, tail in relation.pairs:
        cells[relation.heads.index(head), relation.tails.index(tail)] = False
    return a / sigma[: u.shape[1]], b / sigma[: u.shape[1]], cells


def plain_generation(relation: Relation, vectors: dict[str, np.ndarray], batch: int = 64) -> float:
    """Factored, presolved and scaled constraint generation, on HiGHS simplex alone."""
    a, b, cells = _whitened(relation, vectors)
    (i, j), r = np.nonzero(cells), a.shape[1]
    highs, columns = highspy.Highs(), np.arange(r, dtype=np.int32)
    highs.setOptionValue("output_flag", False)
    highs.addVars(r, np.zeros(r), np.full(r, np.inf))
    highs.changeColsCost(r, columns, np.ones(r))
    y = np.full(r, 1e-12)
    while True:
        values = ((a**2 @ y)[:, None] + b**2 @ y + 2 * (a * y) @ b.T)[cells]
        worst = np.argpartition(values, batch)[:batch]
        if not len(worst := worst[values[worst] < 1 - 1e-6]):
            return y.sum() / len(relation.pairs)
        for row in (a[i[worst]] + b[j[worst]]) ** 2:
            highs.addRow(1, np.inf, r, columns, row)
        highs.run()
        y = np.array(highs.getSolution().col_value)


def scs(relation: Relation, vectors: dict[str, np.ndarray], tolerance: float) -> float:
    """The exact optimum by cvxpy and SCS, given the same presolve and whitening as relin."""
    import cvxpy

    a, b, cells = _whitened(relation, vectors)
    i, j = np.nonzero(cells)
    v = a[i] + b[j]
    x = cvxpy.Variable((v.shape[1],) * 2, PSD=True)
    norms = cvxpy.sum(cvxpy.multiply(v @ x, v), axis=1)
    cvxpy.Problem(cvxpy.Minimize(cvxpy.trace(x)), [norms >= 1]).solve(solver="SCS", eps=tolerance)
    return float(np.trace(np.asarray(x.value)) / norms.value.min() / len(relation.pairs))
