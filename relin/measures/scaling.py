"""Centre vectors, and give each dimension the same spread."""

from dataclasses import dataclass

import numpy as np

from relin.measures.embedded import unit

#: A dimension that varies less than this share of the widest one holds only rounding.
CONSTANT = 1e-9


@dataclass(frozen=True)
class Scaling:
    centre: np.ndarray  #: (d,)
    scale: np.ndarray  #: (d,) all ones, unless the vectors are standardised

    @classmethod
    def fit(cls, vectors: np.ndarray, pairs: np.ndarray, standardise: bool) -> "Scaling":
        """From the words of these pairs, and no others."""
        words = vectors[np.unique(pairs)]
        scale = np.ones(vectors.shape[1])
        if standardise:
            spread = words.std(axis=0, dtype=float)
            scale = np.where(spread > CONSTANT * spread.max(), spread, 1)
        return cls(words.mean(axis=0, dtype=float), scale)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        scaled = vectors - self.centre
        scaled /= self.scale
        return scaled

    def prepare(self, vectors: np.ndarray) -> np.ndarray:
        """As the held-out measures read vectors: scaled, and then of length 1."""
        return unit(self.apply(vectors))
