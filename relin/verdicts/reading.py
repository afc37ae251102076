"""The fair reading of a model: words as they stand in text, and every layer to choose from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from relin.embeddings import Embedder, is_transformer, label_of, load_embedder, load_layers
from relin.embeddings.extraction import Layer
from relin.embeddings.transformer import Transformer
from relin.parsing import listed


class Layers:
    """Some layers of one model as one embedder, whose vector has theirs end to end."""

    def __init__(self, embedders: Sequence[Embedder]) -> None:
        self.embedders, self.first = embedders, embedders[0]
        self.layers = [label_of(embedder).layer for embedder in embedders]
        self.label = replace(label_of(self.first), layer=None)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        first = self.first.embed(texts)
        vectors = np.empty((len(texts), len(self.embedders), first.shape[1]), first.dtype)
        for number, embedder in enumerate(self.embedders):
            vectors[:, number] = embedder.embed(texts) if number else first
        return vectors.reshape(len(texts), -1)


def read(model: Any, layers: Sequence[Layer] | Layer, options: dict[str, Any]) -> list[Embedder]:
    """The embedders among which to choose. Whatever the user gives overrides the fair reading."""
    layers = listed(layers)
    if not is_transformer(model):
        return load_layers(model, layers, **options)
    as_given = load_embedder(model, **options)
    has_own = isinstance(as_given, Transformer) and as_given.checkpoint.has_own_embedding
    chose = layers or {"layer", "pooling", "leading_space", "template"} & set(options)
    if options.get("pooling") == "own" or (has_own and not chose):
        return [as_given]  # a sentence model's makers have said how to read it
    if "template" not in options:
        options = {"leading_space": True} | options
    return load_layers(model, layers or ([] if "layer" in options else ["all"]), **options)
