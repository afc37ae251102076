import gzip
import hashlib
import unicodedata

import numpy as np
import pandas as pd
import pytest
from gensim.models import KeyedVectors

import relin
from helpers import OFFLINE, THREE, serving
from relin.embeddings import vector_files

WORDS = ["paris", "new_york", "café", "007", "null"]
VECTORS = np.random.default_rng(0).standard_normal((5, 4)).astype(np.float32)


@pytest.fixture
def keyed():
    table = KeyedVectors(4)
    table.add_vectors(WORDS, VECTORS)
    return table


def test_lookup_falls_back_to_lower_case_and_underscores(keyed):
    for table in [keyed, dict(zip(WORDS, VECTORS, strict=True))]:
        np.testing.assert_array_equal(
            relin.load_embedder(table).embed(["Paris", "New York"]), VECTORS[:2]
        )
    assert relin.load_embedder({"us": [1], "US": [2]}).embed(["US"]).tolist() == [[2]]


def test_a_cased_table_finds_capitals_only_when_it_lacks_the_word():
    table = {"PARIS": [1], "Paris": [2], "USA": [3], "UsA": [4], "New_York": [5], "iPhone": [6]}
    table |= {"Turkey": [7], "turkey": [8], "Rio_de_Janeiro": [9], "Masse": [10], 404: [11]}
    embedder = relin.load_embedder(table)
    texts = ["paris", "usa", "new york", "iphone", "turkey", "TURKEY", "rio de janeiro"]
    assert embedder.embed(texts).ravel().tolist() == [2, 3, 5, 6, 8, 8, 9]
    assert all(map(embedder.knows, texts))
    assert not embedder.knows("maße")


@pytest.mark.parametrize("stored", ["NFC", "NFD"])
@pytest.mark.parametrize("asked", ["NFC", "NFD"])
def test_unicode_forms_are_one_word(stored, asked):
    keys = [unicodedata.normalize(stored, key) for key in ["café", "서울", "São_Tomé", "éCole"]]
    embedder = relin.load_embedder({key: [row] for row, key in enumerate(keys)})
    texts = [unicodedata.normalize(asked, text) for text in ["Café", "서울", "são tomé", "école"]]
    assert embedder.embed(texts).ravel().tolist() == [0, 1, 2, 3]
    assert all(map(embedder.knows, texts))


@pytest.mark.parametrize("table", [{"other": [1]}, {"cafe\u0301": [1], "caf\u00e9": [2]}])
def test_unicode_forms_never_get_two_vectors(table):
    one, other = relin.load_embedder(table).embed(["cafe\u0301", "caf\u00e9"])
    assert one == other


def test_examples_are_the_first_keys(keyed):
    assert relin.load_embedder(keyed).examples() == WORDS
    assert relin.load_embedder({n: [n] for n in range(99)}).examples() == list("01234")


def test_an_unknown_word_is_as_long_as_the_others_in_a_float16_table():
    table = {word: np.full(400, 100, dtype=np.float16) for word in "ab"}
    lengths = np.linalg.norm(relin.load_embedder(table).embed(["a", "gnu"]), axis=1)
    assert lengths == pytest.approx([2000, 2000], rel=0.15)


def test_each_unknown_word_has_its_own_fixed_vector(keyed):
    one, other = relin.load_embedder(keyed).embed(["gnu", "yak"])
    assert not np.allclose(one, other)
    np.testing.assert_array_equal(relin.load_embedder(keyed).embed(["yak"])[0], other)


def test_unknown_words_and_shared_vectors_are_warned_of():
    with pytest.warns(relin.RelinWarning, match="25% of three"):
        assert relin.fit(THREE, {"a": [1, 0], "b": [0, 1], "x": [1, 1]}).unknown == 0.25
    with pytest.warns(relin.RelinWarning, match="same vector to 'a' and 'b'"):
        relin.fit(THREE, {"a": [1, 0], "b": [1, 0], "x": [1, 1], "y": [1, 2]})


def test_noise_is_standard_normal_and_fixed_by_word_and_seed():
    noise = relin.load_embedder("random:5000")
    a, b = noise.embed(["a", "b"])
    assert [a.mean(), a.std(), np.corrcoef(a, b)[0, 1]] == pytest.approx([0, 1, 0], abs=0.05)
    np.testing.assert_array_equal(noise.embed(["b"])[0], b)
    assert not np.allclose(relin.load_embedder("random:5000", seed=1).embed(["b"])[0], b)


@pytest.mark.parametrize("name", ["random", "random:0", "random:x", "missing.vec"])
def test_bad_names(name):
    with pytest.raises(relin.RelinError, match=name):
        relin.load_embedder(name)


def test_a_transformers_option_is_not_silently_ignored():
    with pytest.raises(relin.RelinError, match="cannot be set on 'random:4'"):
        relin.load_embedder("random:4", layer=3)


def test_glove_downloads_once(tmp_path, cache, monkeypatch):
    (tmp_path / "g.gz").write_bytes(content := gzip.compress(b"1 2\ncat 1 2\n"))
    monkeypatch.setattr(vector_files, "GLOVE_CHECKSUM", f"md5:{hashlib.md5(content).hexdigest()}")
    with serving(tmp_path) as url:
        monkeypatch.setattr(vector_files, "GLOVE_URL", url + "g.gz")
        assert relin.load_embedder("glove").label.model == "glove"
    assert relin.load_embedder("glove").embed(["cat"]).tolist() == [[1, 2]]


def test_unreachable_glove_says_how_to_supply_it(cache, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(relin.Unavailable, match="RELIN_GLOVE"):
        relin.load_embedder("glove")


@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
def test_local_glove_meets_the_reference_under_its_own_name(bats, reference, glove100, monkeypatch):
    monkeypatch.setenv("RELIN_GLOVE", str(glove100))
    found = relin.score(bats, "glove", controls=()).set_index("relation")
    expected = pd.read_csv(reference / "bats_reference.csv", index_col=0)["glove100_error"].dropna()
    np.testing.assert_allclose(found["value"][expected.index], expected, atol=1e-4)
    assert set(found["model"]) == {glove100.name}
    assert found["unknown"]["I01"] == 0 < found["unknown"]["L03"]
