"""Look up an embedder's vectors, and check them."""

from collections.abc import Iterable, Sequence

import numpy as np

from relin.embeddings import Embedder, Label, label_of
from relin.errors import RelinError

Tokens = tuple[int | str, ...]


class Lookup:
    """An embedder's vectors, asked for once and in large batches."""

    def __init__(self, embedder: Embedder, label: Label | None = None) -> None:
        self.embedder, self.label = embedder, label or label_of(embedder)
        self._vectors: dict[str, np.ndarray] = {}
        self._known: dict[str, bool] = {}
        self._tokens: dict[str, Tokens] = {}

    def knows(self, text: str) -> bool:
        if text not in self._known:
            knows = getattr(self.embedder, "knows", None)
            self._known[text] = knows is None or bool(knows(text))
        return self._known[text]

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
        """A new array, with the vector of each text."""
        self.fetch(texts)
        vectors = np.array([self._vectors[text] for text in texts])
        finite = np.isfinite(vectors).all(axis=1)
        if not finite.all():
            raise RelinError(f"the vector of {texts[finite.argmin()]!r} is not finite")
        return vectors

    def tokens(self, texts: Sequence[str]) -> list[Tokens]:
        """The pieces that the embedder cuts each text into. Most take a text whole."""
        if not hasattr(self.embedder, "tokens"):
            return [(text,) for text in texts]
        if missing := [text for text in dict.fromkeys(texts) if text not in self._tokens]:
            self._tokens.update(
                zip(missing, map(tuple, self.embedder.tokens(missing)), strict=True)
            )
        return [self._tokens[text] for text in texts]

    def rivals(self, words: Sequence[str], candidates: Sequence[str]) -> list[str]:
        """The known candidates that are not one of `words`, in this spelling or another.

        In a lower-case table `paris` is `Paris`. As a candidate it would steal the right answer.
        """
        known = [word for word in candidates if self.knows(word)]
        self.fetch([*words, *known])
        own = {self._vectors[word].tobytes() for word in words}
        return [word for word in known if self._vectors[word].tobytes() not in own]
