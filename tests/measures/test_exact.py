import cvxpy
import numpy as np
import pytest

import relin
from helpers import THREE, assert_attained, random_relation, random_vectors, stack


@pytest.mark.parametrize("seed", range(3))
def test_three_pairs_give_one_ninth(seed):
    fit = relin.fit(THREE, random_vectors(THREE, 3 + seed, seed), method="exact")
    assert [fit.lower_bound, fit.error] == pytest.approx([1 / 9, 1 / 9], rel=1e-5)


@pytest.mark.parametrize(("seed", "dim"), [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 6)])
def test_dependent_vectors_agree_with_an_sdp_solver(seed, dim):
    relation = random_relation(seed, 9, 7, 0.2)
    vectors = random_vectors(relation, dim, seed)
    p, n = stack(relation.pairs, vectors), stack(relation.unrelated(), vectors)
    x = cvxpy.Variable((2 * dim, 2 * dim), PSD=True)
    problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.trace(p @ x @ p.T)), [v @ x @ v >= 1 for v in n])
    expected = problem.solve(solver="CLARABEL") / len(p)
    fit = relin.fit(relation, vectors, "exact", gap=1e-4)
    assert not fit.structure.independent
    assert fit.lower_bound - 1e-6 <= expected <= fit.error + 1e-6
    assert fit.error == pytest.approx(expected, rel=2e-4)
    assert fit.error <= relin.fit(relation, vectors).error
    assert_attained(fit, relation, vectors)


def test_at_its_time_limit_the_bounds_are_honest():
    relation = random_relation(0, 30, 30, 0.1)
    vectors = random_vectors(relation, 40)
    with pytest.warns(relin.RelinWarning, match="time limit"):
        rushed = relin.fit(relation, vectors, "exact", time_limit=0)
    full = relin.fit(relation, vectors, "exact")
    assert rushed.lower_bound <= full.lower_bound <= full.error < rushed.error < np.inf
    assert_attained(rushed, relation, vectors)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta", "modernbert", "random:768"])
def test_the_optimum_is_the_graphs(bats, hub, model):
    embedder = hub(model)
    for code, expected in {"E02": 0.0784, "E09": 0.2789, "L10": 0.0661}.items():
        fit = relin.fit(bats[code], embedder, "exact")
        assert [fit.lower_bound, fit.error] == pytest.approx([expected] * 2, rel=0.01)


@pytest.mark.slow
def test_the_gap_closes_on_every_extended_encyclopedic_relation(bats, hub):
    relations = relin.load_relations().select("Encyclopedic")
    table = relin.score(relations, hub("roberta"), ["error", "exact"], controls=())
    restricted, exact = (table[table["measure"] == name] for name in ["error", "exact"])
    assert (exact["low"] >= 0.99 * exact["value"]).all()
    assert (exact["value"].to_numpy() <= restricted["value"].to_numpy()).all()


def test_a_short_time_limit_never_gives_more_than_the_error():
    relation = random_relation(0, 120, 60)
    vectors = random_vectors(relation, 12)
    found = relin.score(relation, vectors, ["error", "exact"], time_limit=1e-6, controls=[])
    error, exact = found["value"]
    assert exact <= error * (1 + 1e-6) and "time limit" in found["note"][1]
