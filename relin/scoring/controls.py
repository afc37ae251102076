"""Controls: vectors that know nothing of the relation, to score beside a model's."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from relin.embeddings import Noise
from relin.embeddings.embedder import random_vector
from relin.errors import RelinError, one_of, warn
from relin.measures.embedded import Embedded, unit
from relin.measures.measure import distinct, name_of, takes_seed
from relin.options import listed
from relin.scoring.columns import COLUMNS, DETAILS, LINKS
from relin.storage import digest

READS = ("vectors", "untrained", "tokens", "width", "words")
SPELLING_WIDTH, LONGEST_GRAM = 1024, 4


@dataclass(frozen=True, eq=False)
class Control:
    """A function that returns other vectors for a relation's words, one for each row of the old.

    The function is given `data`, an `Embedded`. If it also has a parameter `seed`, it is drawn
    `control_seeds` times, unless it is `paired`.

    Example:
        >>> mirror = relin.Control(lambda data: -data.vectors, name="mirror")
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> table = relin.score(capitals, "random:8", "ocs", controls=mirror)
        >>> table["mirror"].equals(table["value"])
        True
    """

    function: Callable[..., Any]
    _: KW_ONLY
    name: str = ""  #: In the column `control`, or as a column. By default the function's own.
    title: str = ""  #: In a notebook's tables and legends. By default the name.
    #: With a version, results are cached under it and the name. Change it with the function.
    version: str | int | None = None
    #: What its vectors follow from, besides the words: the model's "vectors", those of its network
    #: "untrained", its "tokens" and width, its "width" alone, or only the "words". For the last
    #: three `data.vectors` holds zeros.
    reads: str = "vectors"
    #: Draw it once for each seed of the model, on the same folds, so that the two can be compared
    #: head by head. A function without `seed` always is.
    paired: bool = False

    def __post_init__(self) -> None:
        name = self.name or name_of(self.function, "control")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "title", self.title or name)
        object.__setattr__(self, "reads", one_of("input of a control", self.reads, READS))
        object.__setattr__(self, "paired", self.paired or not self.seeded)

    @cached_property
    def seeded(self) -> bool:
        return takes_seed(self.function)

    def warn_not_run(self, model: object) -> None:
        warn(f"The control {self.name} is not run: relin cannot rebuild {model}.")

    def draw(self, data: Embedded, seed: int) -> Embedded:
        """The same relation in this control's vectors."""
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


def spelling(data: Embedded) -> np.ndarray:
    """Each word's runs of one to four letters, hashed. They know letters, and no meaning."""
    rows, codes = [], []
    for row, word in enumerate(data.words):
        marked = f"<{word.casefold()}>"
        grams = [
            marked[start : start + length]
            for length in range(1, LONGEST_GRAM + 1)
            for start in range(len(marked) - length + 1)
        ]
        codes += [zlib.crc32(gram.encode(errors="replace")) for gram in grams]
        rows += [row] * len(grams)
    hashes, vectors = np.array(codes), np.zeros((len(data.words), SPELLING_WIDTH), np.float32)
    np.add.at(vectors, (rows, hashes % SPELLING_WIDTH), np.where(hashes >> 31, 1, -1).astype("f4"))
    return unit(vectors)


def tokens(data: Embedded, seed: int) -> np.ndarray:
    """The mean of a random vector for each of the word's tokens. They know how words are cut."""
    dim, pieces = data.vectors.shape[1], {token for word in data.tokens for token in word}
    table = {token: random_vector(f"token {token!r}", dim, seed) for token in pieces}
    return np.array([sum(table[token] for token in word) / len(word) for word in data.tokens])


def untrained(data: Embedded) -> np.ndarray:
    """The same reading of the same architecture, with random weights."""
    return data.vectors


CONTROLS = MappingProxyType(
    {
        "noise": Control(noise, title="Noise", version=1, reads="width"),
        "shuffled": Control(shuffled, version=1),
        "spelling": Control(spelling, title="Spelling", version=1, reads="words"),
        "tokens": Control(tokens, version=1, reads="tokens", paired=True),
        "untrained": Control(untrained, version=1, reads="untrained"),
    }
)

OneControl: TypeAlias = str | Control | Callable[..., Any]
Controls: TypeAlias = OneControl | Sequence[OneControl]


def controls_of(given: Controls, taken: Sequence[str] = ()) -> list[Control]:
    """Return the controls that a caller listed as names, functions or objects.

    None may be named like a column: one of a sweep's, or one of those `taken`.
    """
    controls = distinct(listed(given), Control, CONTROLS)
    for control in controls:
        if control.name in [*COLUMNS, *DETAILS, *LINKS, *taken, "label", "series", "name"]:
            raise RelinError(f"A control cannot be named {control.name!r}, as a column is.")
    return controls
