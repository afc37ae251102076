"""A table of word vectors as an embedding."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from relin.embeddings.base import Label, checked_texts
from relin.embeddings.noise import random_vector
from relin.errors import RelinError

SCALE_SAMPLE = 10_000


class Static:
    """Looks texts up in a mapping. An unknown one gets its own fixed random vector.

    One vector shared by all unknown words would make them collide, and raise the error.
    """

    def __init__(self, table: Mapping[str, np.ndarray], label: Label) -> None:
        self.table, self.label = table, label
        self._keys = getattr(table, "key_to_index", table)  # gensim's KeyedVectors has the former
        if not len(self._keys):
            raise RelinError(f"{label} holds no vectors.")
        self.dim = np.size(table[next(iter(self._keys))])

    def knows(self, text: str) -> bool:
        return self._key(text) is not None

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        rows = [self._vector(text) for text in checked_texts(texts)]
        return np.array(rows).reshape(-1, self.dim)

    def _key(self, text: str) -> str | None:
        joined = text.replace(" ", "_")  # how word2vec writes a phrase
        spellings = (text, joined, text.lower(), joined.lower())
        return next((key for key in spellings if key in self._keys), None)

    def _vector(self, text: str) -> np.ndarray:
        key = self._key(text)
        if key is None:
            return self._scale * random_vector(text, self.dim)
        vector = np.asarray(self.table[key])
        if vector.shape != (self.dim,) or vector.dtype.kind not in "fiub":
            raise RelinError(
                f"{self.label}: expected {self.dim} numbers for {text!r}, got an array of "
                f"shape {vector.shape} and type {vector.dtype}."
            )
        return vector

    @cached_property
    def _scale(self) -> float:
        """The typical size of a coordinate, so that made-up vectors are as long as real ones."""
        norms = [np.linalg.norm(self.table[key]) for key in islice(self._keys, SCALE_SAMPLE)]
        return float(np.nanmedian(norms) / np.sqrt(self.dim))
