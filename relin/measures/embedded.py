"""A relation as the measures see it: its vectors, and its pairs as their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np


class Undefined(ValueError):
    """The measure has no value on this relation. The message is the reason."""


@dataclass(frozen=True)
class Embedded:
    """A relation in an embedding: the `data` that a measure or a control is given."""

    vectors: np.ndarray  #: (words, d)
    pairs: np.ndarray  #: (p, 2) rows of `vectors`, a head's main tail first
    known: np.ndarray  #: (words,) False where a vector was made up
    words: Sequence[str] = ()  #: (words,) the text of each row
    #: Each word's tokens, for a control that reads them.
    tokens: Sequence[Sequence[int | str]] = ()

    @cached_property
    def heads(self) -> np.ndarray:
        """(m,) rows of `vectors`, ascending."""
        return np.unique(self.pairs[:, 0])

    @cached_property
    def tails(self) -> np.ndarray:
        """(k,) rows of `vectors`, ascending."""
        return np.unique(self.pairs[:, 1])

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each pair in heads × tails."""
        rows = np.searchsorted(self.heads, self.pairs[:, 0])
        return rows, np.searchsorted(self.tails, self.pairs[:, 1])

    @cached_property
    def related(self) -> np.ndarray:
        """(m, k) True for the related pairs."""
        related = np.zeros((len(self.heads), len(self.tails)), dtype=bool)
        related[self.cells] = True
        return related

    @cached_property
    def mutual(self) -> np.ndarray:
        """(p,) True for a pair whose reverse is related too, as a self-pair's is."""
        heads, tails = self.pairs.T
        return np.isin(tails * len(self.vectors) + heads, heads * len(self.vectors) + tails)

    def main_pairs(self) -> np.ndarray:
        """Each head with its first tail, less self-pairs and pairs with an unknown word."""
        first = self.pairs[np.unique(self.pairs[:, 0], return_index=True)[1]]
        first = first[(first[:, 0] != first[:, 1]) & self.known[first].all(axis=1)]
        if len(first) < 2:
            raise Undefined("it takes two known heads, each with a known tail other than itself")
        return first


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)
