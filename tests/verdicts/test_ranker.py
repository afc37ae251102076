import numpy as np
import pandas as pd
import pytest

import relin
from planted import planted


def halves(form, **options):
    relation, vectors = planted(form, size=120, dim=12, **options)
    return (
        relin.Relation("a", relation.pairs[:80]),
        relin.Relation("b", relation.pairs[70:]),
        vectors,
    )


@pytest.mark.parametrize("form", ["offset", "linear"])
def test_it_says_which_form_won(form):
    first, _, vectors = halves(form, noise=0.05)
    assert relin.Ranker(first, vectors).form == form


def test_it_transfers_to_the_same_map_and_not_to_another():
    first, second, vectors = halves("linear")
    other, more = planted("linear", seed=1, size=60, dim=12)
    ranker = relin.Ranker(first, vectors | more)
    same, different = (ranker.score(r).set_index("measure") for r in (second, other))
    assert set(same["heads"]) == {40}
    assert same.loc["ranker", "value"] > 0.97
    assert same.loc["difference", "low"] > 0.3
    assert different.loc["difference", "low"] < 0 < different.loc["difference", "high"]

    pairs = second.pairs[10:]
    far = {head: ranker.rank(head, second.tails).set_index("tail")["distance"] for head, _ in pairs}
    wins = [far[h][t] < far[rival][t] for h, t in pairs for rival, _ in pairs if rival != h]
    assert same.loc["ranker", "value"] == pytest.approx(np.mean(wins))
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
