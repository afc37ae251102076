"""Models × layers × relations × seeds, as one tidy table."""

import inspect
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import Model
from relin.embeddings.base import checked_texts
from relin.embeddings.extraction import Layer
from relin.errors import RelinError, UnknownName
from relin.measures.result import Result
from relin.measures.settings import Settings
from relin.parsing import listed
from relin.relations import Source, load_relations
from relin.scoring import checks, tables, workers
from relin.scoring.choices import Controls, Measures, controls_of, measures_of
from relin.scoring.controls import Control
from relin.scoring.fingerprint import code_digest
from relin.scoring.models import EMBEDDER_OPTIONS, load_models, lookups
from relin.scoring.subjects import failure, subjects_of
from relin.scoring.tasks import Failure, Task, record_of


class SweepError(RelinError):
    """Some scores failed. `table` holds all the others, and `failures` a message for each."""

    def __init__(self, failures: list[str], table: pd.DataFrame) -> None:
        super().__init__("\n".join(failures))
        self.failures, self.table = failures, table


def sweep(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures = ("error",),
    *,
    layers: Sequence[Layer] | Layer = (),
    seeds: Sequence[int] = (0,),
    controls: Controls = ("noise",),
    control_seeds: int = 3,
    candidates: Sequence[str] = (),
    directions: str = Settings.directions,
    gap: float = Settings.gap,
    time_limit: float = Settings.time_limit,
    folds: int = Settings.folds,
    standardise: bool = Settings.standardise,
    jobs: int = 1,
    scheduler: str | None = None,
    details: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """One row for each relation, model, layer, control, seed and measure.

    Finished scores are cached, so an interrupted sweep resumes. If some fail, the others are
    finished first, and then `SweepError` is raised with their table.

    Args:
        relations: Anything that `load_relations` takes.
        models: Anything that `load_embedder` takes, or several.
        measures: Of error, exact, heldout, cosine, offset, ocs, pcs, 3cosadd and lrcos, or "all".
            Your own function or `Measure` may stand among them.
        layers: Layers of the transformers, or "all". They come from one forward pass.
        seeds: Each draws the folds, the shuffles of PCS, the questions that are sampled past 1,000
            heads, and the vectors of "random:DIM".
        controls: Of "noise" of the model's width, the model's vectors "shuffled" among the
            relation's words, the words' "spelling", and random vectors for the model's "tokens".
            Your own function or `Control` may stand among them.
        control_seeds: How many times noise and shuffled are drawn. Spelling and tokens are run
            once for each of `seeds`, on the model's own folds.
        candidates: Words that 3cosadd and lrcos rank besides the relation's own.
        directions: As in `fit`.
        gap: As in `fit`.
        time_limit: As in `fit`, for each score.
        folds: How many parts the held-out measures split the heads into.
        standardise: Give each dimension a mean of 0 and a standard deviation of 1 over a
            relation's words. The held-out measures take both from the training words alone.
        jobs: The number of processes. -1 is one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
        details: Add the columns pair_values and resamples, which hold lists.
        options: Options of `load_embedder`, for the transformers among the models.
    """
    if unknown := [name for name in options if name not in EMBEDDER_OPTIONS]:
        known = [*inspect.signature(sweep).parameters, *EMBEDDER_OPTIONS]
        raise UnknownName("option", unknown[0], known)
    relations, chosen = load_relations(relations), measures_of(measures)
    settings = Settings(
        directions=directions, gap=gap, time_limit=time_limit, folds=folds, standardise=standardise
    )
    seeds = list(dict.fromkeys(map(int, listed(seeds))))
    if jobs == 0 or control_seeds < 1 or not seeds or min(seeds) < 0:
        raise RelinError(
            "Expected jobs other than 0, at least 1 control seed, and seeds of 0 or more; got "
            f"{jobs}, {control_seeds} and {seeds}."
        )
    chosen_controls = controls_of(controls)
    candidates = sorted(set(checked_texts(candidates)))
    if not any(measure.ranks_candidates for measure in chosen):
        candidates = []
    for relation in relations.values():
        relation.check_size()

    tasks, failures, code = list[Task](), list[str](), code_digest()
    checker = checks.Checker(standardise)
    for lookup, own_seeds in lookups(load_models(models, layers, **options), seeds):
        draws: list[tuple[Control | None, int]] = [(None, seed) for seed in own_seeds]
        for control in chosen_controls:
            if control.paired:
                draws += [(control, seed) for seed in own_seeds]
            elif seeds[0] in own_seeds:
                draws += [(control, seed) for seed in range(control_seeds)]
        subjects, refused = subjects_of(lookup, relations, candidates)
        failures += refused
        if any(control.reads == "tokens" for control in chosen_controls):
            lookup.tokens([word for _, widened in subjects for word in widened.words])
        checker.warn_of(lookup, [plain.relation for plain, _ in subjects])
        for (plain, widened), (drawn, seed), measure in product(subjects, draws, chosen):
            subject = widened if measure.ranks_candidates else plain
            tasks.append(Task(subject, drawn, measure, seed, settings, code))

    rows, failed = _rows(tasks, jobs, scheduler)
    table = tables.table_of(rows, relations, details)
    if failures or failed:
        raise SweepError(list(dict.fromkeys(failures + failed)), table)
    return table


def _rows(
    tasks: list[Task], jobs: int, scheduler: str | None
) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each task that has an outcome, and a message for each that failed."""
    void = {task for task in tasks if task.reads == "vectors" and task.subject.mismatch}
    outcomes = workers.finish([t for t in tasks if t not in void], jobs=jobs, scheduler=scheduler)
    rows, failures = [], []
    for task in tasks:
        subject = task.subject
        no_value = record_of(Result(np.nan, note=subject.mismatch))
        outcome = no_value if task in void else outcomes[task.key]
        if isinstance(outcome, Failure):
            failures.append(str(failure(subject.relation, subject.label, outcome.cause)))
        else:
            rows.append(tables.row_of(task, outcome))
    return rows, failures
