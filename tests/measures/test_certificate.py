"""No degenerate problem gets a wrong certificate."""

from dataclasses import replace
from fractions import Fraction

import cvxpy
import numpy as np
import pytest
import scipy.optimize

import relin
from helpers import THREE, assert_attained, one_to_one, random_relation, random_vectors, stack
from relin.measures import lp, optimum
from relin.measures.span import least_norm

pytestmark = [
    pytest.mark.filterwarnings("ignore::relin.RelinWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
SOLVERS = {
    "all": {},
    "leading": {"directions": "leading"},
    "exact": {"method": "exact", "gap": 0.05, "time_limit": 0.1},
}


def degenerate(seed):
    """A small relation with self-pairs, in zero, repeated, collinear and low-rank vectors.

    They hold whole numbers, so that their dependences are exact.
    """
    rng = np.random.default_rng(seed)
    relation = random_relation(seed, *rng.integers(2, 6, size=2), rng.choice([0, 0.3]))
    if rng.random() < 0.4:
        shared = [(head, f"h{tail[1:]}") for head, tail in relation.pairs]
        relation = relin.Relation("self-pairs", shared)
    words, dim = len(relation.words), rng.choice([1, 2, 3, 8])
    rank = rng.choice([dim, rng.integers(1, dim + 1)])
    rows = rng.integers(-30, 31, (words, rank)) @ rng.integers(-30, 31, (rank, dim))
    for factor in rng.choice([0, 0, 1, -1, 3], size=rng.integers(4)):
        rows[rng.integers(words)] = factor * rows[rng.integers(words)]
    return relation, dict(zip(relation.words, rows.astype(float), strict=True))


def exact_rank(rows):
    rows, rank = np.vectorize(Fraction)(rows), 0
    for column in range(rows.shape[1]):
        if pivots := [row for row in rows if row[column]]:
            rows, rank = rows - np.outer(rows[:, column] / pivots[0][column], pivots[0]), rank + 1
    return rank


def in_span(related, unrelated):
    rank = exact_rank(related)
    return unrelated[[exact_rank(np.vstack([related, pair])) == rank for pair in unrelated]]


def oracle(related, unrelated, solver):
    """From dense matrices and other solvers. Infinite if infeasible, and None if not unique."""
    if not unrelated.any(axis=1).all():
        return np.inf
    rank, dim = exact_rank(related), related.shape[1] // 2
    _, sigma, directions = np.linalg.svd(related)
    if solver != "exact" and (np.diff(sigma[:rank]) > -1e-9 * sigma[0]).any():
        return None
    if solver == "leading" and rank >= dim:
        rank = dim
        share = np.linalg.norm(unrelated @ directions[:dim].T, axis=1)
        if (share < 1e-5 * np.linalg.norm(unrelated, axis=1)).any():
            return np.inf
    else:
        unrelated = in_span(related, unrelated)
    if not len(unrelated):
        return 0.0
    v = unrelated @ directions[:rank].T / sigma[:rank]
    unit = (v**2).sum(axis=1).min()
    v /= np.sqrt(unit)
    if solver == "exact":
        x = cvxpy.Variable((rank, rank), PSD=True)
        norms = cvxpy.sum(cvxpy.multiply(v @ x, v), axis=1)
        total = cvxpy.Problem(cvxpy.Minimize(cvxpy.trace(x)), [norms >= 1]).solve("CLARABEL")
    else:
        total = scipy.optimize.linprog(np.ones(rank), -(v**2), -np.ones(len(v))).fun
    return total / unit / len(related)


@pytest.mark.parametrize(("solver", "problems"), [("all", 100), ("leading", 100), ("exact", 40)])
def test_degenerate_problems_agree_with_an_oracle_at_any_scale(solver, problems):
    met = set()
    for seed in range(problems):
        relation, vectors = degenerate(seed)
        sides = stack(relation.pairs, vectors), stack(relation.unrelated(), vectors)
        expected = oracle(*sides, solver)
        scale = 10.0 ** [0, -150, 150, -8, 8][seed % 5]
        vectors = {word: scale * vector for word, vector in vectors.items()}
        if expected == np.inf:
            with pytest.raises(relin.RelinError, match="infeasible"):
                relin.fit(relation, vectors, **SOLVERS[solver])
            met.add("infeasible")
        elif expected is not None:
            fit = relin.fit(relation, vectors, **SOLVERS[solver])
            assert_attained(fit, relation, vectors)
            assert fit.lower_bound <= expected * (1 + 1e-5), seed
            assert fit.error >= expected * (1 - 1e-5), seed
            assert solver == "exact" or fit.error == pytest.approx(expected, rel=1e-5), seed
            met.add("positive" if expected else "zero")
    assert met == {"infeasible", "zero", "positive"}


@pytest.mark.parametrize(("solver", "problems"), [("all", 150), ("exact", 30)])
def test_words_of_very_different_lengths_get_true_bounds_or_none(solver, problems):
    answered = 0
    for seed in range(problems):
        relation, vectors = degenerate(seed)
        rng = np.random.default_rng(seed)
        for word in rng.choice(relation.words, size=2):
            vectors[word] *= 2.0 ** rng.choice([-300, -60, -30, -20, -10, 10, 20, 30, 60])
        related, unrelated = stack(relation.pairs, vectors), stack(relation.unrelated(), vectors)
        feasible = unrelated.any(axis=1).all()
        try:
            fit = relin.fit(relation, vectors, **SOLVERS[solver])
        except relin.RelinError as error:
            assert ("no error can be certified" if feasible else "infeasible") in str(error), seed
            continue
        answered += 1
        assert feasible, seed
        assert ((unrelated @ fit.operator.T) ** 2).sum(axis=1).min() >= 1 - 2e-6, seed
        attained = ((related @ fit.operator.T) ** 2).sum(axis=1).mean()
        assert fit.error == pytest.approx(attained, rel=2e-6, abs=2e-6), seed
        assert fit.lower_bound == 0 or len(in_span(related, unrelated)), seed
    assert answered > 0.6 * problems


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_zero_head_and_a_zero_tail_of_another_are_infeasible(solver):
    relation = one_to_one(3)
    for seed in range(25):
        vectors = random_vectors(relation, 8, seed) | dict.fromkeys(["h0", "t1"], np.zeros(8))
        with pytest.raises(relin.RelinError, match="infeasible"):
            relin.fit(relation, vectors, **SOLVERS[solver])


@pytest.mark.parametrize("seed", range(5))
def test_a_short_pair_is_not_drowned_by_the_others(seed):
    """In one dimension the two coordinates are all there is, so the optimum is known by hand."""
    relation, vectors = THREE, random_vectors(THREE, 1, seed)
    vectors["a"], vectors["y"] = 1e-9 * vectors["a"], 1e-9 * vectors["y"]
    _, sigma, directions = np.linalg.svd(stack(relation.pairs, vectors))
    reach = (stack([("a", "y")], vectors) @ directions.T / sigma) ** 2
    fit = relin.fit(relation, vectors)
    assert [fit.lower_bound, fit.error] == pytest.approx([1 / reach.max() / 3] * 2)


def test_a_long_word_does_not_turn_a_zero_into_a_certified_error():
    relation = one_to_one(4)
    vectors = random_vectors(relation, 8)
    fit = relin.fit(relation, vectors | {"h0": 1e6 * vectors["h0"]})
    assert fit.lower_bound == 0
    assert fit.note == "only an upper bound: the vectors are badly conditioned"


def test_the_least_norm_survives_cancellation():
    a, b = np.random.default_rng(0).standard_normal((2, 30, 3))
    a, b, cells = a + 1e9, b - 1e9, ~np.eye(30, dtype=bool)
    assert least_norm(a, b, cells) == ((a[:, None] + b) ** 2).sum(axis=2)[cells].min()


@pytest.mark.parametrize(
    ("method", "module", "name"), [("lp", lp, "solve"), ("exact", optimum, "solve_exactly")]
)
@pytest.mark.parametrize(
    ("field", "spoil", "fault"),
    [
        ("operator", lambda operator: operator * np.nan, "not finite"),
        ("operator", lambda operator: operator * 0.999, "gives an unrelated pair"),
        ("operator", lambda operator: operator * 1.001, "the operator's error is"),
        ("pair_errors", np.flip, "other errors"),
        ("lower_bound", lambda bound: 2 * bound, "lower bound"),
    ],
)
def test_a_solver_is_not_taken_at_its_word(
    monkeypatch, cache, method, module, name, field, spoil, fault
):
    solve, relation = getattr(module, name), random_relation(0, 4, 4)

    def spoiled(*arguments, **options):
        solution = solve(*arguments, **options)
        return replace(solution, **{field: spoil(getattr(solution, field))})

    monkeypatch.setattr(module, name, spoiled)
    with pytest.raises(relin.RelinError, match=f"'r0'.*no error can be certified.*{fault}"):
        relin.fit(relation, "random:2", method)
    with pytest.raises(relin.RelinError, match=fault):
        relin.score(relation, "random:2", {"lp": "error"}.get(method, method), controls=())
