"""Word vectors as the rows of a matrix, and fastText's vectors for the parts of words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from relin.errors import RelinError


@dataclass(frozen=True)
class Subwords:
    """A vector for each hash of a run of `shortest` to `longest` characters."""

    vectors: np.ndarray
    shortest: int
    longest: int

    @classmethod
    def of(cls, keyed: Any) -> "Subwords | None":
        """Those of gensim's `KeyedVectors`, if they are fastText's and were trained with any."""
        if not getattr(keyed, "bucket", 0):
            return None
        return cls(keyed.vectors_ngrams, keyed.min_n, keyed.max_n)

    def rows(self, text: str) -> list[int]:
        from gensim.models.fasttext import ft_ngram_hashes

        return ft_ngram_hashes(text, self.shortest, self.longest, len(self.vectors))

    def vector(self, text: str) -> np.ndarray:
        return np.mean([self.vectors[row] for row in self.rows(text)], axis=0)


class VectorTable(Mapping[str, np.ndarray]):
    """Rows of a matrix by word. Of two rows for one word the first counts, as in gensim."""

    def __init__(
        self, words: list[str], vectors: Any, subwords: Subwords | None = None, note: str = ""
    ) -> None:
        self.words, self.vectors, self.subwords = words, vectors, subwords
        self.note = note  #: what was left out of the file, for a warning
        self.rows = dict(zip(reversed(words), range(len(words) - 1, -1, -1), strict=True))

    def __getitem__(self, word: str) -> np.ndarray:
        return self.vectors[self.rows[word]]

    def __contains__(self, word: object) -> bool:
        return word in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __len__(self) -> int:
        return len(self.words)


def paired(words: Any, vectors: Any, source: object) -> VectorTable:
    """A matrix with its words: in the order of its rows, or a mapping from word to row."""
    if isinstance(words, Mapping):
        rows = list(words.values())
        if not all(isinstance(row, Integral) for row in rows) or set(rows) != set(range(len(rows))):
            raise RelinError(f"{source}: expected the words' row numbers to be 0, 1, 2 and so on.")
        words = sorted(words, key=words.__getitem__)
    if isinstance(words, str | set | frozenset) or not np.iterable(words):
        raise RelinError(f"{source}: expected the words in a list, got {words!r:.60}.")
    words = [decoded(word) if isinstance(word, bytes) else word for word in words]
    count = vectors.shape[0] if hasattr(vectors, "shape") else len(vectors)
    if len(words) != count:
        raise RelinError(
            f"{source}: expected one word for each row, got {len(words):,} words and "
            f"{count:,} rows."
        )
    return VectorTable(words, vectors)


def decoded(token: bytes) -> str:
    """A token's text. word2vec cuts long tokens inside a character: these match no real word."""
    return token.decode("utf-8-sig", errors="backslashreplace")
