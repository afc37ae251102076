"""Decoders × relations × layers × seeds, as one tidy table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from itertools import product
from typing import Any

import pandas as pd

from relin import progress
from relin.decoding import trials
from relin.decoding.algebra import Settings
from relin.decoding.prompts import Frame, frame_of
from relin.decoding.rows import BEST, rows_of
from relin.decoding.source import OPTIONS, Source
from relin.errors import RelinError, TextRefused, UnknownName
from relin.parsing import listed
from relin.relations import Relation, load_relations
from relin.relations import Source as Relations
from relin.scoring import SweepError, tables

#: After those of `sweep`.
COLUMNS = ["heads", "known", "ambiguous", "prompt"]


def lre(
    relations: Relations,
    models: str | os.PathLike | Sequence[str | os.PathLike],
    *,
    layers: Sequence[int | str] | int | str = "all",
    best: bool = False,
    prompt: str | None = None,
    examples: int = Settings.examples,
    beta: float = Settings.beta,
    rank: int = Settings.rank,
    min_known: int = Settings.min_known,
    seeds: Sequence[int] = (Settings.seed,),
    **options: Any,
) -> pd.DataFrame:
    """Test whether a decoder computes each relation by a linear map.

    The table is that of `sweep`, with the measures accuracy, faithfulness and causality. Each
    finished relation is cached, so an interrupted run resumes. If a model cannot read some
    relation, the others are finished first, and then `SweepError` is raised with their table.

    Args:
        relations: Anything that `load_relations` takes. Words are read as they are written in
            text, by `Relation.as_written`.
        models: The name or folder of a causal language model, or several.
        layers: Indices into the hidden states, or "all". The last one has no map.
        best: Add rows for the layer "best", which scores each head at the layer that does best
            on other heads.
        prompt: A text with one {} for the head, which ends where the tail comes next. By default
            each relation's first.
        examples: The number of training pairs. They are also the examples in the prompt.
        beta: The factor β in the prediction βWs + b.
        rank: The rank of the pseudo-inverse that makes an edit.
        min_known: With fewer known heads than this, faithfulness and causality have no value.
        seeds: Each draws the training pairs, the targets of the edits and the random edits.
        options: revision, dtype, device and trust_remote_code, as in `load_embedder`.
    """
    if unknown := [name for name in options if name not in OPTIONS]:
        raise UnknownName("option", unknown[0], [*(lre.__kwdefaults__ or {}), *OPTIONS])
    for name, given in [("model", models), ("layer", layers), ("seed", seeds)]:
        if not listed(given):
            raise RelinError(f"Expected at least one {name}, got {given!r}.")
    relations = load_relations(relations)
    draws = [
        Settings(examples=examples, beta=beta, rank=rank, min_known=min_known, seed=seed)
        for seed in dict.fromkeys(listed(seeds))
    ]
    work = [
        (relation, frame_of(relation, prompt, settings.examples, settings.seed), settings)
        for relation, settings in product(relations.as_written().values(), draws)
    ]
    sources = [Source(model, **options) for model in dict.fromkeys(map(_name, listed(models)))]

    rows, failures = list[dict[str, Any]](), []
    while sources:
        source = sources.pop(0)  # so that one model is in memory at a time
        chosen = source.layers(listed(layers))
        name = source.checkpoint.name
        for relation, frame, settings in progress.bar(work, name, unit=" relations", delay=1):
            try:
                rows += _rows(source, relation, frame, chosen, best, settings)
            except TextRefused as error:
                failures.append(f"{relation.name} in {name}: {error}")
    table = tables.table_of(rows, relations, details=False)
    table = table.join(pd.DataFrame(rows, columns=COLUMNS))
    if failures:
        raise SweepError(list(dict.fromkeys(failures)), table)
    return table


def _name(model: Any) -> str:
    if not isinstance(model, str | os.PathLike):
        raise RelinError(f"Expected the name or folder of a decoder, got {model!r:.80}.")
    return str(model)


def _rows(
    source: Source,
    relation: Relation,
    frame: Frame,
    layers: list[int],
    best: bool,
    settings: Settings,
) -> Iterator[dict[str, Any]]:
    trial = source.remembered(
        ["trial", sorted(relation.pairs), astuple(frame), layers, astuple(settings)],
        lambda: trials.run(source, relation, frame, layers, settings),
    )
    checkpoint, defaults = source.checkpoint, asdict(Settings(seed=settings.seed))
    changed = [f"{k}={v}" for k, v in asdict(settings).items() if v != defaults[k]]
    dtype = checkpoint.loading.dtype
    about = {
        "relation": relation.name,
        "title": relation.title,
        "group": relation.group,
        "model": checkpoint.name,
        "options": "" if dtype == "float32" else f"dtype={dtype}",
        "seed": settings.seed,
        "related": len(relation.pairs),
        "unrelated": relation.n_unrelated,
        "dim": source.shape[1],
        "settings": ", ".join(changed),
        "revision": checkpoint.revision,
        "prompt": frame.prompt,
    }
    for row in rows_of(trial, [*layers, BEST] if best else layers, settings):
        yield about | row
