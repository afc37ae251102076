"""The vector cache never gives a wrong vector, and is never needed for a right one."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tiny_models import states

import relin
from helpers import tiny_model
from relin.embeddings import load_layers, shards
from relin.embeddings.network import Network
from relin.embeddings.shards import VectorCache
from relin.errors import RelinWarning
from relin.storage import digest

WORDS = ["cat", "dog", "eel"]


def encoded(value):
    return np.frombuffer(json.dumps(value).encode(), dtype=np.uint8)


def test_the_last_releases_vectors_are_not_served(tmp_path, cache):
    """It read a decoder without a start token, and kept the vectors in this form."""
    embedder = relin.load_embedder(folder := tiny_model(tmp_path / "gpt2", "gpt2"))
    reading = {"pooling": "mean", "leading_space": False}
    reading |= {"special_tokens": "input", "template": "{}"}
    old = cache / "vectors-1" / digest([embedder.label.revision, False, reading, -1])[:32]
    old.mkdir(parents=True)
    wrong = states(folder, "cat")[-1].mean(0, keepdims=True)
    np.savez(old / "0.npz", texts=encoded(["cat"]), vectors=wrong)
    expected = states(folder, "<s>cat")[-1][1:].mean(0)
    np.testing.assert_allclose(embedder.embed(["cat"])[0], expected, atol=1e-5)


def test_a_shard_of_the_wrong_shape_is_computed_again(tiny, cache):
    embedder = relin.load_embedder(tiny)
    right = embedder.embed(WORDS)
    for change in [
        {"texts": WORDS[1:]},
        {"texts": WORDS[::-1]},
        {"texts": 7},
        {"texts": [["cat"]]},
        {"widths": {"-1": 15}},
        {"widths": {"-1": 17}},
        {"widths": {"-1": -16}},
        {"widths": {"-1": 10**12}},
        {"widths": {"-1": "16"}},
        {"widths": {"0": 16}},
        {"widths": [16]},
    ]:
        (shard,) = cache.rglob("*.vectors")
        header, _, rows = shard.read_bytes().partition(b"\n")
        shard.write_bytes(json.dumps(json.loads(header) | change).encode() + b"\n" + rows)
        np.testing.assert_allclose(relin.load_embedder(tiny).embed(WORDS), right, atol=1e-6)
        for each in list(cache.rglob("*.vectors")):
            each.unlink()
        embedder.embed(WORDS)


def test_a_row_is_not_served_for_another_layer_or_reading(cache):
    VectorCache(cache / "one").write(["a"], {0: np.ones((1, 2))})
    (shard,) = cache.rglob("*.vectors")
    shutil.copytree(cache / "one", cache / "other")
    assert VectorCache(cache / "one").read(["a"], 0)["a"].tolist() == [1, 1]
    assert not VectorCache(cache / "other").read(["a"], 0)
    shard.write_bytes(shard.read_bytes().replace(b'"0"', b'"1"'))
    assert not VectorCache(cache / "one").read(["a"], 1)


@pytest.mark.parametrize("memo", ["2", '"3"', "[3]", '[2, false, ""]', "{"])
def test_a_wrong_memo_of_the_depth_is_computed_again(tiny, cache, memo):
    load_layers(tiny, ["all"])
    (file,) = cache.glob("traits/*/*.json")
    file.write_text(memo)
    assert len(load_layers(tiny, ["all"])) == 3


@pytest.mark.parametrize("fault", ["full", "no folder"])
def test_with_no_cache_every_layer_still_comes_from_one_pass(tiny, cache, monkeypatch, fault):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def first_layer():
        first, *others = load_layers(tiny, ["all"])
        first.embed(WORDS)
        return [first, *others]

    if fault == "full":
        monkeypatch.setattr(shards, "atomic", full)
    else:
        cache.write_text("a file, where the folder should be")
    with pytest.warns(RelinWarning, match="RELIN_CACHE"):
        layers = first_layer()
    monkeypatch.setattr(Network, "run", None)
    for embedder, expected in zip(layers, states(tiny, "dog"), strict=True):
        np.testing.assert_allclose(embedder.embed(["dog"])[0], expected[1:-1].mean(0), atol=1e-5)


def test_the_cache_survives_damage_interruption_and_many_writers(cache, monkeypatch):
    def write(n):
        VectorCache(cache).write([f"w{n}", "shared"], {0: np.array([[n], [-1.0]])})
        return VectorCache(cache).read([f"w{n}", "shared"], 0)

    with ThreadPoolExecutor(8) as pool:
        assert [(f[f"w{n}"], f["shared"]) for n, f in enumerate(pool.map(write, range(32)))] == [
            (n, -1) for n in range(32)
        ]
    written = list(cache.iterdir())
    written[0].write_bytes(written[0].read_bytes()[:-12])

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(VectorCache, "_checksums", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(99)
    monkeypatch.undo()
    assert sorted(cache.iterdir()) == sorted(written)
    assert len(VectorCache(cache).read([f"w{n}" for n in range(100)], 0)) == 31
