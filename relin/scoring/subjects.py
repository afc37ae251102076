"""Load the models of a run."""

from collections.abc import Sequence
from typing import Any

from relin.embeddings import Embedder, is_transformer, load_embedder, load_layers
from relin.errors import RelinError
from relin.options import listed


def with_options(models: Sequence[Any]) -> list[tuple[Any, bool]]:
    """Each model, and whether the layers and options are for it.

    They are for the transformers. With no transformer they are a mistake, which loading reports.
    """
    if not models:
        raise RelinError("Expected at least one model.")
    mixed = any(map(is_transformer, models))
    return [(model, is_transformer(model) or not mixed) for model in models]


def load_models(models: Any, layers: Any = (), **options: Any) -> list[Embedder]:
    """An embedder for each model and layer."""
    embedders = []
    for model, has_options in with_options(listed(models)):
        if has_options:
            embedders += load_layers(model, listed(layers), **options)
        else:
            embedders.append(load_embedder(model))
    return embedders
