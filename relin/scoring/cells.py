"""One cell of a sweep: a relation, some vectors, a family of measures and a seed.

A finished cell is cached under a digest of all that decides it, the code included.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from relin.embeddings import Label
from relin.measures import catalogue
from relin.measures.catalogue import Record, Settings
from relin.measures.embedded import Embedded, Undefined
from relin.relations import Relation
from relin.scoring.vectors import control_of
from relin.storage import cache_folder, digest

#: A record for each measure, or the cause of a failure.
Outcome = dict[str, Record] | str


@cache
def code_digest() -> str:
    package = Path(catalogue.__file__).parents[1]
    files = [*package.glob("measures/*.py"), package / "embeddings/noise.py"]
    files.append(package / "scoring/vectors.py")
    return digest([file.read_text(encoding="utf-8") for file in sorted(files)])


def array_digest(array: np.ndarray) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


@dataclass(frozen=True)
class Subject:
    """A relation in an embedding. `words` are the rows of `data.vectors`."""

    relation: Relation
    label: Label
    words: Sequence[str]
    data: Embedded

    @cached_property
    def shape_digest(self) -> str:
        """Of all but the vectors' values, so that models of one width share their noise."""
        arrays = [array_digest(self.data.pairs), array_digest(self.data.known)]
        return digest([self.words, self.data.vectors.shape, arrays])

    @cached_property
    def vector_digest(self) -> str:
        return array_digest(self.data.vectors)


@dataclass(frozen=True)
class Task:
    """What a worker needs, and no more: it reads no file and loads no model."""

    family: str
    data: Embedded
    seed: int
    settings: Settings
    code: str

    def run(self) -> Outcome:
        if self.code != code_digest():
            return "the worker runs another version of relin"
        try:
            return catalogue.compute(self.family, self.data, self.seed, self.settings)
        except Undefined as cause:
            return str(cause)
        except Exception as error:  # one cell must not lose the others
            return f"{type(error).__name__}: {error}"


@dataclass(frozen=True)
class Cell:
    subject: Subject
    control: str  #: empty for the model itself
    family: str
    seed: int
    settings: Settings

    @cached_property
    def path(self) -> Path:
        seed = self.seed if self.control or self.family in catalogue.SEEDED else None
        vectors = None if self.control == "noise" else self.subject.vector_digest
        what = [self.family, self.settings.of(self.family), self.control, seed]
        key = digest([code_digest(), self.subject.shape_digest, vectors, what])
        return cache_folder("cells") / f"{key}.json"

    def task(self) -> Task:
        data = self.subject.data
        if self.control:
            data = control_of(data, self.subject.words, self.control, self.seed)
        return Task(self.family, data, self.seed, self.settings, code_digest())
