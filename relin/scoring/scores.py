"""Compute the scores that the cache lacks. Each is cached as it arrives, so a run resumes."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import relin.measures
import relin.scoring.controls
from relin import progress
from relin.errors import RelinError, WorkersLost
from relin.measures.embedded import Embedded, Result
from relin.measures.measure import Measure, Settings
from relin.parallel import Workers, in_parallel
from relin.scoring.controls import Control
from relin.scoring.vectors import RelationInModel
from relin.storage import Owner, digest, recall, remember, source_digest, versions

FEW_SCORES = 4  #: up to this many take less time than starting the processes

Record = dict[str, Any]  #: some columns of a row


class Score(NamedTuple):
    """One measure of a relation, in a model or in a control."""

    subject: RelationInModel
    control: Control | None  #: None for the model itself
    seed: int  #: of the measure's folds, and of the control's draw
    measure: Measure

    @property
    def reads(self) -> str:
        return self.control.reads if self.control else "vectors"

    @property
    def cacheable(self) -> bool:
        """Whether its code has a version, since code can change under one name."""
        return all(each.version is not None for each in (self.measure, self.control) if each)

    @property
    def owner(self) -> Owner | None:
        return self.subject.lookup.label.owner if self.reads in ("vectors", "untrained") else None


def compute(
    scores: Sequence[Score], settings: Settings, workers: Workers
) -> list[Record | RelinError]:
    """Return the result of each score, or why it has none. Equal scores are computed once."""
    code = _code()
    keys = [digest([code, _key(score, settings)]) for score in scores]
    results: dict[str, Record | RelinError] = {}
    pending: dict[str, Score] = {}
    for key, score in dict(zip(keys, scores, strict=True)).items():
        if score.reads == "vectors" and score.subject.mismatch:
            results[key] = _record(Result(np.nan, note=score.subject.mismatch))
        elif score.cacheable and (record := recall("scores", key, score.owner)):
            results[key] = record
        else:
            pending[key] = score

    def calls() -> Iterator[tuple]:
        """Gather each score's arrays when its turn comes, so that no worker loads a model."""
        # The largest go first, so that none is left for last.
        for key in sorted(pending, key=lambda key: -len(pending[key].subject.pairs)):
            subject, control, seed, measure = pending[key]
            data = subject.embedded(pending[key].reads)
            if control:
                try:
                    data = control.draw(data, seed)
                except Exception as error:  # one score must not lose the others
                    results[key] = _blamed(error, f"the control {control.name}")
                    continue
            yield key, measure, data, seed, settings, code

    if len(pending) <= FEW_SCORES:
        workers = Workers(scheduler=workers.scheduler)
    done = in_parallel(_measured, calls(), workers, ordered=False)
    try:
        for key, result in progress.bar(done, "Scores", len(pending), unit=" scores", delay=2):
            results[key] = result
            if pending[key].cacheable and not isinstance(result, RelinError):
                remember("scores", key, result, pending[key].owner)
    except WorkersLost as error:
        return [results.get(key, error) for key in keys]
    return [results[key] for key in keys]


def _key(score: Score, settings: Settings) -> dict[str, Any]:
    """Return all that decides a score, but for the code."""
    subject, control, seed, measure = score
    read = subject.untrained if score.reads == "untrained" else subject
    return {
        "words": subject.word_digest,
        "width": subject.lookup.dim,
        "vectors": read.vector_digest if score.reads in ("vectors", "untrained") else None,
        "tokens": subject.tokens if score.reads == "tokens" else None,
        "mismatch": subject.mismatch if score.reads == "vectors" else None,
        "measure": [measure.name, str(measure.version)],
        "settings": str(measure.changed(settings)),
        "seed": seed if measure.seeded or (control and control.seeded) else None,
        "control": [control.name, str(control.version)] if control else None,
    }


def _code() -> str:
    """Return a digest of the code that computes scores, with its constants as they are now set."""
    modules = [relin.scoring.controls, *filter(inspect.ismodule, vars(relin.measures).values())]
    constants = {
        f"{module.__name__}.{name}": repr(value)
        for module in modules
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float | tuple)
    }
    sources = source_digest("measures/*.py", "scoring/*.py", "embeddings/embedder.py")
    return digest([sources, constants, versions("numpy", "scipy", "highspy")])


def _measured(
    key: str, measure: Measure, data: Embedded, seed: int, settings: Settings, code: str
) -> tuple[str, Record | RelinError]:
    """Run a measure, in this process or in a worker."""
    if code != _code():
        return key, RelinError("the worker has other constants, or other versions of libraries")
    try:
        return key, _record(measure.run(data, seed, settings))
    except Exception as error:  # one score must not lose the others
        return key, _blamed(error, f"the measure {measure.name}")


def _blamed(error: Exception, where: str) -> RelinError:
    if isinstance(error, RelinError):
        return RelinError(str(error))
    return RelinError(f"{where} raised {type(error).__name__}: {error}")


def _record(result: Result) -> Record:
    record: Record = {name: float(getattr(result, name)) for name in ("value", "low", "high")}
    record["note"] = str(result.note)
    for name in ("pair_values", "resamples"):
        if (values := getattr(result, name)) is not None:
            record[name] = np.asarray(values, dtype=float).tolist()
    return result.columns | record
