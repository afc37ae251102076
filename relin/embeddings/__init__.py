"""Embeddings: every source of vectors, behind one small protocol."""

from relin.embeddings.base import Embedder, Label, label_of
from relin.embeddings.models import Model, is_transformer, load_embedder, load_layers
from relin.embeddings.noise import Noise

__all__ = [
    "Embedder",
    "Label",
    "Model",
    "Noise",
    "is_transformer",
    "label_of",
    "load_embedder",
    "load_layers",
]
