"""A disk cache of vectors by text.

A folder holds shards: `.npz` files, without pickles, that are written whole and never changed.
So neither an interrupted run nor two runs at once can corrupt it, and no file is locked. A shard
that was damaged from outside is passed over, and its texts are computed again.
"""

import json
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from relin.storage import atomic, cache_folder, caching, digest

#: Raise this when a change to relin changes the vectors that it computes.
VERSION = 2

# NumPy parses an array's header with `ast`, which fails in two threads at once on early releases
# of Python 3.11 and 3.12 (CPython issue 106905). A sound shard would then pass for a damaged one.
_reading = threading.Lock()


class VectorCache:
    def __init__(self, key: object, unsaved: dict[str, np.ndarray] | None = None) -> None:
        """`key` is a JSON value that holds everything but the text that decides a vector.

        Vectors that the disk will not take are kept in `unsaved`, which caches may share.
        """
        self.folder = cache_folder(f"vectors-{VERSION}", digest(key)[:32])
        self._unsaved = {} if unsaved is None else unsaved
        self._texts: dict[Path, list[str]] = {}

    def read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The vectors of those texts that are cached."""
        found = {text: self._unsaved[text] for text in texts if text in self._unsaved}
        wanted = set(texts) - found.keys()
        for path in sorted(self.folder.glob("*.npz")):
            if path in self._texts and wanted.isdisjoint(self._texts[path]):
                continue
            try:
                held = self._read_shard(path, wanted)
            except Exception:  # zip, zlib, NumPy and JSON each raise their own kinds
                continue
            found |= held
            wanted -= held.keys()
        return found

    def write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        encoded = np.frombuffer(json.dumps(list(texts)).encode(), dtype=np.uint8)
        with caching():
            self.folder.mkdir(parents=True, exist_ok=True)
            path = self.folder / f"{uuid.uuid4().hex}.npz"
            with atomic(path) as scratch, scratch.open("wb") as file:
                np.savez(file, texts=encoded, vectors=vectors, seal=self._seal(texts, vectors))
            return
        self._unsaved.update(zip(texts, vectors, strict=True))

    def _read_shard(self, path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
        with _reading, path.open("rb") as file, np.load(file, allow_pickle=False) as shard:
            texts = [str(text) for text in json.loads(shard["texts"].tobytes())]
            self._texts[path] = texts
            rows = [row for row, text in enumerate(texts) if text in wanted]
            if not rows:
                return {}
            vectors = shard["vectors"]
            if shard["seal"].item() != self._seal(texts, vectors):
                return {}
        return dict(zip([texts[row] for row in rows], vectors[rows], strict=True))

    def _seal(self, texts: Sequence[str], vectors: np.ndarray) -> str:
        """What a shard must still match. Nothing else knows the right width without the model."""
        return digest([self.folder.name, list(texts), vectors.shape, vectors.dtype.str])
