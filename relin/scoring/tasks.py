"""One task of a sweep: a relation in some vectors, a measure and a seed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from relin.errors import RelinError
from relin.measures.embedded import Embedded
from relin.measures.measure import Measure
from relin.measures.result import Result
from relin.measures.settings import Settings
from relin.scoring.controls import Control
from relin.scoring.fingerprint import code_digest
from relin.scoring.subjects import Subject
from relin.storage import digest

#: A `Result` as plain JSON values, by column.
Record = dict[str, Any]


class Failure(NamedTuple):
    cause: str

    @classmethod
    def of(cls, error: Exception, where: str) -> "Failure":
        if isinstance(error, RelinError):
            return cls(str(error))
        return cls(f"{where} raised {type(error).__name__}: {error}")


Outcome = Record | Failure


@dataclass(frozen=True)
class Work:
    """What a worker needs, and no more: it reads no file and loads no model."""

    measure: Measure
    data: Embedded
    seed: int
    settings: Settings
    code: str

    def run(self) -> Outcome:
        if self.code != code_digest():
            return Failure("the worker runs another version of relin")
        try:
            return record_of(self.measure.run(self.data, self.seed, self.settings))
        except Exception as error:  # one task must not lose the others
            return Failure.of(error, f"the measure {self.measure.name}")


@dataclass(frozen=True, eq=False)
class Task:
    subject: Subject
    control: Control | None  #: None for the model itself
    measure: Measure
    seed: int
    settings: Settings
    code: str  #: the `code_digest` of the relin that planned it

    @property
    def reads(self) -> str:
        return self.control.reads if self.control else "vectors"

    @property
    def cacheable(self) -> bool:
        """Code can change under one name, so only a declared version vouches for it."""
        versioned_control = self.control is None or self.control.version is not None
        return self.measure.version is not None and versioned_control

    @cached_property
    def key(self) -> str:
        """A digest of all that decides the outcome."""
        subject, control, measure = self.subject, self.control, self.measure
        return digest(
            {
                "code": self.code,
                "shape": subject.shape_digest,
                "vectors": subject.vector_digest if self.reads == "vectors" else None,
                "tokens": subject.tokens if self.reads == "tokens" else None,
                "measure": [measure.name, str(measure.version)],
                "settings": str(measure.changed(self.settings)),
                "control": [control.name, str(control.version)] if control else None,
                "seed": self.seed if control or measure.seeded else None,
            }
        )

    def work(self) -> Work | Failure:
        data = self.subject.embedded(self.reads)
        if self.control:
            try:
                data = self.control.draw(data, self.seed)
            except Exception as error:  # one task must not lose the others
                return Failure.of(error, f"the control {self.control.name}")
        return Work(self.measure, data, self.seed, self.settings, self.code)


def record_of(result: Result) -> Record:
    record: Record = {name: float(getattr(result, name)) for name in ("value", "low", "high")}
    record["note"] = str(result.note)
    for name in ("pair_values", "resamples"):
        if (values := getattr(result, name)) is not None:
            record[name] = np.asarray(values, dtype=float).tolist()
    return result.columns | record
