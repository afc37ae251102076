"""A model's own words, and those of them that could be mistaken for a given word."""

import hashlib
from collections.abc import Sequence

import numpy as np

from relin.embeddings.embedder import Embedder
from relin.storage import code_digest, remembered

BLOCK = 2**24  #: cosines held at a time


def words_of(embedder: Embedder) -> list[str]:
    """The words that an embedder lists with its method `vocabulary`, or with no method none."""
    vocabulary = getattr(embedder, "vocabulary", None)
    return list(vocabulary()) if callable(vocabulary) else []


class Vocabulary:
    """An embedder's words, ready to be searched.

    Nearness is the cosine in a transformer's table of token vectors or its unembedding, which take
    no forward pass, and in any other embedder's own vectors.
    """

    def __init__(self, embedder: Embedder) -> None:
        self._table: Embedder = getattr(embedder, "token_table", embedder)
        self.words = words_of(embedder)
        if self.words:
            vectors = self._embed(self.words)
            self._centre = vectors.mean(axis=0)
            self._directions = vectors - self._centre
            lengths = np.linalg.norm(self._directions, axis=1, keepdims=True)
            self._directions /= np.where(lengths > 0, lengths, 1)

    def sample(self, count: int) -> list[str]:
        """At most this many words at random, and always the same."""
        order = np.random.default_rng(0).permutation(len(self.words))
        return [self.words[row] for row in order[:count]]

    def neighbours(self, texts: Sequence[str], count: int) -> dict[str, list[str]]:
        """For each text, the nearest words in order. A word of the vocabulary is its own first."""
        if not (count := min(count, len(self.words))):
            return {text: [] for text in texts}
        vectors = self._embed(texts) - self._centre
        arrays = [hashlib.sha256(each.data).hexdigest() for each in (vectors, self._directions)]
        key = [code_digest("embeddings/*.py"), *arrays, vectors.shape, count]
        nearest = remembered("neighbours", key, lambda: self._nearest_rows(vectors, count))
        return {
            text: [self.words[row] for row in rows]
            for text, rows in zip(texts, nearest, strict=True)
        }

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.ascontiguousarray(self._table.embed(texts), dtype=np.float32)

    def _nearest_rows(self, vectors: np.ndarray, count: int) -> list[list[int]]:
        nearest, step = [], max(BLOCK // len(self.words), 1)
        for start in range(0, len(vectors), step):
            cosines = vectors[start : start + step] @ self._directions.T
            rows = np.argpartition(cosines, -count)[:, -count:]
            order = np.argsort(-np.take_along_axis(cosines, rows, axis=1))
            nearest += np.take_along_axis(rows, order, axis=1).tolist()
        return nearest
