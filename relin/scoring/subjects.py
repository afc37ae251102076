"""A relation in one embedding: what a measure is run on."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from relin.errors import RelinError, TextRefused
from relin.measures.embedded import Embedded
from relin.relations import Relation, RelationSet
from relin.scoring.vectors import Lookup, Tokens
from relin.storage import digest


class Subject:
    """Its words are the relation's own, and then any candidates.

    It holds no vectors. Many relations share the candidates, so each task gathers its own copy.
    """

    def __init__(self, relation: Relation, lookup: Lookup, candidates: Sequence[str] = ()) -> None:
        self.relation, self.lookup, self.label = relation, lookup, lookup.label
        try:
            self.words = (*relation.words, *lookup.rivals(relation.words, candidates))
            vectors = lookup.rows(self.words)
        except RelinError as error:
            raise failure(relation, self.label, error) from None
        row = {word: n for n, word in enumerate(relation.words)}
        self.pairs = np.array([(row[head], row[tail]) for head, tail in relation.pairs])
        self.known = np.array([lookup.knows(word) for word in self.words])
        self.dim = vectors.shape[1]
        #: Of all but the vectors' values, so that models of one width share their noise.
        self.shape_digest = digest([self.words, self.dim, _digest(self.pairs), _digest(self.known)])
        self.vector_digest = _digest(vectors)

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
    def tokens(self) -> list[Tokens]:
        return self.lookup.tokens(self.words)

    def embedded(self, reads: str = "vectors") -> Embedded:
        """A new copy, which a user's function is free to change. See `Control` for `reads`."""
        shape = (len(self.words), self.dim)
        vectors = self.lookup.rows(self.words) if reads == "vectors" else np.zeros(shape)
        tokens = self.tokens if reads == "tokens" else ()
        return Embedded(vectors, self.pairs.copy(), self.known.copy(), self.words, tokens)


def subjects_of(
    lookup: Lookup, relations: RelationSet, candidates: Sequence[str] = ()
) -> tuple[list[tuple[Subject, Subject]], list[str]]:
    """Each relation without and with the candidates, and a message for each that has no vectors."""
    with suppress(TextRefused):  # it is raised again below, for its own relation alone
        lookup.fetch(word for relation in relations.values() for word in relation.words)
    subjects, failures = [], []
    for relation in relations.values():
        try:
            plain = Subject(relation, lookup)
            subjects.append((plain, Subject(relation, lookup, candidates) if candidates else plain))
        except RelinError as error:
            failures.append(str(error))
    return subjects, failures


def failure(relation: Relation, model: object, cause: object) -> RelinError:
    return RelinError(f"Relation {relation.name!r} in {model}: {str(cause).rstrip('.')}.")


def _digest(array: np.ndarray) -> str:
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.data).hexdigest()}"
