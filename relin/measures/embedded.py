"""What a measure is given and what it returns, and how vectors are centred and scaled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

Z95 = 1.96  #: standard errors on each side of a 95% interval
#: A dimension that varies less than this share of the widest one holds only rounding.
CONSTANT = 1e-9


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
    #: (p,) True for a pair that is an earlier one to the model, as paris – france is to a
    #: lower-case table that has met Paris – France. By default none is.
    repeated: np.ndarray | None = None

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

    def only(self, kept: np.ndarray) -> "Embedded":
        """Return the relation with just the pairs of this mask, and just their words."""
        rows, pairs = np.unique(self.pairs[kept].ravel(), return_inverse=True)
        words = [self.words[row] for row in rows] if len(self.words) else ()
        return Embedded(self.vectors[rows], pairs.reshape(-1, 2), self.known[rows], words)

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


def same_width(*arrays: np.ndarray) -> list[np.ndarray]:
    """The arrays, with columns of zeros added to the narrower. That changes no distance."""
    width = max(array.shape[1] for array in arrays)
    return [np.pad(array, [(0, 0), (0, width - array.shape[1])]) for array in arrays]


@dataclass(frozen=True)
class Result:
    """What a measure returns when it has more to say than one number."""

    value: float
    low: float = np.nan  #: The lower end of its interval.
    high: float = np.nan  #: The upper end.
    note: str = ""  #: What a reader must know about the value.
    pair_values: ArrayLike | None = None  #: One number for each row of `data.pairs`.
    #: Draws of the value, as from a bootstrap. The interval of a mean is made from these.
    resamples: ArrayLike | None = None
    columns: dict[str, Any] = field(default_factory=dict, repr=False)


def interval(resamples: ArrayLike) -> tuple[float, float]:
    """The 95% interval, from the draws' mean and standard deviation."""
    draws = np.asarray(resamples)
    centre, error = np.nanmean(draws), np.nanstd(draws)
    return float(centre - Z95 * error), float(centre + Z95 * error)


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval of a share of `count` trials, which has a width even at 0 and at 1."""
    spread = ndtri(0.975) ** 2 / count
    middle = (share + spread / 2) / (1 + spread)
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))


@dataclass(frozen=True)
class Scaling:
    """The centre and the scale of each dimension."""

    centre: np.ndarray  #: (d,)
    scale: np.ndarray  #: (d,) all ones, unless the vectors are standardised

    @classmethod
    def fit(cls, vectors: np.ndarray, pairs: np.ndarray, standardise: bool) -> "Scaling":
        """Take the centre and the scale from the words of these pairs, and no others."""
        return cls.of(vectors[np.unique(pairs)], standardise)

    @classmethod
    def of(cls, words: np.ndarray, standardise: bool) -> "Scaling":
        """Take the centre and the scale from all these vectors."""
        scale = np.ones(words.shape[1])
        if standardise:
            spread = words.std(axis=0, dtype=float)
            scale = np.where(spread > CONSTANT * spread.max(), spread, 1)
        return cls(words.mean(axis=0, dtype=float), scale)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        scaled = vectors - self.centre
        scaled /= self.scale
        return scaled

    def prepare(self, vectors: np.ndarray) -> np.ndarray:
        """Scale the vectors and bring them to length 1, as the held-out measures read them."""
        return unit(self.apply(vectors))
