"""With one bit flipped in a cached or saved file, the answer is the same, or a clear error."""

import hashlib

import numpy as np
import pytest
from decoders import EXAMPLES, PROMPT, random_decoder

import relin
from planted import planted
from relin import storage
from relin.decoding.maps import Frame, LanguageModel


def flips(path):
    """Damage the file at each of 200 seeded places in turn. Half are in its headers and index."""
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    marks = [n for n in range(len(whole)) if whole.startswith((b"PK", b"\x93NUMPY"), n)] or [0]
    near_marks = (rng.choice(marks, 100) + rng.integers(128, size=100)) % len(whole)
    for place in [*near_marks, *rng.integers(len(whole), size=100)]:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        yield


def assert_same_or_refused(path, read):
    expected, refused = read(), 0
    for _ in flips(path):
        try:
            np.testing.assert_equal(read(), expected)
        except relin.RelinError as error:
            refused += path.name in str(error)
    assert refused > 100


@pytest.mark.parametrize("file", ["*/*/vectors.npy", "*/*/output.pkl"])
def test_a_parsed_table(tmp_path, cache, file):
    words, vectors = list("abcdefgh"), np.arange(800, dtype="f4").reshape(8, -1)
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True)]
    (tmp_path / "v.txt").write_text("\n".join(lines))
    relin.load_embedder(tmp_path / "v.txt")
    for _ in flips(*(cache / "tables").glob(file)):
        np.testing.assert_array_equal(relin.load_embedder(tmp_path / "v.txt").embed(words), vectors)


@pytest.mark.parametrize("suffix", [".npy", ".json"])
def test_a_transformers_shard(tiny, cache, suffix):
    words = [f"w{n:03}" for n in range(100)]
    embedder = relin.load_embedder(tiny)
    expected = embedder.embed(words)
    shard = set(cache.glob("vectors/*/*/*"))
    for _ in flips(*(path for path in shard if path.suffix == suffix)):
        embedder.weights._caches.clear()  # so that the shard's index is read again
        np.testing.assert_allclose(embedder.with_template("{}").embed(words), expected, atol=2e-6)
        for other in set(cache.glob("vectors/*/*/*")) - shard:
            other.unlink()


def test_a_cached_map(tmp_path, cache, monkeypatch):
    random_decoder(tmp_path, hidden_size=48)
    model, frame = LanguageModel.named(tmp_path), Frame(PROMPT, EXAMPLES)
    expected = model.affines(frame, [1])
    monkeypatch.setattr(model, "_estimate", lambda *_: [expected[1]])  # to save the time
    largest = max(cache.glob("decoding/*/*/output.pkl"), key=lambda path: path.stat().st_size)
    for _ in flips(largest):
        np.testing.assert_equal(model.affines(frame, [1]), expected)


def test_a_cached_value(cache):
    storage.remember("scores", "key", value := {"value": 0.4375, "note": "some words"})
    for _ in flips(*cache.glob("scores/*/output.pkl")):
        assert storage.recall("scores", "key") in (value, None)


def test_a_download_is_fetched_again(tmp_path, monkeypatch):
    path, whole, fetched = tmp_path / "file", b"whole" * 100, []
    path.write_bytes(whole)
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: fetched.append(path.write_bytes(whole)))

    def read():
        checksum = hashlib.sha256(whole).hexdigest()
        return storage.download("", checksum, path, what="It", remedy="", bar=False).read_bytes()

    assert read() == whole and not fetched
    assert all(read() == whole for _ in flips(path))


def test_a_saved_ranker(tmp_path):
    relation, vectors = planted("linear", size=40)
    relin.Ranker(relation, vectors).save(path := tmp_path / "ranker.npz")

    def read():
        ranker = relin.Ranker.load(path)
        table = ranker.rank(relation.heads[0])
        return ranker.verdict, ranker.options, table.to_dict("list"), ranker.operator

    assert_same_or_refused(path, read)


def test_a_saved_map(tmp_path):
    weight, path = np.arange(48 * 48, dtype="f4").reshape(48, 48), tmp_path / "map.npz"
    about = {"model": "m", "revision": "r", "dtype": "float32", "prompt": PROMPT, "layer": 1}
    relin.LinearMap(weight=weight, bias=weight[0], examples=EXAMPLES, beta=2, rank=9, **about).save(
        path
    )
    assert_same_or_refused(path, lambda: vars(relin.LinearMap.load(path)))
