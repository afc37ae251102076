"""The map as an object."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from decoders import LIKES, WORDS, Plain, random_decoder

import relin
from relin import LinearMap
from relin.decoding import decoder


@pytest.fixture(scope="module")
def fitted(trained):
    return LinearMap.fit(LIKES, trained, layer=0, rank=4)


def assert_top(table, column, logits):
    chances, tokens = logits.softmax(-1).topk(len(table))
    assert table[column].tolist() == [WORDS[token] for token in tokens]
    np.testing.assert_allclose(table[f"{column}_probability"], chances, rtol=1e-2)


def test_it_predicts_and_edits_as_plain_runs_do(fitted, trained):
    plain = Plain(trained)
    weight, bias = plain.affine(fitted.examples, 0)
    np.testing.assert_allclose(fitted.weight, weight, atol=1e-4 * abs(weight).max())
    np.testing.assert_allclose(fitted.bias, bias, atol=1e-4 * abs(bias).max())
    s, z, logits = plain.run(fitted.examples, "h1", 0)
    for beta in (2.25, 1):
        predicted = replace(fitted, beta=beta).predict("h1", top=3)
        assert_top(predicted, "model", logits)
        assert_top(predicted, "map", plain.decode(beta * weight @ s.numpy() + bias))

    left, singular, right = np.linalg.svd(weight)
    change = (plain.run(fitted.examples, "h2", 0)[1] - z).numpy()
    state = s.numpy() + (right[:4].T / singular[:4]) @ left[:, :4].T @ change
    edited = fitted.edit("h1", "h2", top=3)
    assert_top(edited, "before", logits)
    assert_top(edited, "after", plain.run(fitted.examples, "h1", 0, state)[2])


def test_a_saved_map_works_as_before(fitted, tmp_path, cache, monkeypatch):
    fitted.save(path := tmp_path / "likes.map")
    with np.load(path, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} == {"f", "U"}
    loaded = LinearMap.load(path)
    assert repr(loaded) == repr(fitted)
    edited = loaded.edit("h1", "h2")
    monkeypatch.delattr(decoder, "Decoder")
    pd.testing.assert_frame_equal(LinearMap.load(path).edit("h1", "h2"), edited)
    np.testing.assert_array_equal(loaded.weight, fitted.weight)


def test_a_map_runs_only_on_its_own_decoder(fitted, trained, tmp_path):
    replace(fitted, model=str(tmp_path / "gone")).save(path := tmp_path / "likes.npz")
    with pytest.raises(relin.RelinError, match="no longer at"):
        LinearMap.load(path).predict("h1")
    moved = shutil.copytree(trained, tmp_path / "moved")
    pd.testing.assert_frame_equal(LinearMap.load(path, moved).predict("h1"), fitted.predict("h1"))
    random_decoder(moved, hidden_size=32)
    with pytest.raises(relin.RelinError, match="fitted to revision"):
        LinearMap.load(path, moved).predict("h1")


def test_another_file_is_refused(fitted, tmp_path):
    np.savez(tmp_path / "pickled.npz", weight=fitted.weight, bias=fitted.bias, about={"a": 1})
    np.save(tmp_path / "array.npy", fitted.weight)
    fitted.save(cut := tmp_path / "cut.npz")
    cut.write_bytes(cut.read_bytes()[:200])
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(relin.RelinError, match="is not a map"):
            LinearMap.load(path)
    with pytest.raises(relin.RelinError, match="Cannot read"):
        LinearMap.load(tmp_path / "absent.npz")


def test_bad_input_is_explained(fitted, trained):
    two = relin.RelationSet([LIKES, replace(LIKES, name="again")])
    for call, message in [
        (lambda: LinearMap.fit(two, trained, layer=0), "one relation, got 2"),
        (lambda: LinearMap.fit(LIKES, trained, layer="all"), "one layer"),
        (lambda: fitted.predict("h1", top=0), "top of 1 or more"),
        (lambda: replace(fitted, rank=0), "rank of 1 or more"),
    ]:
        with pytest.raises(relin.RelinError, match=message):
            call()
