"""Models × layers × relations × seeds, as one tidy table."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import (
    Embedder,
    Model,
    Noise,
    is_transformer,
    label_of,
    load_embedder,
    load_layers,
)
from relin.embeddings.base import checked_texts
from relin.embeddings.extraction import Layer
from relin.errors import RelinError, TextRefused, UnknownName, one_of
from relin.measures import catalogue, exact
from relin.measures.catalogue import Settings
from relin.relations import RelationSet, Source, load_relations
from relin.scoring import workers
from relin.scoring.cells import Cell, Subject
from relin.scoring.vectors import CONTROLS, Lookup, failure

COLUMNS = [
    *["relation", "title", "group", "model", "layer", "options", "control", "seed", "measure"],
    *["value", "low", "high", "note", "related", "unrelated", "components", "entangled", "rank"],
    *["independent", "candidates", "unknown", "dim", "settings", "revision", "source", "checksum"],
]
EMBEDDER_OPTIONS = [n for n in load_embedder.__kwdefaults__ or {} if n not in ("seed", "name")]
DETAILS = ["pair_values", "resamples"]
COUNTS = dict.fromkeys(["components", "entangled", "rank", "candidates"], "Int64")


class SweepError(RelinError):
    """Some cells failed. `table` holds all the others, and `failures` a message for each."""

    def __init__(self, failures: list[str], table: pd.DataFrame) -> None:
        super().__init__("\n".join(failures))
        self.failures, self.table = failures, table


def sweep(
    relations: Source,
    models: Model | Sequence[Model],
    measures: str | Sequence[str] = ("error",),
    *,
    layers: Sequence[Layer] | Layer = (),
    seeds: Sequence[int] = (0,),
    controls: str | Sequence[str] = ("noise",),
    control_seeds: int = 3,
    candidates: Sequence[str] = (),
    directions: str = "all",
    gap: float = exact.GAP,
    time_limit: float = exact.TIME_LIMIT,
    jobs: int = 1,
    scheduler: str | None = None,
    details: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """One row for each relation, model, layer, control, seed and measure.

    Finished cells are cached, so an interrupted sweep resumes. If cells fail, the others are
    finished first, and then `SweepError` is raised with their table.

    Args:
        relations: Anything that `load_relations` takes.
        models: Anything that `load_embedder` takes, or several.
        measures: Of error, exact, heldout, cosine, offset, ocs, pcs, 3cosadd and lrcos, or "all".
        layers: Layers of the transformers, or "all". They come from one forward pass.
        seeds: Each draws the folds, the shuffles of PCS and the vectors of "random:DIM".
        controls: "noise" of the model's width, the model's vectors "shuffled" among the
            relation's words, both or neither.
        control_seeds: How many times each control is drawn.
        candidates: Words that 3cosadd and lrcos rank besides the relation's own.
        directions: As in `fit`.
        gap: As in `fit`.
        time_limit: As in `fit`, for each cell.
        jobs: The number of processes. -1 is one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
        details: Add the columns pair_values and resamples, which hold lists.
        options: Options of `load_embedder`, for the transformers among the models.
    """
    for name in set(options) - set(EMBEDDER_OPTIONS):
        raise UnknownName("option", name, [*inspect.signature(sweep).parameters, *EMBEDDER_OPTIONS])
    relations, measures = load_relations(relations), measure_names(measures)
    controls = list(dict.fromkeys(one_of("control", name, CONTROLS) for name in listed(controls)))
    settings = Settings(directions=directions, gap=gap, time_limit=time_limit)
    seeds, candidates = list(dict.fromkeys(map(int, listed(seeds)))), checked_texts(candidates)
    if jobs == 0 or control_seeds < 1 or not seeds or min(seeds) < 0:
        raise RelinError(
            "Expected jobs other than 0, at least 1 control seed, and seeds of 0 or more; got "
            f"{jobs}, {control_seeds} and {seeds}."
        )
    for relation in relations.values():
        relation.check_size()
    families = list(dict.fromkeys(map(catalogue.family_of, measures)))
    candidates = candidates if set(families) & set(catalogue.RETRIEVAL) else []

    cells: list[Cell] = []
    failures: list[str] = []
    for lookup, own_seeds in _lookups(load_models(models, layers, **options), seeds):
        draws = [("", seed) for seed in own_seeds]
        draws += product(controls if seeds[0] in own_seeds else [], range(control_seeds))
        for plain, widened in _subjects(lookup, relations, candidates, failures):
            for (control, seed), family in product(draws, families):
                subject = widened if family in catalogue.RETRIEVAL else plain
                cells.append(Cell(subject, control, family, seed, settings))

    outcomes = workers.finish(cells, jobs=jobs, scheduler=scheduler)
    rows, source = [], {"source": relations.name, "checksum": relations.checksum[:12]}
    for cell in cells:
        outcome = outcomes[cell.path]
        if isinstance(outcome, str):
            failures.append(str(failure(cell.subject.relation, cell.subject.label, outcome)))
        else:
            about = _describe(cell) | source
            rows += [about | {"measure": m} | outcome[m] for m in measures if m in outcome]
    table = pd.DataFrame(rows, columns=COLUMNS + DETAILS * details, dtype=object)
    table = table.astype({**COUNTS, "independent": "boolean", "low": float, "high": float})
    table = table.infer_objects().assign(layer=table["layer"])
    if failures:
        raise SweepError(list(dict.fromkeys(failures)), table)
    return table


def listed(value: Any) -> list[Any]:
    """Several things as a list, and one thing as a list of one."""
    return list(value) if isinstance(value, list | tuple | range | set | np.ndarray) else [value]


def measure_names(measures: str | Sequence[str]) -> list[str]:
    names = [one_of("measure", name, [*catalogue.TITLES, "all"]) for name in listed(measures)]
    if not names:
        raise RelinError("Expected at least one measure.")
    return list(catalogue.TITLES if "all" in names else dict.fromkeys(names))


def load_models(models: Any, layers: Any = (), **options: Any) -> list[Embedder]:
    """The options reach only the transformers, unless there is none and so they are a mistake."""
    models, layers = listed(models), listed(layers)
    if not models:
        raise RelinError("Expected at least one model.")
    mixed, embedders = any(map(is_transformer, models)), []
    for model in models:
        exempt = mixed and not is_transformer(model)
        embedders += load_layers(model, []) if exempt else load_layers(model, layers, **options)
    return embedders


def _lookups(embedders: list[Embedder], seeds: list[int]) -> Iterator[tuple[Lookup, list[int]]]:
    """Each embedder with the seeds to run it on, under a label that no other has."""
    seen: list[Lookup] = []
    for embedder in embedders:
        lookup = Lookup(embedder)
        label = lookup.label
        namesakes = [other for other in seen if str(label_of(other.embedder)) == str(label)]
        if any(_same(other.embedder, embedder) for other in namesakes):
            continue
        seen.append(lookup)
        if namesakes:
            lookup.label = replace(label, model=f"{label.model} #{len(namesakes) + 1}")
        if isinstance(embedder, Noise):
            for seed in seeds:
                redrawn = Lookup(Noise(embedder.dim, embedder.seed + seed))
                redrawn.label = label
                yield redrawn, [seed]
        else:
            yield lookup, seeds


def _same(one: Embedder, other: Embedder) -> bool:
    label = label_of(one)
    identified = bool(label.revision) or isinstance(one, Noise)
    return one is other or (identified and label == label_of(other))


def _subjects(
    lookup: Lookup, relations: RelationSet, candidates: list[str], failures: list[str]
) -> Iterable[tuple[Subject, Subject]]:
    """Each relation without and with the candidates. One that fails is added to `failures`."""
    with suppress(TextRefused):  # it is raised again below, for its own relation alone
        lookup.fetch([*(word for r in relations.values() for word in r.words), *candidates])
    subjects = []
    for relation in relations.values():
        try:
            plain = widened = Subject(
                relation, lookup.label, relation.words, lookup.embedded(relation)
            )
            if candidates:
                words = lookup.widened(relation, candidates)
                widened = Subject(relation, lookup.label, words, lookup.embedded(relation, words))
            subjects.append((plain, widened))
        except RelinError as error:
            failures.append(str(error))
    lookup.warn_of(plain.relation for plain, _ in subjects)
    return subjects


def _describe(cell: Cell) -> dict[str, Any]:
    relation, data = cell.subject.relation, cell.subject.data
    return asdict(cell.subject.label) | {
        "relation": relation.name,
        "title": relation.title,
        "group": relation.group,
        "control": cell.control,
        "seed": cell.seed,
        "note": "",
        "related": len(relation.pairs),
        "unrelated": relation.n_unrelated,
        "unknown": 1 - data.known[: len(relation.words)].mean(),
        "dim": data.vectors.shape[1],
        "settings": ", ".join(f"{k}={v}" for k, v in cell.settings.of(cell.family).items()),
    }
