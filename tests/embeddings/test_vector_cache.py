import errno
import hashlib
import sys

import numpy as np
import pytest
from tqdm import tqdm

import relin
from relin import progress
from relin.embeddings import vector_files

VECTORS = [[1, 2], [3, 4], [5, 6]]


@pytest.fixture
def path(tmp_path, cache):
    (tmp_path / "v.bin.txt").write_text("3 2\na 1 2\nb 3 4\nc 5 6\n")
    return tmp_path / "v.bin.txt"


def vectors_of(path):
    return relin.load_embedder(path).embed(["a", "b", "c"]).tolist()


def test_a_changed_file_is_read_again_and_an_unchanged_one_is_not(path, monkeypatch):
    assert vectors_of(path) == VECTORS
    path.write_text(path.read_text().replace("a 1", "a 9"))
    assert vectors_of(path)[0] == [9, 2]
    monkeypatch.setattr("relin.embeddings.vector_files.parse", None)
    assert vectors_of(path)[0] == [9, 2]


def test_what_release_0_1_cached_is_not_served(path, cache):
    folder = cache / "tables-1" / hashlib.sha256(path.read_bytes()).hexdigest()
    folder.mkdir(parents=True)
    np.save(folder / "vectors.npy", np.zeros((3, 2), dtype=np.float32))
    (folder / "words.json").write_text('["a", "b", "c"]')
    assert vectors_of(path) == VECTORS


def swap_two_words(cache):
    (entry,) = cache.glob("tables/*/*/output.pkl")
    a, b, written = b"\x8c\x01a", b"\x8c\x01b", entry.read_bytes()  # as pickle writes them
    assert written.count(a) == written.count(b) == 1
    entry.write_bytes(b.join(part.replace(b, a) for part in written.split(a)))


@pytest.mark.parametrize(
    "damaged",
    [
        "words",
        np.ones((2, 2), dtype=np.float32),
        np.ones((3, 1), dtype=np.float32),
        np.ones(3, dtype=np.float32),
        np.ones((3, 2), dtype=np.int32),
        "no array",
    ],
)
def test_a_damaged_entry_is_parsed_again_and_mended(path, cache, monkeypatch, damaged):
    vectors_of(path)
    (array,) = cache.rglob("vectors.npy")
    if isinstance(damaged, np.ndarray):
        np.save(array, damaged)
    elif damaged == "words":
        swap_two_words(cache)
    else:
        array.write_text(damaged)
    assert vectors_of(path) == VECTORS
    monkeypatch.setattr("relin.embeddings.vector_files.parse", None)
    assert vectors_of(path) == VECTORS


@pytest.mark.parametrize("failing", ["folder", "lock", "array"])
def test_a_cache_that_cannot_be_written_costs_one_warning(path, cache, monkeypatch, failing):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    if failing == "folder":
        cache.write_text("a file, so that not even root can make a folder here")
    elif failing == "lock":
        monkeypatch.setattr(vector_files.FileLock, "acquire", full)
    else:
        monkeypatch.setattr(np, "save", full)
    with pytest.warns(relin.RelinWarning, match="RELIN_CACHE") as caught:
        assert vectors_of(path) == vectors_of(path) == VECTORS
    assert len(caught) == 1


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_sees_a_progress_bar(path, monkeypatch, capsys, terminal):
    monkeypatch.setattr(progress, "tqdm", lambda *a, **options: tqdm(*a, **options | {"delay": 0}))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    vectors_of(path)
    assert (path.name in capsys.readouterr().err) == terminal
