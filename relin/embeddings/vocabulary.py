"""A model's own words, and those of them that could be mistaken for a given word."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from relin.embeddings.embedder import Embedder, label_of, rereads
from relin.embeddings.transformer import Transformer
from relin.storage import code_digest, recall, remember

WORDS_PER_PART, QUERIES = 4096, 2048  #: The cosines between so many are held at a time.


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
        self._held: dict[int, np.ndarray] = {}  #: the parts of a table that cannot be read again

    def sample(self, count: int) -> list[str]:
        """At most this many words at random, and always the same."""
        order = np.random.default_rng(0).permutation(len(self.words))
        return [self.words[row] for row in order[:count]]

    def neighbours(self, texts: Sequence[str], count: int) -> dict[str, list[str]]:
        """For each text, the nearest words in order. A word of the vocabulary is its own first."""
        if not (count := min(count, len(self.words))):
            return {text: [] for text in texts}
        total, checksum = np.zeros(()), hashlib.sha256()
        for _, part in self._parts():
            total = total + part.sum(axis=0, dtype=float)
            checksum.update(part.data)
        centre = (total / len(self.words)).astype(np.float32)
        vectors = self._embed(texts) - centre
        # They are kept by each text's vector, so that other relations with it search nothing.
        names = [hashlib.sha256(vector.data).hexdigest()[:32] for vector in vectors]
        key = [code_digest("embeddings/*.py"), checksum.hexdigest(), vectors.shape[1], count]
        owner = label_of(self._table).owner
        nearest = recall("neighbours", key, owner) or {}
        if missing := {name: n for n, name in enumerate(names) if name not in nearest}:
            found = self._nearest_rows(vectors[list(missing.values())], centre, count)
            nearest |= dict(zip(missing, found, strict=True))
            remember("neighbours", key, nearest, owner)
        return {
            text: [self.words[row] for row in nearest[name]]
            for text, name in zip(texts, names, strict=True)
        }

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

    def _nearest_rows(self, vectors: np.ndarray, centre: np.ndarray, count: int) -> list[list[int]]:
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
        return rows.tolist()


def _nearest(vectors: np.ndarray, table: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's largest products with the table's rows, and the numbers of those rows."""
    products = vectors @ table.T
    rows = np.argpartition(products, -count)[:, -count:].copy()
    return np.take_along_axis(products, rows, axis=1), rows
