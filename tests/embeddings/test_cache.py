"""The vector cache never gives a wrong vector, and is never needed for a right one."""

import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tiny_models import states

import relin
from relin.embeddings import load_layers, shards
from relin.embeddings.network import Network
from relin.embeddings.shards import VectorCache
from relin.errors import RelinWarning

WORDS = ["cat", "dog", "eel"]


def found(cache, texts, layer=0):
    vectors, is_found = VectorCache(cache).read(texts, layer)
    return {
        text: row.tolist() for text, row, own in zip(texts, vectors, is_found, strict=True) if own
    }


def test_a_shard_of_the_wrong_shape_is_computed_again(tiny, cache):
    right = relin.load_embedder(tiny).embed(WORDS)
    (index,), (array,) = (list(cache.glob(f"vectors/*/*/*.{end}")) for end in ("json", "npy"))
    held = np.load(array)
    np.testing.assert_array_equal(np.sort(held["vector"], axis=0), np.sort(right, axis=0))
    texts, changed = json.loads(index.read_text()), held.copy()
    changed["vector"][1, 3] += 1
    for listed, rows in [
        *((wrong, held) for wrong in [texts[1:], texts[::-1], 7, [["cat"]]]),
        *((texts, wrong) for wrong in [held[1:], held[::-1], held["vector"], changed]),
        (texts, np.zeros_like(held)),
    ]:
        shutil.rmtree(index.parent), index.parent.mkdir()
        index.write_text(json.dumps(listed)), np.save(array, rows)
        np.testing.assert_allclose(relin.load_embedder(tiny).embed(WORDS), right, atol=1e-6)


def test_a_row_is_not_served_for_another_layer_or_reading(cache):
    VectorCache(cache / "one").write(["a"], {0: np.ones((1, 2))})
    (shard,) = cache.rglob("*.npy")
    shutil.copytree(cache / "one", cache / "other")
    assert found(cache / "one", ["a"]) == {"a": [1, 1]} and not found(cache / "other", ["a"])
    shard.rename(shard.with_name(shard.name.replace(".0.", ".1.")))
    assert not found(cache / "one", ["a"], 1)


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
        return found(cache, [f"w{n}", "shared"])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write, range(32))) == [
            {f"w{n}": [n], "shared": [-1]} for n in range(32)
        ]
    written, cut = list(cache.iterdir()), next(cache.glob("*.npy"))
    cut.write_bytes(cut.read_bytes()[:-12])

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(VectorCache, "_checksums", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(99)
    monkeypatch.undo()
    assert sorted(cache.iterdir()) == sorted(written)
    assert len(found(cache, [f"w{n}" for n in range(100)])) == 31
