"""A disk cache of vectors by text.

A folder holds shards: `.npz` files, without pickles, that are written whole and never changed.
So neither an interrupted run nor two runs at once can corrupt it, and it needs no lock.
"""

import json
import uuid
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from relin.storage import atomic, cache_folder, digest

#: Raise this when a change to relin changes the vectors that it computes.
VERSION = 1


class VectorCache:
    def __init__(self, key: object) -> None:
        """`key` is a JSON value that holds everything but the text that decides a vector."""
        self.folder = cache_folder(f"vectors-{VERSION}", digest(key)[:32])
        self._texts: dict[Path, list[str]] = {}

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The vectors of those texts that are cached."""
        wanted = set(texts)
        found: dict[str, np.ndarray] = {}
        for path in sorted(self.folder.glob("*.npz")):
            if path in self._texts and wanted.isdisjoint(self._texts[path]):
                continue
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as shard:
                    self._texts[path] = held = json.loads(shard["texts"].tobytes())
                    rows = [row for row, text in enumerate(held) if text in wanted]
                    vectors = shard["vectors"][rows] if rows else []
            except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
                continue  # damaged from outside: its texts are computed again
            found.update(zip([held[row] for row in rows], vectors, strict=True))
            wanted -= {held[row] for row in rows}
        return found

    def write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        encoded = np.frombuffer(json.dumps(list(texts)).encode(), dtype=np.uint8)
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic(self.folder / f"{uuid.uuid4().hex}.npz") as scratch, scratch.open("wb") as file:
            np.savez(file, texts=encoded, vectors=vectors)
