"""The vector cache never gives a wrong vector, and is never needed for a right one."""

import errno
import gc
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tiny_models import states

import relin
from helpers import tiny_model
from relin.embeddings import load_layers
from relin.embeddings.network import Network
from relin.embeddings.transformer import VectorCache
from relin.errors import RelinWarning
from relin.storage import digest

WORDS = ["cat", "dog", "eel"]


def encoded(value):
    return np.frombuffer(json.dumps(value).encode(), dtype=np.uint8)


def test_the_last_releases_vectors_are_not_served(tmp_path, cache):
    """It read a decoder without a start token, and kept the vectors in this form."""
    embedder = relin.load_embedder(folder := tiny_model(tmp_path / "gpt2", "gpt2"))
    extraction = {"pooling": "mean", "leading_space": False}
    extraction |= {"special_tokens": "input", "template": "{}"}
    old = cache / "vectors-1" / digest([embedder.label.revision, False, extraction, -1])[:32]
    old.mkdir(parents=True)
    wrong = states(folder, "cat")[-1].mean(0, keepdims=True)
    np.savez(old / "0.npz", texts=encoded(["cat"]), vectors=wrong)
    expected = states(folder, "<s>cat")[-1][1:].mean(0)
    np.testing.assert_allclose(embedder.embed(["cat"])[0], expected, atol=1e-5)


def test_a_shard_of_the_wrong_shape_is_computed_again(tiny, cache):
    embedder = relin.load_embedder(tiny)
    right = embedder.embed(WORDS)
    for change in [
        {"texts": encoded(WORDS[1:])},
        {"texts": encoded(WORDS[::-1])},
        {"texts": encoded(7)},
        {"texts": encoded([["cat"]])},
        {"vectors": right[:, 1:]},
        {"vectors": right[1:]},
        {"vectors": right.ravel()},
        {"vectors": right.astype(int)},
        {"vectors": right.astype(str)},
    ]:
        (shard,) = cache.rglob("*.npz")
        np.savez(shard, **(dict(np.load(shard)) | change))
        np.testing.assert_array_equal(embedder.embed(WORDS), right, strict=True)
        shard.unlink()


@pytest.mark.parametrize("memo", ["2", '"3"', "[3]", '[2, false, ""]', "{"])
def test_a_wrong_memo_of_the_depth_is_computed_again(tiny, cache, memo):
    load_layers(tiny, ["all"])
    (file,) = cache.glob("traits/*.json")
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
        monkeypatch.setattr(np, "savez", full)
    else:
        cache.write_text("a file, where the folder should be")
    with pytest.warns(RelinWarning, match="RELIN_CACHE"):
        layers = first_layer()
    monkeypatch.setattr(Network, "run", None)
    for embedder, expected in zip(layers, states(tiny, "dog"), strict=True):
        np.testing.assert_allclose(embedder.embed(["dog"])[0], expected[1:-1].mean(0), atol=1e-5)


@pytest.fixture
def restless_threads():
    """Threads take turns at every garbage collection, which is rare if left to chance."""

    def give_way(*_):
        time.sleep(0)

    thresholds = gc.get_threshold()
    gc.set_threshold(5, 10**6)
    gc.callbacks.append(give_way)
    yield
    gc.callbacks.remove(give_way)
    gc.set_threshold(*thresholds)


def test_threads_find_every_sound_shard(cache, restless_threads):
    words = [f"w{n}" for n in range(16)]
    for word in words:
        VectorCache("key").write([word], np.ones((1, 2)))
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda _: len(VectorCache("key").read(words)), range(16))
        assert list(found) == [16] * 16


def test_the_cache_survives_damage_interruption_and_many_writers(cache, monkeypatch):
    def write(n):
        VectorCache("key").write([f"w{n}", "shared"], np.array([[n], [-1.0]]))
        return VectorCache("key").read([f"w{n}", "shared"])

    with ThreadPoolExecutor(8) as pool:
        assert [(f[f"w{n}"], f["shared"]) for n, f in enumerate(pool.map(write, range(32)))] == [
            (n, -1) for n in range(32)
        ]
    shards = list(cache.rglob("*.npz"))
    assert all(np.load(shard, allow_pickle=False)["texts"].size for shard in shards)
    shards[0].write_bytes(shards[0].read_bytes()[:50])

    def interrupted(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(99)
    assert sorted(path for path in cache.rglob("*") if path.is_file()) == sorted(shards)
    assert len(VectorCache("key").read([f"w{n}" for n in range(100)])) == 31
