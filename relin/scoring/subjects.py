"""A relation in one embedding: the models of a run, their vectors, and warnings about those."""

import copy
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from relin.embeddings import (
    Embedder,
    Label,
    Noise,
    is_transformer,
    label_of,
    load_embedder,
    load_layers,
)
from relin.embeddings.embedder import rereads
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, warn
from relin.measures.embedded import Embedded
from relin.options import listed
from relin.relations import Relation
from relin.scoring.controls import Control
from relin.storage import digest

Pieces = tuple[int | str, ...]
OTHER_SPACE = 2**48  #: is added to a control's seed for heads in a space of their own
TEXTS_AT_A_TIME = 2048
MANY_UNKNOWN = 0.1
#: So many dimensions dominate if they hold this share of the variance.
FEW_DIMENSIONS, MOST_VARIANCE = 3, 0.5
#: A vector dominates if it is this many times the median length.
LONG = 10
#: With fewer dimensions or words than this, a few of them hold most of the variance by chance.
ENOUGH = 20


def with_options(models: Sequence[Any]) -> list[tuple[Any, bool]]:
    """Each model, and whether the layers and options are for it.

    They are for the transformers. With no transformer they are a mistake, which loading reports.
    """
    if not models:
        raise RelinError("Expected at least one model.")
    mixed = any(map(is_transformer, models))
    return [(model, is_transformer(model) or not mixed) for model in models]


def load_models(models: Any, layers: Any = (), **options: Any) -> list[Embedder]:
    """An embedder for each model and layer."""
    embedders = []
    for model, has_options in with_options(listed(models)):
        if has_options:
            embedders += load_layers(model, listed(layers), **options)
        else:
            embedders.append(load_embedder(model))
    return embedders


class Lookup:
    """An embedder's vectors, computed once and in large batches.

    It keeps a digest of each. The vectors themselves are held only if the embedder cannot reread
    them, or while whole batches fit in `room` bytes.
    """

    def __init__(self, embedder: Embedder, label: Label | None = None, room: int = 0) -> None:
        self.embedder, self.label, self._room = embedder, label or label_of(embedder), room
        self.dim = 0  #: the width, once any text is fetched
        self._digests: dict[str, bytes] = {}  #: empty for a vector that is not finite
        self._vectors: dict[str, np.ndarray] = {}
        self._known: dict[str, bool] = {}
        self._tokens: dict[str, Pieces] = {}

    def knows(self, text: str) -> bool:
        if text not in self._known:
            knows = getattr(self.embedder, "knows", None)
            self._known[text] = knows is None or bool(knows(text))
        return self._known[text]

    def fetch(self, texts: Iterable[str]) -> None:
        if not (missing := [text for text in dict.fromkeys(texts) if text not in self._digests]):
            return
        if isinstance(self.embedder, Transformer):
            self.embedder.prefetch(missing)
        step = TEXTS_AT_A_TIME if rereads(self.embedder) else len(missing)
        count = len(self._vectors) + len(missing)
        for part in (missing[start : start + step] for start in range(0, len(missing), step)):
            vectors = np.ascontiguousarray(self.embedder.embed(part))
            if vectors.ndim != 2 or len(vectors) != len(part) or not vectors.size:
                raise RelinError(
                    f"{self.label} gave an array of shape {vectors.shape} for {len(part)} "
                    "texts; expected one row for each."
                )
            self.dim, kind = vectors.shape[1], vectors.dtype.char.encode()
            for text, row, finite in zip(part, vectors, np.isfinite(vectors).all(1), strict=True):
                self._digests[text] = kind + hashlib.sha256(row.data).digest() if finite else b""
            if not rereads(self.embedder) or count * vectors[0].nbytes <= self._room:
                self._vectors.update(zip(part, vectors, strict=True))

    def digests(self, texts: Sequence[str]) -> list[bytes]:
        """For each text, what tells its vector from all others."""
        self.fetch(texts)
        digests = [self._digests[text] for text in texts]
        if not all(digests):
            raise RelinError(f"the vector of {texts[digests.index(b'')]!r} is not finite")
        return digests

    def digest(self, texts: Sequence[str]) -> str:
        """Of all these texts' vectors."""
        return hashlib.sha256(b"".join(self.digests(texts))).hexdigest()

    def rows(self, texts: Sequence[str]) -> np.ndarray:
        """A new array, with the vector of each text."""
        self.digests(texts)
        if rereads(self.embedder) and not self._holds(texts):
            return self.embedder.embed(texts)
        return np.array([self._vectors[text] for text in texts])

    def _holds(self, texts: Sequence[str]) -> bool:
        return len(texts) > 0 and all(text in self._vectors for text in texts)

    def tokens(self, texts: Sequence[str]) -> list[Pieces]:
        """The pieces that the embedder cuts each text into. Most take a text whole."""
        if not hasattr(self.embedder, "tokens"):
            return [(text,) for text in texts]
        if missing := [text for text in dict.fromkeys(texts) if text not in self._tokens]:
            self._tokens.update(
                zip(missing, map(tuple, self.embedder.tokens(missing)), strict=True)
            )
        return [self._tokens[text] for text in texts]

    @cached_property
    def untrained(self) -> "Lookup | None":
        """The same reading of the model's network with random weights, if it has one."""
        embedder = self.embedder.untrained() if hasattr(self.embedder, "untrained") else None
        if embedder is None:
            return None
        other = Lookup(embedder, self.label)
        other.fetch(self._digests)
        return other

    def rivals(self, words: Sequence[str], candidates: Sequence[str]) -> list[str]:
        """The known candidates that are not one of `words`, in this spelling or another.

        In a lower-case table `paris` is `Paris`. As a candidate it would steal the right answer.
        """
        known = [word for word in candidates if self.knows(word)]
        self.fetch([*words, *known])
        own = set(self.digests(words))
        return [word for word in known if self._digests[word] not in own]


class Labeller:
    """Gives each of a run's models a label that no other has."""

    def __init__(self) -> None:
        self._seen: list[Embedder] = []

    def label(self, embedder: Any) -> Label | None:
        """A label that no earlier embedder has, or None if this one is a repeat."""
        label = label_of(embedder)
        namesakes = [other for other in self._seen if str(label_of(other)) == str(label)]
        if any(_same(other, embedder) for other in namesakes):
            return None
        self._seen.append(embedder)
        return replace(label, model=f"{label.model} #{len(namesakes) + 1}") if namesakes else label


def lookups(embedders: list[Embedder], seeds: list[int]) -> Iterator[tuple[Lookup, list[int]]]:
    """Each distinct embedder, with the seeds to run it on. Noise is drawn anew for each seed."""
    labeller = Labeller()
    for embedder in embedders:
        label = labeller.label(embedder)
        if label is None:
            continue
        if isinstance(embedder, Noise):
            for seed in seeds:
                yield Lookup(Noise(embedder.dim, embedder.seed + seed), label), [seed]
        else:
            yield Lookup(embedder, label), seeds


def _same(one: Embedder, other: Embedder) -> bool:
    label = label_of(one)
    identified = bool(label.revision) or isinstance(one, Noise)
    return one is other or (identified and label == label_of(other))


class Subject:
    """A relation in one embedding: what a measure is run on.

    Its words are the relation's own, and then any candidates. It holds no vectors: many relations
    share the candidates, so each task gathers its own copy.
    """

    def __init__(self, relation: Relation, lookup: Lookup, candidates: Sequence[str] = ()) -> None:
        self.relation, self.lookup, self.label = relation, lookup, lookup.label
        try:
            self.words = (*relation.words, *lookup.rivals(relation.words, candidates))
            self.vector_digest = lookup.digest(self.words)
        except RelinError as error:
            raise failure(relation, self.label, error) from None
        row = {word: n for n, word in enumerate(relation.words)}
        self.pairs = np.array([(row[head], row[tail]) for head, tail in relation.pairs])
        self.known = np.array([lookup.knows(word) for word in self.words])
        self.dim = lookup.dim
        #: Of all but the vectors, so that models share the controls that read none.
        self.word_digest = digest([self.words, _digest(self.pairs), _digest(self.known)])

    @property
    def widths(self) -> list[int]:
        """The width of each side."""
        return [self.dim]

    @property
    def unknown(self) -> float:
        """The share of the relation's words that the model does not know."""
        return float(1 - self.known[: len(self.relation.words)].mean())

    @property
    def mismatch(self) -> str:
        """Why there is nothing to score, if the model knows none of the words."""
        if self.unknown < 1:
            return ""
        reason = "the model knows none of the relation's words"
        embedder = self.lookup.embedder
        if hasattr(embedder, "examples") and (examples := embedder.examples()):
            return f"{reason}; its keys look like {', '.join(map(repr, examples))}"
        return reason

    @property
    def tokens(self) -> list[Pieces]:
        return self.lookup.tokens(self.words)

    def embedded(self, reads: str = "vectors") -> Embedded:
        """A new copy of its arrays, which a user's function is free to change.

        See `Control` for `reads`.
        """
        shape = (len(self.words), self.dim)
        vectors = self.lookup.rows(self.words) if reads == "vectors" else np.zeros(shape)
        tokens = self.tokens if reads == "tokens" else ()
        return Embedded(vectors, self.pairs.copy(), self.known.copy(), self.words, tokens)

    def drawn(self, control: Control, seed: int) -> Embedded:
        """The relation in a control's vectors."""
        if control.reads != "untrained":
            return control.draw(self.embedded(control.reads), seed)
        assert self.untrained, "`Plan` runs no such control on a model without a network"
        return control.draw(self.untrained.embedded(), seed)

    @cached_property
    def untrained(self) -> Self | None:
        """The same words in the model's network with random weights, if it has one."""
        if self.lookup.untrained is None:
            return None
        other = copy.copy(self)
        other.lookup = self.lookup.untrained
        other.vector_digest = other.lookup.digest(self.words)
        return other


class Apart(Subject):
    """A relation whose heads are read in one way, and whose tails and candidates in another."""

    def __init__(
        self, relation: Relation, heads: Subject, tails: Subject, two_spaces: bool
    ) -> None:
        """`heads` is of the heads alone. `tails` is of all words, or in two spaces of the tails."""
        self.relation, self.lookup, self.label = relation, tails.lookup, tails.label
        self.heads, self.tails, self.two_spaces = heads, tails, two_spaces
        self.words = tuple(dict.fromkeys([*relation.words, *tails.words]))
        row = {word: n for n, word in enumerate(self.words)}
        self.pairs = np.array([(row[head], row[tail]) for head, tail in relation.pairs])
        self._rows = {side: [row[word] for word in side.words] for side in (heads, tails)}
        self.known = np.ones(len(self.words), dtype=bool)
        for side, rows in self._rows.items():
            self.known[rows] &= side.known
        self.dim = tails.dim
        sides = [heads.word_digest, tails.word_digest, two_spaces]
        self.word_digest = digest([_digest(self.pairs), *sides])
        self.vector_digest = heads.vector_digest + tails.vector_digest

    @property
    def widths(self) -> list[int]:
        return [self.heads.dim, self.tails.dim]

    @property
    def mismatch(self) -> str:
        return self.heads.mismatch or self.tails.mismatch

    @property
    def tokens(self) -> list[Pieces]:
        return self.heads.tokens + self.tails.tokens

    def embedded(self, reads: str = "vectors") -> Embedded:
        return self._joined(self.heads.embedded(reads), self.tails.embedded(reads))

    def drawn(self, control: Control, seed: int) -> Embedded:
        if control.reads == "untrained":
            return super().drawn(control, seed)
        if control.reads == "words":  # it has one way to read a word
            blank = np.zeros((len(self.words), self.dim))
            return control.draw(Embedded(blank, self.pairs.copy(), self.known, self.words), seed)
        heads = self.heads.drawn(control, seed + OTHER_SPACE * self.two_spaces)
        return self._joined(heads, self.tails.drawn(control, seed))

    @cached_property
    def untrained(self) -> Self | None:
        """A side without a network stays as it is."""
        if not (self.heads.untrained or self.tails.untrained):
            return None
        sides = (side.untrained or side for side in (self.heads, self.tails))
        return type(self)(self.relation, next(sides), next(sides), self.two_spaces)

    def _joined(self, heads: Embedded, tails: Embedded) -> Embedded:
        """A word that one side does not read has zeros there."""
        head_side = np.zeros(
            (len(self.relation.words), heads.vectors.shape[1]), heads.vectors.dtype
        )
        vectors = np.zeros((len(self.words), tails.vectors.shape[1]), tails.vectors.dtype)
        head_side[self._rows[self.heads]] = heads.vectors
        vectors[self._rows[self.tails]] = tails.vectors
        pairs, known = self.pairs.copy(), self.known.copy()
        return Embedded(vectors, pairs, known, self.words, (), head_side, self.two_spaces)


def failure(relation: Relation, model: object, cause: object) -> RelinError:
    """An error that names the relation and the model."""
    return RelinError(f"Relation {relation.name!r} in {model}: {str(cause).rstrip('.')}.")


def _digest(array: np.ndarray) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.data).hexdigest()}"


class Checker:
    """Warns of each kind of trouble once for a model, in however many relations and layers."""

    def __init__(self) -> None:
        self._said: set[tuple[str, str]] = set()
        self._models: dict[str, Label] = {}  #: by the digest of some of their vectors

    def warn_of_copy(self, lookup: Lookup, relations: Sequence[Relation]) -> None:
        """Warn if an earlier model gave just these vectors, as two names for one checkpoint do."""
        if not (relations and (label := lookup.label).revision):
            return
        earlier = self._models.setdefault(lookup.digest(relations[0].words), label)
        if earlier.model != label.model and (label.model, "copy") not in self._said:
            self._said.add((label.model, "copy"))
            warn(
                f"{label} gives the same vectors as {earlier}, so their rows are one result and "
                "not two. Are they two names for the same weights?"
            )

    def warn_of(self, lookup: Lookup, relations: Sequence[Relation], dominance: bool) -> None:
        """Warn of unknown words, of words with one vector, and if asked of dominant dimensions."""
        label, messages = lookup.label, {}
        if unknown := [text for relation in relations if (text := _unknown(lookup, relation))]:
            messages["unknown"] = (
                f"{label} gives random vectors to unknown words: {_some(unknown)}."
            )
        if twins := [text for relation in relations for text in _twins(lookup, relation)]:
            messages["twins"] = f"{label} gives the same vector to {_some(twins)}."
        words = sorted({word for r in relations for word in r.words if lookup.knows(word)})
        if dominance and len(words) >= ENOUGH and (cause := _dominance(lookup, words)):
            messages["dominance"] = (
                f"In {label} {cause}, which can hide a relation. To weigh all dimensions alike, "
                "pass --standardise (standardise=True in Python)."
            )
        for kind, message in messages.items():
            if (label.model, kind) not in self._said:
                self._said.add((label.model, kind))
                warn(message)


def _unknown(lookup: Lookup, relation: Relation) -> str:
    missing = [word for word in relation.words if not lookup.knows(word)]
    share = len(missing) / len(relation.words)
    if MANY_UNKNOWN < share < 1:  # where it knows none, nothing is scored
        return f"{share:.0%} of {relation.name} (such as {missing[0]!r})"
    return ""


def _twins(lookup: Lookup, relation: Relation) -> list[str]:
    first_with: dict[bytes, str] = {}
    twins = []
    for word, vector in zip(relation.words, lookup.digests(relation.words), strict=True):
        first = first_with.setdefault(vector, word)
        if first != word:
            twins.append(f"{first!r} and {word!r} in {relation.name}")
    return twins


def _dominance(lookup: Lookup, words: list[str]) -> str:
    vectors = lookup.rows(words).astype(float)
    variances = np.sort(vectors.var(axis=0))
    few, total = variances[-FEW_DIMENSIONS:].sum(), variances.sum()
    if len(variances) >= ENOUGH and few > MOST_VARIANCE * total:
        share = few / total
        return f"{FEW_DIMENSIONS} of {len(variances)} dimensions hold {share:.0%} of the variance"
    lengths = np.linalg.norm(vectors, axis=1)
    median = np.median(lengths)
    if lengths.max() > LONG * median > 0:
        longest = words[lengths.argmax()]
        return f"the vector of {longest!r} is {lengths.max() / median:.0f} times the median length"
    return ""


def _some(items: list[str]) -> str:
    listed = "; ".join(items[:3])
    return f"{listed}; and {len(items) - 3} more" if len(items) > 3 else listed
