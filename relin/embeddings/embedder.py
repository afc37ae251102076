"""What relin asks of a source of vectors, how one is labelled, and the simplest one: noise."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, runtime_checkable

import numpy as np

from relin.errors import RelinError, TextRefused
from relin.storage import Owner

#: What readers call the models that the paper uses.
PAPER_NAMES = {"glove": "GloVe", "roberta": "RoBERTa", "modernbert": "ModernBERT"}
#: A notebook goes on without one of these if it cannot be downloaded.
BOOK_NAMES = PAPER_NAMES | {"openai-community/gpt2": "GPT-2"}


@runtime_checkable
class Embedder(Protocol):
    """Anything with this method can be scored.

    It may also have a `label` (a `Label`) or a `name`, and a method `knows(text)` if it makes up
    vectors for texts that it does not know. With a method `tokens(texts)`, which lists the pieces
    of each text, the control `tokens` has something to go on. With a method `vocabulary()`, which
    lists its words, a verdict makes its rules find each tail among those.
    """

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """An (n, d) array with one row for each text."""
        ...


@dataclass(frozen=True)
class Label:
    """Which vectors these are: the columns of the same names in a table of results."""

    model: str
    revision: str = ""  #: a hub commit, or the SHA-256 of a file or folder
    layer: int | str | None = None
    options: str = ""  #: those that differ from the defaults

    @property
    def owner(self) -> Owner | None:
        """Whose the cached work on these vectors is, if they have a name that lasts."""
        return Owner(self.model, self.revision) if self.revision else None

    def __str__(self) -> str:
        layer = "" if self.layer in (None, -1, "") else f"layer {self.layer}"
        details = ", ".join(filter(None, [layer, self.options]))
        return f"{self.model} ({details})" if details else self.model


def label_of(embedder: Embedder) -> Label:
    label = getattr(embedder, "label", None)
    name = str(getattr(embedder, "name", type(embedder).__name__))
    return label if isinstance(label, Label) else Label(name)


def key_of(embedder: Embedder) -> Any:
    """All that decides an embedder's vectors, or None if it has no name that lasts.

    A user's wrapper or subclass may give other vectors, so it does not get its base's key.
    """
    return embedder.cache_key if "cache_key" in vars(type(embedder)) else None  # type: ignore[attr-defined]


def vectors_of(embedder: Embedder, texts: Sequence[str]) -> np.ndarray:
    """Embed some texts, and check that each has a row of finite numbers."""
    vectors = np.asarray(embedder.embed(texts))
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.shape[1]:
        raise RelinError(
            f"{label_of(embedder)} gave an array of shape {vectors.shape} for {len(texts)} texts; "
            "expected one row for each."
        )
    if not (is_finite := np.isfinite(vectors).all(axis=1)).all():
        raise TextRefused(f"the vector of {texts[is_finite.argmin()]!r} is not finite")
    return vectors


def tokens_of(embedder: Embedder, texts: Sequence[str]) -> Sequence[Sequence[int | str]]:
    """The pieces that an embedder cuts each text into. Most take a text whole."""
    return embedder.tokens(texts) if hasattr(embedder, "tokens") else [[text] for text in texts]


def token_counts(embedder: Embedder, texts: Sequence[str]) -> list[int]:
    """How many pieces each text has, whichever of them are pooled."""
    pieces = getattr(embedder, "pieces", None)
    return list(map(len, pieces(texts) if callable(pieces) else tokens_of(embedder, texts)))


def identities_of(embedder: Embedder, texts: Sequence[str]) -> list[Hashable]:
    """For each text, what tells it from the others in a model: its tokens, or else its vector."""
    if callable(identities := getattr(embedder, "identities", None)):
        return identities(texts)
    return [hash(row.tobytes()) for row in vectors_of(embedder, texts)] if texts else []


def known_to(embedder: Embedder, texts: Sequence[str]) -> list[str]:
    """Those of the texts for which a model has a vector that is not made up."""
    if callable(spellable := getattr(embedder, "spellable", None)):  # a transformer's, in one batch
        return spellable(texts)
    return list(filter(embedder.knows, texts) if hasattr(embedder, "knows") else texts)


def sample_of_keys(embedder: Embedder) -> str:
    """For a message on unknown words: how a table spells its own, if the model is one."""
    examples = embedder.examples() if hasattr(embedder, "examples") else []
    return f"; its keys look like {', '.join(map(repr, examples))}" if examples else ""


def left_out(count: int, total: int, unknown: Iterable[str]) -> str:
    """A note on the pairs that a model cannot be asked."""
    return (
        f"left out {count:,} of its {total:,} pairs, which have a word that the model does not "
        f"know, such as {min(unknown)!r}"
    )


def rereads(embedder: Embedder) -> bool:
    """Whether it gives a vector again at little cost, so that nothing else need hold that."""
    return getattr(embedder, "rereads", False) is True


def checked_texts(texts: Sequence[str]) -> list[str]:
    if isinstance(texts, str):
        raise RelinError(f"Expected a list of texts, such as [{texts!r}], got one string.")
    texts = list(texts)
    for text in texts:
        if not isinstance(text, str) or not text.strip():
            raise RelinError(f"Expected a text to embed, got {text!r}.")
    return texts


@lru_cache(4096)  # each measure of a relation asks for the same noise
def random_vector(text: str, dim: int, seed: int = 0) -> np.ndarray:
    """A standard normal vector that depends only on the text and the seed."""
    entropy = int.from_bytes(hashlib.sha256(f"{seed}:{text}".encode()).digest()[:16])
    vector = np.random.default_rng(entropy).standard_normal(dim, dtype=np.float32)
    vector.flags.writeable = False
    return vector


class Noise:
    """Vectors that know nothing: each text has its own fixed random one."""

    rereads = True

    def __init__(self, dim: int, seed: int = 0) -> None:
        self.dim, self.seed = dim, seed
        self.label = Label(f"random:{dim}", options=f"seed={seed}" if seed else "")

    @property
    def cache_key(self) -> str:
        return repr(self.label)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        texts = checked_texts(texts)
        vectors = np.empty((len(texts), self.dim), dtype=np.float32)
        for row, text in enumerate(texts):
            vectors[row] = random_vector(text, self.dim, self.seed)
        return vectors
