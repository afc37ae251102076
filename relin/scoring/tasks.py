"""The tasks of `sweep` and `diagnose`: one measure on a relation, in a model or a control."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import relin.measures
import relin.scoring.controls
from relin.errors import RelinError, TextRefused, warn
from relin.measures.embedded import Embedded, Result
from relin.measures.measure import Measure, Settings
from relin.relations import RelationSet
from relin.runner import Failure, Outcome, Record, Runner, Work, Workers
from relin.scoring.controls import Control
from relin.scoring.subjects import Checker, Lookup, Subject, failure
from relin.storage import Owner, code_digest, digest

NETWORKS = ("vectors", "untrained")  #: what a control may read that comes out of a model


@dataclass(frozen=True, eq=False)
class ScoreTask:
    """One score to compute."""

    subject: Subject
    measure: Measure
    seed: int  #: of the measure, for its folds
    settings: Settings
    control: Control | None = None  #: None for the model itself
    draw: int = 0  #: the seed of the control

    @property
    def reads(self) -> str:
        return self.control.reads if self.control else "vectors"

    @property
    def cacheable(self) -> bool:
        """Whether its code has a version, since code can change under one name."""
        versioned_control = self.control is None or self.control.version is not None
        return self.measure.version is not None and versioned_control

    @property
    def owner(self) -> Owner | None:
        return self.subject.label.owner if self.reads in NETWORKS else None

    @property
    def size(self) -> int:
        return len(self.subject.pairs)

    @property
    def key(self) -> dict[str, Any]:
        subject, control, measure = self.subject, self.control, self.measure
        read = subject.untrained if self.reads == "untrained" else subject
        return {
            "words": subject.word_digest,
            "width": subject.widths,
            "vectors": read.vector_digest if read and self.reads in NETWORKS else None,
            "tokens": subject.tokens if self.reads == "tokens" else None,
            "measure": [measure.name, str(measure.version)],
            "settings": str(measure.changed(self.settings)),
            "seed": self.seed if measure.seeded else None,
            "control": [control.name, str(control.version)] if control else None,
            "draw": self.draw if control and control.seeded else None,
        }

    def work(self) -> Work | Failure:
        """The measure with its arrays, so that a worker reads no file and loads no model."""
        if self.control is None:
            data = self.subject.embedded()
        else:
            try:
                data = self.subject.drawn(self.control, self.draw)
            except Exception as error:  # one task must not lose the others
                return Failure.of(error, f"the control {self.control.name}")
        return partial(_measured, self.measure, data, self.seed, self.settings)


Done = tuple[ScoreTask, Record]  #: a task with its result


def _measured(measure: Measure, data: Embedded, seed: int, settings: Settings) -> Outcome:
    try:
        return _record(measure.run(data, seed, settings))
    except Exception as error:  # one task must not lose the others
        return Failure.of(error, f"the measure {measure.name}")


def _record(result: Result) -> Record:
    record: Record = {name: float(getattr(result, name)) for name in ("value", "low", "high")}
    record["note"] = str(result.note)
    for name in ("pair_values", "resamples"):
        if (values := getattr(result, name)) is not None:
            record[name] = np.asarray(values, dtype=float).tolist()
    return result.columns | record


def _code() -> str:
    """A digest of the code that computes scores, and of its constants as users may set them."""
    modules = [relin.scoring.controls, *filter(inspect.ismodule, vars(relin.measures).values())]
    constants = {
        f"{module.__name__}.{name}": repr(value)
        for module in modules
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float | tuple)
    }
    sources = code_digest("measures/*.py", "scoring/*.py", "embeddings/embedder.py")
    return digest([sources, constants])


RUNNER = Runner(code=_code, light=True)


class Plan:
    """The relations of one run. It finds their vectors, runs their tasks, and notes what fails."""

    def __init__(self, relations: RelationSet, workers: Workers) -> None:
        for relation in relations.values():
            relation.check_size()
        self.relations, self.workers = relations, workers
        self.failures: list[str] = []
        self.checker = Checker()

    def subjects(
        self,
        lookup: Lookup,
        controls: Sequence[Control],
        candidates: Sequence[str] = (),
        *,
        dominance: bool,
    ) -> list[tuple[Subject, Subject]]:
        """Each relation that the model can read, without and with the candidates."""
        with suppress(TextRefused):  # it is raised again below, for its own relation alone
            lookup.fetch(word for relation in self.relations.values() for word in relation.words)
        found = []
        for relation in self.relations.values():
            try:
                plain = Subject(relation, lookup)
                widened = Subject(relation, lookup, candidates) if candidates else plain
                found.append((plain, widened))
            except RelinError as error:
                self.failures.append(str(error))
        if any(control.reads == "tokens" for control in controls):
            lookup.tokens([word for _, widened in found for word in widened.words])
        readable = [plain.relation for plain, _ in found]
        self.checker.warn_of(lookup, readable, dominance)
        self.checker.warn_of_copy(lookup, readable)
        return found

    def possible(self, controls: Sequence[Control], subject: Subject | None) -> list[Control]:
        """The controls that this subject's model can have. Only a network can be untrained."""
        lacking = [control for control in controls if control.reads == "untrained"]
        if subject is None or not lacking or subject.untrained:
            return list(controls)
        warn(f"The control {lacking[0].name} is not run: relin cannot rebuild {subject.label}.")
        return [control for control in controls if control not in lacking]

    def run(self, tasks: Sequence[ScoreTask]) -> dict[ScoreTask, Record]:
        """The record of each task that did not fail, in their order."""
        void = {task for task in tasks if task.reads == "vectors" and task.subject.mismatch}
        real = [task for task in tasks if task not in void]
        outcomes = dict(zip(real, RUNNER.finish(real, self.workers, "Scores"), strict=True))
        records = {}
        for task in tasks:
            subject = task.subject
            if task in void:
                records[task] = _record(Result(np.nan, note=subject.mismatch))
            elif isinstance(outcome := outcomes[task], Failure):
                self.failures.append(str(failure(subject.relation, subject.label, outcome.cause)))
            else:
                records[task] = outcome
        return records
