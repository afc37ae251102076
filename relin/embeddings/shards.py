"""A transformer's vectors on disk, in a form from which any few can be read."""

import json
import uuid
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relin.embeddings.extraction import Layer
from relin.storage import atomic, caching

SUFFIX = ".vectors"
BYTES = 4  #: of a number, and of a checksum


class Block(NamedTuple):
    """Where one layer's rows lie in a shard."""

    start: int
    width: int


class VectorCache:
    """The vectors of one reading of a model, by text and layer.

    A folder holds shards, which are written whole and never changed. So neither an interrupted run
    nor two runs at once can corrupt it, and no file is locked. A shard is a line of JSON with its
    texts and its layers' widths, and then each layer's rows in float32. Each row ends in a checksum
    of itself, its text, its layer and its folder. A row that fails it counts as absent.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._shards: dict[str, dict[str, Block]] = {}  #: by file name, and then by layer
        self._places: dict[str, list[tuple[str, int]]] = {}  #: each text's shards, with its row
        self._unsaved: dict[tuple[str, Layer], np.ndarray] = {}  #: what the disk would not take

    def lacks(self, texts: Iterable[str], layer: Layer) -> list[str]:
        """The texts that no shard lists. It reads no vector, and so notices no damage."""
        self._look_for_shards()
        holding = {name for name, blocks in self._shards.items() if str(layer) in blocks}
        return [
            text
            for text in dict.fromkeys(texts)
            if (text, layer) not in self._unsaved
            and not any(name in holding for name, _ in self._places.get(text, ()))
        ]

    def read(self, texts: Iterable[str], layer: Layer) -> dict[str, np.ndarray]:
        """The vectors of those texts that are cached."""
        self._look_for_shards()
        found, wanted = {}, defaultdict(list)
        for text in dict.fromkeys(texts):
            if (text, layer) in self._unsaved:
                found[text] = self._unsaved[text, layer]
            for name, row in self._places.get(text, ()):
                wanted[name].append((row, text))
        for name, rows in sorted(wanted.items()):
            if block := self._shards.get(name, {}).get(str(layer)):
                left = sorted(place for place in rows if place[1] not in found)
                with suppress(OSError, ValueError, MemoryError):
                    found |= self._read_rows(name, layer, block, left)
        return found

    def write(self, texts: Sequence[str], layers: Mapping[Layer, np.ndarray]) -> None:
        """Add a shard. Each layer has a row for each text."""
        header = {"texts": list(texts), "widths": {k: rows.shape[1] for k, rows in layers.items()}}
        seeds = _seeds(texts)
        with caching():
            self.folder.mkdir(parents=True, exist_ok=True)
            path = self.folder / f"{uuid.uuid4().hex}{SUFFIX}"
            with atomic(path) as scratch, scratch.open("wb") as file:
                file.write(f"{json.dumps(header)}\n".encode())
                for layer, rows in layers.items():
                    numbers = np.ascontiguousarray(rows, "<f4").view("<u4")
                    sums = self._checksums(seeds, layer, numbers)
                    file.write(np.column_stack([numbers, sums]).data)
            return
        for layer, rows in layers.items():
            self._unsaved.update(((t, layer), row) for t, row in zip(texts, rows, strict=True))

    def _look_for_shards(self) -> None:
        """Enter the shards that any run has written since the last look, and forget lost ones."""
        present = {path.name for path in self.folder.glob(f"*{SUFFIX}")}
        for name in self._shards.keys() - present:
            self._shards[name] = {}
        for name in present - self._shards.keys():
            self._shards[name] = {}
            with suppress(OSError, ValueError), (self.folder / name).open("rb") as file:
                match json.loads(file.readline()):
                    case {"texts": list(texts), "widths": dict(widths)}:
                        self._enter(name, texts, widths, file.tell())

    def _enter(self, name: str, texts: list[str], widths: dict[str, int], start: int) -> None:
        if not all(isinstance(width, int) and 0 < width < 2**24 for width in widths.values()):
            return
        for layer, width in widths.items():
            self._shards[name][layer] = Block(start, width)
            start += len(texts) * (width + 1) * BYTES
        for row, text in enumerate(texts):
            self._places.setdefault(str(text), []).append((name, row))

    def _read_rows(
        self, name: str, layer: Layer, block: Block, rows: list[tuple[int, str]]
    ) -> dict[str, np.ndarray]:
        held = np.zeros((len(rows), block.width + 1), "<u4")
        with (self.folder / name).open("rb", buffering=0) as file:
            for target, (row, _) in zip(held, rows, strict=True):
                file.seek(block.start + row * target.nbytes)
                file.readinto(target.data)
        texts, numbers = [text for _, text in rows], held[:, :-1]
        are_sound = self._checksums(_seeds(texts), layer, numbers) == held[:, -1]
        pairs = zip(texts, numbers.view("<f4"), are_sound, strict=True)
        return {text: vector for text, vector, is_sound in pairs if is_sound}

    def _checksums(self, seeds: list[int], layer: Layer, rows: np.ndarray) -> np.ndarray:
        sums = np.fromiter(map(zlib.crc32, rows, seeds), "<u4", len(rows))
        return sums ^ np.uint32(zlib.crc32(f"{self.folder.name} {layer}".encode()))


def _seeds(texts: Iterable[str]) -> list[int]:
    """Where the checksums of these texts' rows start."""
    return [zlib.crc32(text.encode(errors="backslashreplace")) for text in texts]
