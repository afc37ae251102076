"""A transformer's vectors on disk, as NumPy files from which any few rows can be read."""

import json
import uuid
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from relin.embeddings.reading import Layer
from relin.storage import atomic, caching, parsing_header


class VectorCache:
    """The vectors of one reading of a model, by text and layer.

    A folder holds shards: NAME.json lists some texts, and NAME.LAYER.npy has a row for each. A file
    is written whole and never changed, so neither an interrupted run nor two runs at once can
    corrupt it. Each row has a checksum of itself, its text, its layer and its folder. A row that
    fails it counts as absent.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._rows: dict[str, dict[str, int]] = {}  #: by shard, each text's row
        self._unsaved: dict[str, dict[Layer, np.ndarray]] = {}  #: what the disk would not take

    def lacks(self, texts: Iterable[str], layer: Layer) -> list[str]:
        """The texts that no shard lists. It reads no vector, and so notices no damage."""
        listed = set().union(*(self._rows[shard] for shard in self._shards(layer)))
        return [text for text in dict.fromkeys(texts) if text not in listed]

    def read(self, texts: Sequence[str], layer: Layer) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each text, and whether that row was found."""
        vectors, is_found = np.empty((len(texts), 0), np.float32), np.zeros(len(texts), bool)
        left = dict(enumerate(texts))
        for shard in self._shards(layer):
            rows = self._rows[shard]
            places = np.array([place for place, text in left.items() if text in rows], int)
            if not len(places):
                continue
            own = [texts[place] for place in places]
            with suppress(Exception):  # NumPy's parser fails on a damaged header in many ways
                held = self._open(shard, layer)[[rows[text] for text in own]]
                is_sound = held["checksum"] == self._checksums(own, layer, held["vector"])
                if not is_found.any():
                    vectors = np.empty((len(texts), held["vector"].shape[1]), np.float32)
                vectors[places], is_found[places] = held["vector"], is_sound
                for place in places[is_sound].tolist():
                    del left[place]
        return vectors, is_found

    def write(self, texts: Sequence[str], layers: Mapping[Layer, np.ndarray]) -> None:
        """Add a shard. Each layer has a row for each text."""
        shard, arrays = uuid.uuid4().hex, {}
        for layer, vectors in layers.items():
            held = np.empty(len(texts), _row_type(vectors.shape[1]))
            held["vector"] = vectors
            held["checksum"] = self._checksums(texts, layer, held["vector"])
            arrays[layer] = held
        self._rows[shard] = {text: row for row, text in enumerate(texts)}
        with caching():
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic(self.folder / f"{shard}.json") as scratch:
                scratch.write_text(json.dumps(list(texts)), encoding="utf-8")
            for layer, held in arrays.items():
                with atomic(self._path(shard, layer)) as scratch, scratch.open("wb") as file:
                    np.save(file, held)
            return
        self._unsaved[shard] = arrays

    def _shards(self, layer: Layer) -> list[str]:
        """Those that have a layer, whichever run wrote them."""
        saved = sorted(path.name.partition(".")[0] for path in self.folder.glob(f"*.{layer}.npy"))
        for shard in set(saved) - self._rows.keys():
            self._rows[shard] = {}
            with suppress(OSError, ValueError, TypeError):
                texts = json.loads((self.folder / f"{shard}.json").read_bytes())
                self._rows[shard] = {text: row for row, text in enumerate(texts)}
        return [*saved, *(shard for shard, arrays in self._unsaved.items() if layer in arrays)]

    def _path(self, shard: str, layer: Layer) -> Path:
        return self.folder / f"{shard}.{layer}.npy"

    def _open(self, shard: str, layer: Layer) -> np.ndarray:
        if shard in self._unsaved:
            return self._unsaved[shard][layer]
        with parsing_header:
            held = np.load(self._path(shard, layer), mmap_mode="r")
        if held.dtype != _row_type(held["vector"].shape[1]):
            raise ValueError("it is not a shard")
        return held

    def _checksums(self, texts: Sequence[str], layer: Layer, vectors: np.ndarray) -> np.ndarray:
        start = zlib.crc32(f"{self.folder.name} {layer}".encode())
        seeds = (zlib.crc32(text.encode(errors="backslashreplace"), start) for text in texts)
        return vectors.view("<u4").sum(axis=1, dtype="u4") + np.fromiter(seeds, "u4", len(texts))


def _row_type(width: int) -> np.dtype:
    return np.dtype([("vector", "<f4", (width,)), ("checksum", "<u4")])
