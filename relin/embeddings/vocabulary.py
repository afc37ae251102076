"""A model's own words, and those of them that could be mistaken for a given word."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from relin.embeddings.embedder import Embedder, key_of, label_of, rereads
from relin.embeddings.transformer import Transformer
from relin.storage import code_digest, recall, remember

#: The cosines between so many are held at a time. In shorter rows, torch is slow to find the best.
WORDS_PER_PART, QUERIES = 8192, 1024


def words_of(embedder: Embedder) -> list[str]:
    """The words that an embedder lists with its method `vocabulary`, or with no method none."""
    vocabulary = getattr(embedder, "vocabulary", None)
    return list(vocabulary()) if callable(vocabulary) else []


class Vocabulary:
    """An embedder's words, ready to be searched.

    Nearness is the cosine in a transformer's table of token vectors or its unembedding, which take
    no forward pass, and in any other embedder's own vectors.
    """

    def __init__(self, embedder: Embedder, count: int) -> None:
        """Each text gets `count` neighbours."""
        self._count = count
        self._nearest: dict[str, np.ndarray] = {}  #: by text, their rows in `words`
        self._table: Embedder = getattr(embedder, "token_table", embedder)
        self.words = words_of(embedder)
        self._held: dict[int, np.ndarray] = {}  #: the parts of a table that cannot be read again

    @cached_property
    def is_english(self) -> bool:
        """Whether nearly all its words are written in plain ASCII."""
        return sum(map(str.isascii, self.words)) >= 0.9 * len(self.words)

    def sample(self, count: int) -> list[str]:
        """At most this many words at random, and always the same."""
        order = np.random.default_rng(0).permutation(len(self.words))
        return [self.words[row] for row in order[:count]]

    def neighbours(self, texts: Sequence[str]) -> dict[str, list[str]]:
        """For each text, the nearest words in order. A word of the vocabulary is its own first."""
        if not (count := min(self._count, len(self.words))):
            return {text: [] for text in texts}
        key, owner = key_of(self._table), label_of(self._table).owner
        key = key and [key, code_digest("embeddings/*.py"), count]
        if key and not self._nearest:
            self._nearest = recall("neighbours", key, owner) or {}
        if missing := [text for text in dict.fromkeys(texts) if text not in self._nearest]:
            total = sum(part.sum(axis=0, dtype=float) for _, part in self._parts())
            centre = np.asarray(total / len(self.words), np.float32)
            rows = self._nearest_rows(self._embed(missing) - centre, centre, count)
            self._nearest |= dict(zip(missing, rows.astype(np.int32), strict=True))
            if key:
                remember("neighbours", key, self._nearest, owner)
        return {text: [self.words[row] for row in self._nearest[text].tolist()] for text in texts}

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.ascontiguousarray(self._table.embed(texts), dtype=np.float32)

    def _parts(self) -> Iterator[tuple[int, np.ndarray]]:
        """The table a part at a time, each with its first row's number."""
        for start in range(0, len(self.words), WORDS_PER_PART):
            if (part := self._held.get(start)) is None:
                part = self._embed(self.words[start : start + WORDS_PER_PART])
            if not rereads(self._table):
                self._held[start] = part
            yield start, part

    def _nearest_rows(self, vectors: np.ndarray, centre: np.ndarray, count: int) -> np.ndarray:
        """Keep the best rows so far, as each part of the table is searched."""
        search = self._table.nearest if isinstance(self._table, Transformer) else _nearest
        rows, products = np.empty((len(vectors), 0), int), np.empty((len(vectors), 0), np.float32)
        for start, part in self._parts():
            directions = part - centre
            lengths = np.linalg.norm(directions, axis=1, keepdims=True)
            directions /= np.where(lengths > 0, lengths, 1)
            found = [
                search(vectors[first : first + QUERIES], directions, min(count, len(part)))
                for first in range(0, len(vectors), QUERIES)
            ]
            products = np.hstack([products, np.vstack([each for each, _ in found])])
            rows = np.hstack([rows, start + np.vstack([each for _, each in found])])
            best = np.argsort(-products, axis=1, kind="stable")[:, :count]
            rows, products = (np.take_along_axis(each, best, axis=1) for each in (rows, products))
        return rows


def _nearest(vectors: np.ndarray, table: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's largest products with the table's rows, and the numbers of those rows."""
    products = vectors @ table.T
    rows = np.argpartition(products, -count)[:, -count:].copy()
    return np.take_along_axis(products, rows, axis=1), rows
