"""Vectors that would mislead, and a cache that cannot be trusted or written."""

import json
import warnings

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import relin
from helpers import THREE, one_to_one, random_relation, random_vectors


def drowned(dim=40):
    """An offset that is plain in all dimensions but three, where loud noise hides it."""
    relation, rng = one_to_one(60), np.random.default_rng(1)
    vectors = random_vectors(relation, dim)
    vectors |= {tail: vectors[head] + 0.5 for head, tail in relation.pairs}
    return relation, {w: np.append(100 * rng.normal(size=3), v[3:]) for w, v in vectors.items()}


def test_dominant_dimensions_are_warned_of_and_standardising_finds_the_relation():
    relation, vectors = drowned()
    with pytest.warns(relin.RelinWarning, match="3 of 40 dimensions hold 100%.*standardise"):
        assert relin.score(relation, vectors, "cosine")["value"][0] < 0.7
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        row = relin.score(relation, vectors, "heldout", standardise=True).iloc[0]
        best = relin.Ranker(relation, vectors, standardise=True).rank("h7")["tail"][0]
        relin.score(relation, random_vectors(relation, 40))
    assert (row["value"] > 0.97, row["settings"], best) == (True, "standardise=True", "t7")


def test_a_dominant_norm_is_warned_of():
    relation = one_to_one(30)
    vectors = random_vectors(relation, 60)
    with pytest.warns(relin.RelinWarning, match=r"vector of 'h3' is \d\d times the median"):
        relin.score(relation, vectors | {"h3": 40 * vectors["h3"]}, "ocs")


def test_other_measures_are_standardised_as_by_scikit_learn():
    relation = random_relation(0, 12, 9)
    vectors = {w: v * np.arange(6) + 5 for w, v in random_vectors(relation, 6).items()}
    scaled = dict(zip(vectors, StandardScaler().fit_transform(list(vectors.values())), strict=True))
    found = relin.score(relation, vectors, ["error", "ocs"], standardise=True)["value"]
    assert list(found) == pytest.approx(list(relin.score(relation, scaled, ["error", "ocs"]).value))
    assert relin.fit(relation, vectors, standardise=True).error == pytest.approx(found[0])


def test_a_table_that_knows_none_of_the_words_gets_no_value():
    tagged = {f"{word}_NOUN": vector for word, vector in random_vectors(THREE, 4).items()}
    table = relin.score(THREE, tagged, ["error", "ocs"], controls=["noise", "shuffled"])
    assert table[["value", "shuffled"]].isna().all(axis=None)
    assert table["note"].str.contains("knows none.*'a_NOUN'").all()
    with pytest.raises(relin.RelinError, match="knows none.*'a_NOUN'"):
        relin.fit(THREE, tagged)


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry["value"]["pair_values"].pop(),
        lambda entry: entry["value"].update(value=0.5),
        lambda entry: entry.update(record=[1]),
        lambda entry: entry.clear(),
    ],
)
def test_a_damaged_score_is_computed_again(cache, damage):
    def scored():
        row = relin.sweep(THREE, "random:4", controls=(), details=True).iloc[0]
        return row["value"], row["pair_values"]

    right = scored()
    (path,) = cache.glob("scores/*.json")
    damage(entry := json.loads(path.read_text()))
    path.write_text(json.dumps(entry))
    assert scored() == right


def test_a_cache_that_cannot_be_written_costs_one_warning_and_no_result(tmp_path, monkeypatch):
    expected = relin.score(THREE, "random:4")
    (tmp_path / "file").touch()
    monkeypatch.setenv("RELIN_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(relin.RelinWarning, match="RELIN_CACHE") as caught:
        assert relin.score(THREE, "random:4").equals(expected)
    assert len(caught) == 1
