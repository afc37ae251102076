"""Look up a relation's words in a model, and give the measures their arrays."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from relin.embeddings import Embedder, Label, Noise, label_of
from relin.embeddings.embedder import known_to, rereads, sample_of_keys, tokens_of, vectors_of
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, TextRefused
from relin.measures.embedded import Embedded
from relin.relations import Relation
from relin.storage import digest

TEXTS_AT_A_TIME = 2048


class Lookup:
    """An embedder's vectors, computed once and in large batches.

    It keeps a digest of each. It holds the vectors only if the embedder cannot reread them.
    """

    def __init__(self, embedder: Embedder, label: Label | None = None) -> None:
        self.embedder, self.label = embedder, label or label_of(embedder)
        self.dim = 0  #: the width, once any text is fetched
        self._digests: dict[str, bytes] = {}
        self._vectors: dict[str, np.ndarray] = {}

    def fetch(self, texts: Iterable[str]) -> None:
        """Embed those texts that are new."""
        if not (missing := [text for text in dict.fromkeys(texts) if text not in self._digests]):
            return
        if isinstance(self.embedder, Transformer):
            self.embedder.prefetch(missing)
        step = TEXTS_AT_A_TIME if rereads(self.embedder) else len(missing)
        for part in (missing[start : start + step] for start in range(0, len(missing), step)):
            vectors = np.ascontiguousarray(vectors_of(self.embedder, part))
            self.dim, kind = vectors.shape[1], vectors.dtype.char.encode()
            for text, row in zip(part, vectors, strict=True):
                self._digests[text] = kind + hashlib.sha256(row.data).digest()
            if not rereads(self.embedder):
                self._vectors.update(zip(part, vectors, strict=True))

    def prefetch(self, texts: Sequence[str]) -> None:
        """Embed and tokenize the texts of many relations at once, which is faster."""
        with suppress(TextRefused):  # it is raised again for its own relation alone
            self.fetch(texts)
            self.known(texts)

    def digests(self, texts: Sequence[str]) -> list[bytes]:
        """Return a digest of each text's vector."""
        self.fetch(texts)
        return [self._digests[text] for text in texts]

    def digest(self, texts: Sequence[str]) -> str:
        """Return one digest of all these texts' vectors."""
        return hashlib.sha256(b"".join(self.digests(texts))).hexdigest()

    def rows(self, texts: Sequence[str]) -> np.ndarray:
        """Return a new array with the vector of each text."""
        self.fetch(texts)
        if rereads(self.embedder):
            return self.embedder.embed(texts)
        return np.array([self._vectors[text] for text in texts])

    def tokens(self, texts: Sequence[str]) -> list[tuple[int | str, ...]]:
        """Return the pieces that the embedder cuts each text into. Most take a text whole."""
        return list(map(tuple, tokens_of(self.embedder, texts))) if texts else []

    def known(self, texts: Sequence[str]) -> np.ndarray:
        """Return whether the model knows each text."""
        known = set(known_to(self.embedder, texts))
        return np.array([text in known for text in texts], dtype=bool)

    def first_spellings(self, texts: Sequence[str]) -> np.ndarray:
        """Return for each text the position of the first that is the same word to the model.

        In a lower-case table `paris` is `Paris`. A transformer tells by their tokens too, since the
        batch changes how a vector is rounded.
        """
        vectors = self.digests(texts)
        identities = getattr(self.embedder, "identities", list)(texts)
        by_vector, by_identity = dict[bytes, int](), dict[Hashable, int]()
        firsts = []
        for position, (vector, identity) in enumerate(zip(vectors, identities, strict=True)):
            first = by_identity.get(identity, by_vector.get(vector, position))
            by_identity[identity] = by_vector.setdefault(vector, first)
            firsts.append(first)
        return np.array(firsts)

    @cached_property
    def untrained(self) -> "Lookup | None":
        """The same reading of the model's network with random weights, if it has one."""
        embedder = self.embedder.untrained() if hasattr(self.embedder, "untrained") else None
        if embedder is None:
            return None
        other = Lookup(embedder, self.label)
        other.fetch(self._digests)
        return other


def lookups(embedders: list[Embedder], seeds: Sequence[int]) -> Iterator[tuple[Lookup, list[int]]]:
    """Yield each distinct embedder under a label of its own, with the seeds to run it on."""
    seen: list[Embedder] = []
    for embedder in embedders:
        label = label_of(embedder)
        namesakes = [other for other in seen if str(label_of(other)) == str(label)]
        is_identified = bool(label.revision) or isinstance(embedder, Noise)
        if any(each is embedder or is_identified and label_of(each) == label for each in namesakes):
            continue
        seen.append(embedder)
        if namesakes:
            label = replace(label, model=f"{label.model} #{len(namesakes) + 1}")
        if isinstance(embedder, Noise):  # which is drawn anew for each seed
            for seed in seeds:
                yield Lookup(Noise(embedder.dim, embedder.seed + seed), label), [seed]
        else:
            yield Lookup(embedder, label), list(seeds)


@dataclass(frozen=True, eq=False)
class RelationInModel:
    """A relation's words and pairs, as one model knows them.

    It holds no vectors: many relations share the candidates, so each score gathers its own copy.
    """

    relation: Relation
    lookup: Lookup
    words: tuple[str, ...]  #: The relation's own, and then any candidates.
    pairs: np.ndarray  #: As in `Embedded`, and so are the next two.
    known: np.ndarray
    repeated: np.ndarray
    mismatch: str  #: Why there is nothing to score, if the model knows none of the words.

    @property
    def unknown(self) -> float:
        """The share of the relation's words that the model does not know."""
        return float(1 - self.known[: len(self.relation.words)].mean())

    @cached_property
    def word_digest(self) -> str:
        """A digest of all but the vectors, so that models share the controls that read none."""
        arrays = self.pairs.tobytes() + self.known.tobytes() + self.repeated.tobytes()
        return digest([self.words, hashlib.sha256(arrays).hexdigest()])

    @cached_property
    def vector_digest(self) -> str:
        return self.lookup.digest(self.words)

    @cached_property
    def tokens(self) -> list[tuple[int | str, ...]]:
        return self.lookup.tokens(self.words)

    @cached_property
    def untrained(self) -> "RelationInModel":
        """The same words in the model's network with random weights."""
        assert self.lookup.untrained, "no such control is run on a model without a network"
        return replace(self, lookup=self.lookup.untrained)

    def embedded(self, reads: str = "vectors") -> Embedded:
        """Return new arrays, which a user's function is free to change. `reads` is a control's."""
        if reads == "untrained":
            return self.untrained.embedded()
        shape = (len(self.words), self.lookup.dim)
        return Embedded(
            vectors=self.lookup.rows(self.words) if reads == "vectors" else np.zeros(shape),
            pairs=self.pairs.copy(),
            known=self.known.copy(),
            words=self.words,
            tokens=self.tokens if reads == "tokens" else (),
            repeated=self.repeated.copy(),
        )


def look_up(relation: Relation, lookup: Lookup, candidates: Sequence[str] = ()) -> RelationInModel:
    """Find a relation in a model, with those of the candidates that are other words to it."""
    count = len(relation.words)
    try:
        texts = [*relation.words, *np.array(candidates, dtype=object)[lookup.known(candidates)]]
        firsts = lookup.first_spellings(texts)
        # Another spelling of one of the relation's words would steal the right answer.
        rivals = [text for text, first in zip(texts, firsts, strict=True) if first >= count]
        words = (*relation.words, *rivals)
        known = np.append(lookup.known(relation.words), np.ones(len(rivals), dtype=bool))
    except RelinError as error:
        raise failure(relation, lookup.label, error) from None
    row = {word: n for n, word in enumerate(relation.words)}
    pairs = np.array([(row[head], row[tail]) for head, tail in relation.pairs])
    repeated = known[pairs].all(axis=1)
    rows = np.flatnonzero(repeated)
    repeated[rows[np.unique(firsts[pairs[rows]], axis=0, return_index=True)[1]]] = False
    mismatch = ""
    if not known[:count].any():
        mismatch = f"the model knows none of the relation's words{sample_of_keys(lookup.embedder)}"
    return RelationInModel(relation, lookup, words, pairs, known, repeated, mismatch)


def on_common_pairs(found: Sequence[RelationInModel]) -> list[RelationInModel]:
    """Make one relation's held-out measures count the same pairs in each of several models."""
    known = np.all([each.known for each in found], axis=0)
    repeated = np.any([each.repeated for each in found], axis=0)
    return [replace(each, known=known, repeated=repeated) for each in found]


def failure(relation: Relation, model: object, cause: object) -> RelinError:
    """Return an error that names the relation and the model."""
    return RelinError(f"Relation {relation.name!r} in {model}: {str(cause).rstrip('.')}.")
