"""Load the models of a sweep, each under a label that no other has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from relin.embeddings import (
    Embedder,
    Label,
    Noise,
    is_transformer,
    label_of,
    load_embedder,
    load_layers,
)
from relin.errors import RelinError
from relin.parsing import listed
from relin.scoring.vectors import Lookup

EMBEDDER_OPTIONS = [n for n in load_embedder.__kwdefaults__ or {} if n not in ("seed", "name")]


def with_options(models: Sequence[Any]) -> list[tuple[Any, bool]]:
    """Each model, and whether the layers and options are for it.

    They are for the transformers. With no transformer they are a mistake, which loading reports.
    """
    if not models:
        raise RelinError("Expected at least one model.")
    mixed = any(map(is_transformer, models))
    return [(model, is_transformer(model) or not mixed) for model in models]


def load_models(models: Any, layers: Any = (), **options: Any) -> list[Embedder]:
    embedders = []
    for model, has_options in with_options(listed(models)):
        if has_options:
            embedders += load_layers(model, listed(layers), **options)
        else:
            embedders.append(load_embedder(model))
    return embedders


class Labeller:
    def __init__(self) -> None:
        self._seen: list[Embedder] = []

    def label(self, embedder: Embedder) -> Label | None:
        """A label that no earlier embedder has, or None if this one is a repeat."""
        label = label_of(embedder)
        namesakes = [other for other in self._seen if str(label_of(other)) == str(label)]
        if any(_same(other, embedder) for other in namesakes):
            return None
        self._seen.append(embedder)
        return replace(label, model=f"{label.model} #{len(namesakes) + 1}") if namesakes else label


def lookups(embedders: list[Embedder], seeds: list[int]) -> Iterator[tuple[Lookup, list[int]]]:
    """Each distinct embedder, with the seeds to run it on. Noise is drawn anew for each seed."""
    labeller = Labeller()
    for embedder in embedders:
        label = labeller.label(embedder)
        if label is None:
            continue
        if isinstance(embedder, Noise):
            for seed in seeds:
                yield Lookup(Noise(embedder.dim, embedder.seed + seed), label), [seed]
        else:
            yield Lookup(embedder, label), seeds


def _same(one: Embedder, other: Embedder) -> bool:
    label = label_of(one)
    identified = bool(label.revision) or isinstance(one, Noise)
    return one is other or (identified and label == label_of(other))
