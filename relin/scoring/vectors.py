"""Look up a relation's vectors, check them, and make the controls from them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from relin.embeddings import Embedder, Noise, label_of
from relin.errors import RelinError, warn
from relin.measures.embedded import Embedded
from relin.relations import Relation
from relin.storage import digest

CONTROLS = ("noise", "shuffled")
MANY_UNKNOWN = 0.1


class Lookup:
    """An embedder's vectors, asked for once and in large batches."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self.label = embedder, label_of(embedder)
        self.knows = getattr(embedder, "knows", lambda text: True)
        self._vectors: dict[str, np.ndarray] = {}

    def fetch(self, texts: Iterable[str]) -> None:
        if missing := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors = np.asarray(self.embedder.embed(missing))
            if vectors.ndim != 2 or len(vectors) != len(missing) or not vectors.size:
                raise RelinError(
                    f"{self.label} gave an array of shape {vectors.shape} for {len(missing)} "
                    "texts; expected one row for each."
                )
            self._vectors.update(zip(missing, vectors, strict=True))

    def rows(self, texts: Sequence[str]) -> np.ndarray:
        self.fetch(texts)
        vectors = np.array([self._vectors[text] for text in texts])
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            raise RelinError(f"the vector of {texts[finite.argmin()]!r} is not finite")
        return vectors

    def widened(self, relation: Relation, candidates: Sequence[str]) -> list[str]:
        """The relation's words, then the candidates that are not one of them in another spelling.

        In a lower-case table `paris` is `Paris`. As a candidate it would steal the right answer.
        """
        self.fetch([*relation.words, *candidates])
        own = {self._vectors[word].tobytes() for word in relation.words}
        others = (word for word in sorted(set(candidates)) if self.knows(word))
        return [*relation.words, *(w for w in others if self._vectors[w].tobytes() not in own)]

    def embedded(self, relation: Relation, words: Sequence[str] = ()) -> Embedded:
        """The rows of `vectors` are `words`, by default the relation's own."""
        words = words or relation.words
        row = {word: n for n, word in enumerate(words)}
        pairs = np.array([(row[head], row[tail]) for head, tail in relation.pairs])
        try:
            return Embedded(self.rows(words), pairs, np.array([self.knows(w) for w in words]))
        except RelinError as error:
            raise failure(relation, self.label, error) from None

    def warn_of(self, relations: Iterable[Relation]) -> None:
        """Warn once of many unknown words, and once of words that share a vector."""
        unknown, twins = [], []
        for relation in relations:
            missing = [word for word in relation.words if not self.knows(word)]
            if (share := len(missing) / len(relation.words)) > MANY_UNKNOWN:
                unknown.append(f"{share:.0%} of {relation.name} (such as {missing[0]!r})")
            first: dict[bytes, str] = {}
            for word in relation.words:
                if (other := first.setdefault(self._vectors[word].tobytes(), word)) != word:
                    twins.append(f"{other!r} and {word!r} in {relation.name}")
        if unknown:
            warn(f"{self.label} gives random vectors to unknown words: {_some(unknown)}.")
        if twins:
            warn(f"{self.label} gives the same vector to {_some(twins)}.")


def control_of(data: Embedded, words: Sequence[str], control: str, seed: int) -> Embedded:
    """The same relation on noise of the same width, or with its vectors dealt out at random."""
    if control == "noise":
        return replace(data, vectors=Noise(data.vectors.shape[1], seed).embed(words))
    # Seeded by the words, so that relations shuffle independently. A made-up vector stays put.
    own = np.unique(data.pairs)
    own = own[data.known[own]]
    rng = np.random.default_rng(int(digest(["shuffled", seed, [words[row] for row in own]]), 16))
    order = np.arange(len(words))
    order[own] = rng.permutation(own)
    return replace(data, vectors=data.vectors[order])


def failure(relation: Relation, model: object, cause: object) -> RelinError:
    return RelinError(f"Relation {relation.name!r} in {model}: {str(cause).rstrip('.')}.")


def _some(items: list[str]) -> str:
    return "; ".join(items[:3]) + (f"; and {len(items) - 3} more" if len(items) > 3 else "")
