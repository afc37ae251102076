"""Keep a parsed vector file, so that later runs map an array and parse nothing."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from filelock import FileLock

from relin.embeddings.vector_table import Subwords, VectorTable
from relin.storage import atomic, cache_folder, caching, read_json, write_json

#: Raise this whenever a file would be parsed to other words or vectors.
VERSION = 2


def cached_table(key: str, parse: Callable[[], VectorTable]) -> VectorTable:
    """The table that is kept under `key`. If none is, or it is damaged, parse and keep it."""
    folder = cache_folder(f"tables-{VERSION}", key)
    if table := _read(folder):
        return table
    with ExitStack() as held:
        with caching():  # a second run waits, rather than parse the file too
            held.enter_context(FileLock(folder / "lock"))
        if table := _read(folder):
            return table
        table = parse()
        with caching():
            _write(folder, table)
    return table


def _write(folder: Path, table: VectorTable) -> None:
    arrays, lengths = {"vectors": table.vectors}, None
    if table.subwords:
        arrays["subwords"] = table.subwords.vectors
        lengths = [table.subwords.shortest, table.subwords.longest]
    for name, array in arrays.items():
        with atomic(folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
            np.save(file, array)
    write_json(folder / "words.json", table.words)
    shapes = {name: array.shape for name, array in arrays.items()}
    write_json(folder / "table.json", {"shapes": shapes, "lengths": lengths, "note": table.note})


def _read(folder: Path) -> VectorTable | None:
    about, words = read_json(folder / "table.json"), read_json(folder / "words.json")
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return None
    try:
        vectors = _mapped(folder / "vectors.npy", about["shapes"]["vectors"])
        subwords = None
        if about["lengths"]:
            parts = _mapped(folder / "subwords.npy", about["shapes"]["subwords"])
            subwords = Subwords(parts, *about["lengths"])
        table = VectorTable(words, vectors, subwords, about["note"])
    except (OSError, ValueError, EOFError, KeyError, TypeError):
        return None
    return table if len(words) == len(vectors) else None


def _mapped(path: Path, shape: list[int]) -> np.ndarray:
    array = np.lib.format.open_memmap(path, mode="r")
    if list(array.shape) != shape or array.dtype != np.float32:
        raise ValueError(f"{path} is not the array that was written")
    return array
