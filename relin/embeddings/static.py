"""A table of word vectors as an embedding."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from relin.embeddings.base import Label, checked_texts
from relin.embeddings.noise import random_vector
from relin.embeddings.vector_table import Subwords
from relin.errors import RelinError

SCALE_SAMPLE = 10_000
EXAMPLES = 5


class Static:
    """Looks texts up in a mapping, or in gensim's `KeyedVectors`.

    An unknown text gets its own fixed random vector. One vector shared by all unknown words would
    make them collide, and raise the error.
    """

    def __init__(
        self, table: Any, label: Label, subwords: Subwords | None = None, *, any_case: bool = True
    ) -> None:
        self.table, self.label, self.subwords, self.any_case = table, label, subwords, any_case
        self._keys = getattr(table, "key_to_index", table)  # gensim's KeyedVectors has the former
        if not len(self._keys):
            raise RelinError(f"{label} holds no vectors.")
        self.dim = len(self._numbers(next(iter(self._keys))))

    def knows(self, text: str) -> bool:
        """Whether the text's vector comes from the table, as a row or from its subwords."""
        text = _composed(text)
        return self._key(text) is not None or bool(self.subwords and self.subwords.rows(text))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        rows = [self._vector(_composed(text)) for text in checked_texts(texts)]
        return np.array(rows).reshape(-1, self.dim)

    def examples(self) -> list[str]:
        """The first few keys, to show how this table spells its words."""
        return [str(key) for key in islice(self._keys, EXAMPLES)]

    def strict(self) -> "Static":
        """The same table, without subwords and without finding `Paris` for `paris`."""
        return Static(self.table, replace(self.label, options="strict"), any_case=False)

    def _key(self, text: str) -> str | None:
        joined = text.replace(" ", "_")  # how word2vec writes a phrase
        spellings = [text, joined, text.lower(), joined.lower()]
        if self.any_case:
            spellings += [text.title(), joined.title()]
        for spelling in spellings:
            if spelling in self._keys:
                return spelling
            if not spelling.isascii() and spelling in self._decomposed_keys:
                return self._decomposed_keys[spelling]
        if self.any_case:
            return self._cased_keys.get(text.lower()) or self._cased_keys.get(joined.lower())
        return None

    def _words(self) -> Iterator[str]:
        return (key for key in self._keys if isinstance(key, str))

    @cached_property
    def _decomposed_keys(self) -> dict[str, str]:
        """The first key for each word that the table writes in another Unicode form than NFC."""
        keys: dict[str, str] = {}
        for key in self._words():
            if not unicodedata.is_normalized("NFC", key):
                keys.setdefault(_composed(key), key)
        return keys

    @cached_property
    def _cased_keys(self) -> dict[str, str]:
        """The first key with capitals for each lower-case word: often the most frequent."""
        keys: dict[str, str] = {}
        for key in self._words():
            if key != key.lower():
                keys.setdefault(_composed(key).lower(), key)
        return keys

    def _vector(self, text: str) -> np.ndarray:
        key = self._key(text)
        if key is None:
            if self.subwords and self.subwords.rows(text):
                return self.subwords.vector(text)
            return self._scale * random_vector(text, self.dim)
        vector = self._numbers(key)
        if len(vector) != self.dim:
            raise RelinError(
                f"{self.label}: expected {self.dim} numbers for {text!r}, got {len(vector)}."
            )
        return vector

    def _numbers(self, key: str) -> np.ndarray:
        value = self.table[key]
        try:
            return _as_vector(value)
        except (TypeError, ValueError, RuntimeError):
            raise RelinError(
                f"{self.label}: expected one row of numbers for {key!r}, got {value!r:.80}."
            ) from None

    @cached_property
    def _scale(self) -> float:
        """The typical size of a coordinate, so that made-up vectors are as long as real ones."""
        norms = [np.linalg.norm(self._numbers(key)) for key in islice(self._keys, SCALE_SAMPLE)]
        return float(np.nanmedian(norms) / np.sqrt(self.dim))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _as_vector(value: Any) -> np.ndarray:
    """A list, array or tensor as one row of floats. In 16 bits, their squares would overflow."""
    if hasattr(value, "detach"):  # a torch tensor; NumPy has no bfloat16
        value = value.detach().cpu()
        value = value.float() if value.element_size() < 4 else value
    vector = np.asarray(value)
    if vector.dtype == object:
        vector = vector.astype(float)
    if vector.ndim == 2 and len(vector) == 1:  # a batch of one, as models return it
        vector = vector[0]
    if vector.ndim != 1 or not vector.size or vector.dtype.kind not in "fiub":
        raise ValueError("not a row of numbers")
    return vector.astype(np.promote_types(vector.dtype, np.float32), copy=False)
