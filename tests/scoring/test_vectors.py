"""Vectors that would mislead, and a cache that cannot be trusted or written."""

import os
import pickle
import warnings
from unittest import mock

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import relin
from helpers import THREE, one_to_one, random_relation, random_vectors
from relin import storage
from relin.parallel import Workers, in_parallel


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


@pytest.mark.parametrize("damage", ["swapped", "cut", "empty", "unsealed"])
def test_a_damaged_score_is_computed_again_in_silence(cache, damage, capfd, recwarn):
    def scored():
        return list(relin.sweep(THREE, "random:4", ["error", "ocs"], controls=())["value"])

    right = scored()
    path, other = cache.glob("scores/*/output.pkl")
    wrong = {"swapped": other.read_bytes(), "cut": path.read_bytes()[:-9], "empty": b""}
    path.write_bytes(wrong.get(damage, pickle.dumps((b"", pickle.dumps({"value": 0.5})))))
    assert scored() == right
    assert capfd.readouterr() == ("", "") and not recwarn


def test_a_full_disk_costs_one_warning_and_no_result(cache, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("joblib.numpy_pickle.dump", full)
    with pytest.warns(Warning) as caught:
        assert relin.score(THREE, "random:4")["noise"].notna().all()
    (warning,) = caught
    assert warning.category is relin.RelinWarning and "No space left" in str(warning.message)
    assert not list(cache.rglob("output.pkl*"))


def test_several_processes_may_write_the_same_entries(cache):
    def write_and_read(folder):
        with mock.patch.dict(os.environ, RELIN_CACHE=folder):
            for n in range(100):
                storage.remember("scores", n % 5, np.full(1000, n % 5))
                assert (storage.recall("scores", n % 5) == n % 5).all()

    list(in_parallel(write_and_read, [(str(cache),)] * 2, Workers(jobs=2)))
    assert storage.recall("scores", 4).sum() == 4000


def test_a_cache_that_cannot_be_written_costs_one_warning_and_no_result(tmp_path, monkeypatch):
    expected = relin.score(THREE, "random:4")
    (tmp_path / "file").touch()
    monkeypatch.setenv("RELIN_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(relin.RelinWarning, match="RELIN_CACHE") as caught:
        assert relin.score(THREE, "random:4").equals(expected)
    assert len(caught) == 1
