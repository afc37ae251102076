import gzip
import hashlib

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


@pytest.mark.parametrize("zipped", ["", ".gz"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("v.txt", {"write_header": False}), ("v.txt", {}), ("v.vec", {}), ("v.bin", {"binary": True})],
)
def test_every_format_gives_gensims_vectors(keyed, tmp_path, cache, name, options, zipped):
    keyed.save_word2vec_format(path := str(tmp_path / f"{name}{zipped}"), **options)
    for _ in ["parsed", "cached"]:
        embedder = relin.load_embedder(path)
        np.testing.assert_array_equal(embedder.embed(WORDS), VECTORS)
    assert embedder.label.model == name + zipped


@pytest.mark.parametrize("header", ["", "4 2\n"])
def test_tokens_with_spaces(tmp_path, header):
    text = "the 1 2\r\n. . . 3 4\n\nat name@domain.com 5 6 \n.\u00a0. 7 8\n"
    (tmp_path / "840B.txt").write_text(header + text, encoding="utf-8")
    found = relin.load_embedder(tmp_path / "840B.txt").embed(
        [". . .", "at name@domain.com", ".\u00a0."]
    )
    assert found.tolist() == [[3, 4], [5, 6], [7, 8]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 3\n", "line 2"),
        ("2 2\na 1 2\nb 3\n", "line 3"),
        ("a 0.1 0.2\nb 0.3 0.4 0.5\n", "line 2"),
        ("3 2\na 1 2\n", "promises 3"),
        ("head,tail\n", "line 1"),
        ("", "holds 0 vectors"),
    ],
)
def test_a_broken_vector_file_is_refused(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(relin.RelinError, match=message):
        relin.load_embedder(tmp_path / "v.txt")


def test_a_changed_file_is_read_again_and_an_unchanged_one_is_not(tmp_path, cache, monkeypatch):
    for value in (1, 2):
        (tmp_path / "v.txt").write_text(f"a {value} 0\n")
        assert relin.load_embedder(tmp_path / "v.txt").embed(["a"])[0, 0] == value
    monkeypatch.setattr(vector_files, "_parse", None)
    assert relin.load_embedder(tmp_path / "v.txt").embed(["a"])[0, 0] == 2


def test_lookup_falls_back_to_lower_case_and_underscores(keyed):
    for table in [keyed, dict(zip(WORDS, VECTORS, strict=True))]:
        np.testing.assert_array_equal(
            relin.load_embedder(table).embed(["Paris", "New York"]), VECTORS[:2]
        )
    assert relin.load_embedder({"us": [1], "US": [2]}).embed(["US"]).tolist() == [[2]]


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
