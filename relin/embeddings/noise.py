"""Gaussian noise as an embedding."""

import hashlib
from collections.abc import Sequence

import numpy as np

from relin.embeddings.base import Label, checked_texts


def random_vector(text: str, dim: int, seed: int = 0) -> np.ndarray:
    """A standard normal vector that depends only on the text and the seed."""
    entropy = int.from_bytes(hashlib.sha256(f"{seed}:{text}".encode()).digest()[:16])
    return np.random.default_rng(entropy).standard_normal(dim, dtype=np.float32)


class Noise:
    """Vectors that know nothing: each text has its own fixed random one."""

    def __init__(self, dim: int, seed: int = 0) -> None:
        self.dim, self.seed = dim, seed
        self.label = Label(f"random:{dim}", options=f"seed={seed}" if seed else "")

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        texts = checked_texts(texts)
        vectors = np.empty((len(texts), self.dim), dtype=np.float32)
        for row, text in enumerate(texts):
            vectors[row] = random_vector(text, self.dim, self.seed)
        return vectors
