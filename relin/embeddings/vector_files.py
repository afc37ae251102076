"""Read GloVe, word2vec and fastText vector files, once: later uses map a cached array."""

import gzip
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from filelock import FileLock
from tqdm import tqdm

from relin.embeddings.base import Label
from relin.embeddings.static import Static
from relin.errors import RelinError
from relin.storage import atomic, cache_folder, download, file_digest, read_json, write_json

GLOVE_URL = (
    "https://github.com/RaRe-Technologies/gensim-data/releases/download/"
    "glove-wiki-gigaword-300/glove-wiki-gigaword-300.gz"
)
GLOVE_CHECKSUM = "md5:29e9329ac2241937d55b852e8284e89b"


class VectorTable(Mapping[str, np.ndarray]):
    """Rows of an array by word. Of two rows for one word the first counts, as in gensim."""

    def __init__(self, words: list[str], vectors: np.ndarray) -> None:
        self.vectors = vectors
        self.rows = dict(zip(reversed(words), range(len(words) - 1, -1, -1), strict=True))
        self.words = words

    def __getitem__(self, word: str) -> np.ndarray:
        return self.vectors[self.rows[word]]

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)


def load_glove() -> Static:
    """GloVe 6B 300-d, or the file that `RELIN_GLOVE` names, under that file's own name."""
    if local := os.environ.get("RELIN_GLOVE"):
        if not Path(local).expanduser().is_file():
            raise RelinError(f"RELIN_GLOVE names {local!r}, which is not a file.")
        return load_file(Path(local).expanduser())
    remedy = "Get that file, or Stanford's glove.6B.300d.txt, and set RELIN_GLOVE to its path."
    path = cache_folder("downloads") / "glove-wiki-gigaword-300.gz"
    download(GLOVE_URL, GLOVE_CHECKSUM, path, what="GloVe", remedy=remedy, bar=True)
    return load_file(path, "glove")


def load_file(path: Path, name: str | None = None) -> Static:
    checksum = file_digest(path)
    folder = cache_folder("tables-1", checksum)
    with FileLock(folder / "lock"):  # a second run waits, rather than parse the file too
        table = _cached(folder)
        if table is None:
            words, vectors = _parse(path)
            with atomic(folder / "vectors.npy") as scratch, scratch.open("wb") as file:
                np.save(file, vectors)
            write_json(folder / "words.json", words)
            table = VectorTable(words, vectors)
    return Static(table, Label(name or path.name, checksum))


def _cached(folder: Path) -> VectorTable | None:
    words = read_json(folder / "words.json")
    with suppress(OSError, ValueError, EOFError):
        return VectorTable(words, np.load(folder / "vectors.npy", mmap_mode="r")) if words else None
    return None


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _parse(path: Path) -> tuple[list[str], np.ndarray]:
    binary = ".bin" in path.suffixes[-2:]
    try:
        with _open(path) as file:
            first = file.readline(10**6).decode("utf-8-sig", errors="replace").split()
        counted = len(first) == 2 and all(field.isdigit() for field in first)
        if binary and not counted:
            raise ValueError("expected word2vec's binary format; from fastText use the .vec file")
        if binary:
            return _binary(path)
        return _by_line(path, (int(first[0]), int(first[1])) if counted else None)
    except RelinError:
        raise
    except (ValueError, EOFError, OSError) as error:
        raise RelinError(f"Cannot read vectors from {path}: {error}.") from None


def _binary(path: Path) -> tuple[list[str], np.ndarray]:
    from gensim.models import KeyedVectors

    table = KeyedVectors.load_word2vec_format(str(path), binary=True)
    words = [word for word in table.index_to_key if word is not None]
    return words, table.vectors[: len(words)]


def _by_line(path: Path, shape: tuple[int, int] | None) -> tuple[list[str], np.ndarray]:
    """Read `word 0.1 0.2 ...`. The numbers are counted from the right: a word may hold spaces.

    gensim's text reader refuses such words, and is several times slower.
    """
    words, rows, dim = [], [], shape[1] if shape else 0
    with _open(path) as file:
        for number, raw in enumerate(tqdm(file, path.name, unit=" words", delay=2), 1):
            if not raw.strip() or (shape and number == 1):
                continue
            fields = raw.rsplit(None, dim or -1)
            dim = dim or len(fields) - 1
            try:
                word, row = fields[0].decode("utf-8-sig"), np.array(fields[1:], dtype=np.float32)
                if not dim or len(row) != dim or _ends_in_decimal(word):
                    raise ValueError
            except ValueError:
                raise RelinError(
                    f"{path}, line {number}: expected a word and {dim or 'some'} numbers in UTF-8 "
                    f"text, got {raw[:60]!r}. A binary word2vec file must be named *.bin."
                ) from None
            words.append(word)
            rows.append(row)
    if not words or (shape and len(words) != shape[0]):
        expected = f"; its first line promises {shape[0]:,}" if shape else ""
        raise RelinError(f"{path} holds {len(words):,} vectors{expected}.")
    return words, np.array(rows)


def _ends_in_decimal(word: str) -> bool:
    """Whether what looks like a token with a space is really a row with too many numbers."""
    _, space, last = word.rpartition(" ")
    return bool(space) and "." in last and last.lstrip("-").replace(".", "", 1).isdigit()
