"""Controls: vectors that know nothing of the relation, to score beside a model's."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from relin.embeddings import Noise
from relin.errors import RelinError
from relin.measures.embedded import Embedded
from relin.measures.measure import name_of, takes_seed
from relin.storage import digest


@dataclass(frozen=True, eq=False)
class Control:
    """A function that returns other vectors for a relation's words, one for each row of the old.

    The function is given `data`, an `Embedded`. If it also has a parameter `seed`, it is drawn
    `control_seeds` times, and otherwise once.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    name: str = ""  #: In the column `control`, or as a column. By default the function's own.
    title: str = ""  #: In a notebook's tables and legends. By default the name.
    #: With a version, results are cached under it and the name. Change it with the function.
    version: str | int | None = None
    #: If False, `data.vectors` holds zeros, and all models of one width share the control.
    reads_vectors: bool = True

    def __post_init__(self) -> None:
        name = self.name or name_of(self.function, "control")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "title", self.title or name)

    @property
    def seeded(self) -> bool:
        return takes_seed(self.function)

    def draw(self, data: Embedded, seed: int) -> Embedded:
        vectors = np.asarray(self.function(data, seed=seed) if self.seeded else self.function(data))
        if vectors.ndim != 2 or len(vectors) != len(data.vectors):
            raise RelinError(
                f"expected the control {self.name} to give a vector for each of the "
                f"{len(data.vectors)} words, got an array of shape {vectors.shape}"
            )
        if not np.isfinite(vectors).all():
            raise RelinError(f"the control {self.name} gave a vector that is not finite")
        return replace(data, vectors=vectors)


def noise(data: Embedded, seed: int) -> np.ndarray:
    """Gaussian vectors of the model's width."""
    return Noise(data.vectors.shape[1], seed).embed(data.words)


def shuffled(data: Embedded, seed: int) -> np.ndarray:
    """The model's own vectors, dealt out at random. A made-up vector stays put."""
    own = np.unique(data.pairs)
    own = own[data.known[own]]
    # Seeded by the words, so that relations shuffle independently.
    entropy = digest(["shuffled", seed, [data.words[row] for row in own]])
    order = np.arange(len(data.words))
    order[own] = np.random.default_rng(int(entropy, 16)).permutation(own)
    return data.vectors[order]


CONTROLS = MappingProxyType(
    {
        "noise": Control(noise, title="Noise", version=1, reads_vectors=False),
        "shuffled": Control(shuffled, version=1),
    }
)
