import numpy as np
import pandas as pd
import pytest

import relin
from helpers import THREE
from planted import FORMS, planted


def halves(form, **options):
    relation, vectors = planted(form, size=120, dim=12, **options)
    return (
        relin.Relation("a", relation.pairs[:80]),
        relin.Relation("b", relation.pairs[70:]),
        vectors,
    )


@pytest.mark.parametrize("form", FORMS)
def test_it_fits_the_rule_that_the_verdict_names(form, tmp_path):
    relation, vectors = planted(form, size=140, noise=0.1)
    seen, new = relin.Relation("seen", relation.pairs[:100]), relation.pairs[100:]
    ranker = relin.Ranker(seen, vectors, curves=True)
    row = relin.diagnose(seen, vectors, curves=True).iloc[0]
    assert ranker.form == ranker.verdict == row["verdict"] == form
    ranker.save(tmp_path / "r")
    for each in [ranker, relin.Ranker.load(tmp_path / "r", vectors)]:
        hits = np.mean([each.nearest(head)["tail"][0] == tail for head, tail in new])
        assert hits == pytest.approx(row["hits"], abs=0.2) and hits > row["similarity_hits"] - 0.05
        assert each.verdict == form


def test_a_form_can_be_chosen_and_a_curve_has_no_operator():
    relation, vectors = planted("nonlinear")
    with pytest.raises(relin.RelinError, match="is a curve.*form='linear'"):
        _ = relin.Ranker(relation, vectors, form="nonlinear").operator
    assert relin.Ranker(relation, vectors, form="linear").operator.shape == (24, 48)
    offset = relin.Ranker(relation, vectors, form="offset")
    np.testing.assert_allclose(offset.operator[:, :24], np.eye(24), atol=1e-9)
    with pytest.raises(relin.RelinError, match="2 heads are too few"):
        relin.Ranker(THREE, "random:4", form="offset")
    with pytest.raises(relin.RelinError, match="lists no vocabulary"):
        relin.Ranker(THREE, "random:4").nearest("a")


def test_it_transfers_to_the_same_map_and_not_to_another():
    first, second, vectors = halves("linear")
    other, more = planted("linear", seed=1, size=60, dim=12)
    ranker = relin.Ranker(first, vectors | more)
    same, different = (ranker.score(r).set_index("rule") for r in (second, other))
    assert set(same["heads"]) == {40}
    assert same.loc["difference", "low"] > 0.3
    assert different.loc["difference", "low"] < 0 < different.loc["difference", "high"]

    right = [
        ranker.rank(head, [*vectors, *more])["tail"][0] == tail for head, tail in second.pairs[10:]
    ]
    assert 0.5 < same.loc["ranker", "hits"] == pytest.approx(np.mean(right))
    with pytest.raises(relin.RelinError, match="has seen"):
        ranker.score(first)


def test_it_is_saved_and_loaded_without_pickle_or_the_model(tmp_path):
    first, second, vectors = halves("linear")
    ranker, path, new = (
        relin.Ranker(first, vectors, standardise=True),
        tmp_path / "r",
        second.heads[-1],
    )
    ranker.save(path)
    with np.load(path, allow_pickle=False) as saved:
        assert all(saved[name].dtype != object for name in saved)
    alone = relin.Ranker.load(path)
    assert (alone.form, alone.relation) == (ranker.form, first)
    np.testing.assert_array_equal(alone.operator, ranker.operator)
    pd.testing.assert_frame_equal(alone.rank(vectors[new]), ranker.rank(new))
    pd.testing.assert_frame_equal(alone.rank(first.heads[0]), ranker.rank(first.heads[0]))
    with pytest.raises(relin.RelinError, match="needs its model"):
        alone.rank(new)
    pd.testing.assert_frame_equal(
        relin.Ranker.load(path, vectors).score(second), ranker.score(second)
    )
    with pytest.raises(relin.RelinError, match="gives other vectors"):
        relin.Ranker.load(path, "random:12")
    path.write_text("head,tail")
    with pytest.raises(relin.RelinError, match="Cannot read a saved Ranker"):
        relin.Ranker.load(path)


def test_it_takes_many_heads_and_never_answers_with_one():
    relation, vectors = planted("similarity", size=30)
    heads, ranker = list(relation.heads[:3]), relin.Ranker(relation, vectors)
    candidates = [*relation.words, heads[0].upper()]
    many = ranker.rank(heads, candidates)
    for head, rows in many.groupby("head"):
        alone = ranker.rank(head, candidates)
        pd.testing.assert_frame_equal(rows[["tail", "distance"]].reset_index(drop=True), alone)
        assert head not in set(alone["tail"].str.lower())
    by_vector = ranker.nearest(np.array([vectors[head] for head in heads]), 1)
    assert by_vector[["head", "tail"]].values.tolist() == [list(each) for each in enumerate(heads)]
