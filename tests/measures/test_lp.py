import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

import relin
from benchmarks.baselines import dense_lp
from helpers import THREE, assert_attained, one_to_one, random_relation, random_vectors, stack
from relin.measures import lp


@given(
    st.integers(0, 10**6),
    st.integers(2, 14),
    st.integers(2, 12),
    st.sampled_from([1, 2, 3, 6, 10, 30]),
    st.sampled_from([0.0, 0.1, 0.4]),
    st.integers(-6, 6),
)
def test_the_error_equals_the_dense_program_at_any_scale(seed, heads, tails, dim, density, power):
    relation = random_relation(seed, heads, tails, density)
    vectors = random_vectors(relation, dim, seed)
    scaled = {word: vector * 10.0**power for word, vector in vectors.items()}
    fit, expected = relin.fit(relation, scaled), dense_lp(relation, vectors)
    assert fit.error == pytest.approx(expected, abs=1e-6, rel=1e-7)
    assert fit.lower_bound == pytest.approx(expected, abs=1e-6, rel=1e-7)
    assert_attained(fit, relation, scaled)


@pytest.mark.parametrize("dim", [10, 40, 80])
@pytest.mark.parametrize("alone", ["simplex", "interior"])
def test_each_method_alone_reaches_the_optimum(monkeypatch, alone, dim):
    relation = random_relation(dim, 40, 50, 0.15)
    vectors, solve = random_vectors(relation, dim), lp.simplex
    if alone == "simplex":
        monkeypatch.setattr(lp, "interior_point", lambda *_: None)
    else:
        monkeypatch.setattr(lp, "SIMPLEX_ROUNDS", 1)
        monkeypatch.setattr(lp, "simplex", lambda program, rounds: solve(program, rounds))
    fit = relin.fit(relation, vectors)
    assert [fit.error, fit.lower_bound] == pytest.approx(
        [dense_lp(relation, vectors)] * 2, abs=1e-6
    )


@pytest.mark.parametrize("dim", [4, 16])
def test_the_leading_directions(dim):
    relation = random_relation(1)
    vectors = random_vectors(relation, dim)
    u, sigma, _ = np.linalg.svd(stack(relation.pairs, vectors).T)
    a = (stack(relation.unrelated(), vectors) @ u[:, :dim]) ** 2
    dense = scipy.optimize.linprog(np.append(sigma, [0] * dim)[:dim] ** 2, -a, -np.ones(len(a)))
    fit = relin.fit(relation, vectors, directions="leading")
    assert fit.error == pytest.approx(dense.fun / len(relation.pairs), abs=1e-6)
    assert len(fit.operator) <= dim
    assert_attained(fit, relation, vectors)


@pytest.mark.parametrize("directions", ["all", "leading"])
def test_at_zero_error_the_operator_still_separates(directions):
    relation = one_to_one(20)
    vectors = random_vectors(relation, 25)
    fit = relin.fit(relation, vectors, directions=directions)
    assert fit.error == 0
    assert fit.structure == relin.Structure(components=20, entangled=0, rank=20, independent=True)
    assert "guaranteed" in fit.note
    assert_attained(fit, relation, vectors)


def test_a_zero_that_the_vectors_earned_is_not_called_guaranteed():
    relation = one_to_one(20)
    vectors = random_vectors(relation, 4)
    assert relin.fit(relation, vectors).error > 0.1
    turn = np.random.default_rng(0).standard_normal((4, 4))
    fit = relin.fit(relation, vectors | {t: vectors[h] @ turn for h, t in relation.pairs})
    assert (fit.error, fit.structure.independent, fit.structure.rank, fit.note) == (0, False, 4, "")


def test_rounding_in_float32_is_not_taken_for_a_direction():
    relation = random_relation(3, 30, 30, 0.1)
    flat = {w: v - v.mean() for w, v in random_vectors(relation, 8).items()}  # as after layer norm
    rounded = relin.fit(
        relation, {word: vector.astype(np.float32) for word, vector in flat.items()}
    )
    assert rounded.structure.rank == 14
    assert rounded.error == pytest.approx(relin.fit(relation, flat).error, abs=1e-4)


def test_a_result_that_cannot_be_certified_says_so():
    relation = random_relation(0)
    vectors = random_vectors(relation, 20)
    vectors["h0"] = vectors["h0"] * 1e9
    with pytest.warns(relin.RelinWarning, match="only an upper bound"):
        assert_attained(relin.fit(relation, vectors), relation, vectors)


@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
@pytest.mark.parametrize("method", ["lp", "exact"])
@pytest.mark.parametrize(
    ("relation", "changed", "cause"),
    [
        (relin.Relation("three", [("a", "x"), ("b", "x")]), {}, "no unrelated pair"),
        (THREE, {"y": [np.nan, 0]}, "'y' is not finite"),
        (THREE, {"a": [np.inf, 0]}, "'a' is not finite"),
        (THREE, {"a": [0, 0], "y": [0, 0]}, "infeasible"),
        (THREE, dict.fromkeys("abxy", [0, 0]), "infeasible"),
        (THREE, {"y": [1, 2, 3]}, "expected 2 numbers for 'y'"),
    ],
)
def test_errors_name_the_relation_and_the_cause(relation, changed, cause, method):
    with pytest.raises(relin.RelinError, match=f"'three'.*{cause}"):
        relin.fit(relation, random_vectors(THREE, 2) | changed, method)


@pytest.mark.slow
def test_roberta_on_bats_meets_the_reference(bats, reference, hub):
    expected = pd.read_csv(reference / "bats_reference.csv")
    found = relin.score(bats, roberta := hub("roberta"), controls=())
    assert list(found["entangled"]) == list(expected["entangled"])
    np.testing.assert_allclose(found["value"], expected["roberta_error"], atol=1e-3)
    np.testing.assert_allclose(found["value"], found["low"], atol=1e-6)
    leading = relin.fit(bats["L06"], roberta, directions="leading")
    assert leading.error == pytest.approx(0.5757, abs=1e-3)
    for relation in [bats["I01"], bats["L06"]]:
        vectors = dict(zip(relation.words, roberta.embed(relation.words), strict=True))
        assert_attained(relin.fit(relation, roberta), relation, vectors)
