"""Embeddings: every source of vectors, behind one small protocol."""

from relin.embeddings.embedder import Embedder, Label, Noise, label_of
from relin.embeddings.models import Model, is_transformer, load_embedder, load_layers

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
