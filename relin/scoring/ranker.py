"""An operator to take away: fitted on one relation, it ranks tails for any head."""

import io
import json
import os
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from relin import outputs
from relin.embeddings import Label, Model, load_embedder
from relin.embeddings.embedder import checked_texts
from relin.errors import RelinError, warn
from relin.measures.embedded import Scaling, Undefined
from relin.measures.heldout import Counts, Fold
from relin.measures.ladder import RUNGS
from relin.measures.ridge import Ridge, best_linear
from relin.relations import Relation
from relin.scoring.fitting import subject_of
from relin.scoring.subjects import Lookup, failure

FORMAT = 1  #: of a saved ranker


class Ranker:
    """The operator of the held-out measure, fitted on all of a relation's pairs.

    With h and t centred on `centre`, divided by `scale` and brought to length 1, a pair's distance
    is ‖`operator` [h; t] + `bias`‖. `scale` is all ones unless you ask to `standardise`. `form` is
    the kind that won in cross-validation: "similarity", "offset" or "linear".

    Example:
        >>> relation = relin.Relation("next", [(f"a{n}", f"b{n}") for n in range(20)])
        >>> vectors = {f"a{n}": [n, n % 3, 0] for n in range(20)}
        >>> vectors |= {f"b{n}": [n, n % 3, 1] for n in range(20)}
        >>> relin.Ranker(relation, vectors).rank("a9")["tail"][0]
        'b9'
    """

    def __init__(
        self, relation: Relation, embedder: Model, *, seed: int = 0, standardise: bool = False
    ) -> None:
        subject = subject_of(relation, embedder, standardise)
        data = subject.embedded()
        scaling = Scaling.fit(data.vectors, data.pairs, standardise)
        prepared = scaling.prepare(data.vectors)
        variant = best_linear(prepared, data.pairs, seed)
        self.relation, self.label = relation, subject.label
        self.form = next(name for name, rung in RUNGS.items() if variant in rung.variants)
        self.centre, self.scale = scaling.centre, scaling.scale
        # The map is affine, so its values at zero and at the axes give its bias and its matrix.
        points = np.vstack([np.zeros(subject.dim), np.eye(subject.dim)])
        (images,) = Ridge(data.pairs, len(prepared)).predict(prepared, points, [variant])
        self.bias, self._matrix = images[0], (images[1:] - images[0]).T
        self._own = dict(zip(relation.words, data.vectors, strict=True))
        self._lookup: Lookup | None = subject.lookup

    @property
    def operator(self) -> np.ndarray:
        """(d, 2d): [αI + W, −I]."""
        return np.hstack([self._matrix, -np.eye(len(self.centre))])

    def rank(self, head: str | ArrayLike, candidates: Sequence[str] | None = None) -> pd.DataFrame:
        """Rank candidates for a head, nearest first. By default they are the relation's tails.

        The head is a text, or its vector.
        """
        tails = checked_texts(self.relation.tails if candidates is None else candidates)
        vector = self._vectors([head])[0] if isinstance(head, str) else np.asarray(head, float)
        if vector.shape != self.centre.shape:
            raise RelinError(f"Expected a head of {len(self.centre)} numbers, got {vector.shape}.")
        expected = self._predict(self._prepare(vector[None]))
        distance = np.linalg.norm(expected - self._prepare(self._vectors(tails)), axis=1)
        table = pd.DataFrame({"tail": tails, "distance": distance})
        return table.sort_values("distance", kind="stable", ignore_index=True)

    def score(self, relation: Relation) -> pd.DataFrame:
        """Score the ranker on another relation's heads, by matched AUC and without fitting again.

        Heads that were words of the ranker's own relation are left out. The rows are "ranker",
        "cosine" and their "difference", each with its 95% interval and the number of heads.
        """
        seen = set(self.relation.words)
        unseen = tuple(pair for pair in relation.pairs if pair[0] not in seen)
        if not unseen:
            raise RelinError(f"Every head of {relation.name!r} is a word that the ranker has seen.")
        embedder = self._model(f"the relation {relation.name!r}").embedder
        subject = subject_of(replace(relation, pairs=unseen), embedder, standardise=True)
        data = subject.embedded()
        prepared, fold = self._prepare(data.vectors), Fold(data.pairs)
        guesses = {"ranker": self._predict(prepared[fold.heads]), "cosine": prepared[fold.heads]}
        found = {}
        for name, expected in guesses.items():
            counts = Counts(data)
            counts.enter(np.ones(len(unseen), bool), fold.heads, *fold.tally(prepared, expected))
            try:
                found[name] = counts.estimate(learns=False)  # nothing is learnt from these heads
            except Undefined as reason:
                raise failure(relation, self.label, reason) from None
        lead = found["ranker"] - found["cosine"]
        rows = [(name, auc.value, *auc.bounds()) for name, auc in found.items()]
        rows.append(("difference", lead.value, *lead.bounds(least=-1)))
        table = pd.DataFrame(rows, columns=["measure", "value", "low", "high"])
        return table.assign(heads=len(fold.heads))

    def save(self, path: str | os.PathLike) -> None:
        """Write a NumPy archive without pickles. It holds the relation's own vectors too."""
        relation = {key: getattr(self.relation, key) for key in ("name", "pairs", "group", "title")}
        about = {"format": FORMAT, "form": self.form, "label": asdict(self.label), **relation}
        file = io.BytesIO()
        np.savez(
            file,
            about=json.dumps(about),
            centre=self.centre,
            scale=self.scale,
            matrix=self._matrix,
            bias=self.bias,
            vectors=np.array(list(self._own.values())),
        )
        outputs.write(Path(path), file.getvalue())

    @classmethod
    def load(cls, path: str | os.PathLike, embedder: Model | None = None) -> "Ranker":
        """Read a saved ranker. Without the model, it ranks its relation's words, and vectors."""
        ranker = cls.__new__(cls)
        try:
            with np.load(Path(path).expanduser(), allow_pickle=False) as saved:
                about = json.loads(saved["about"].item())
                if about.pop("format") != FORMAT:
                    raise ValueError("a later relin wrote it")
                ranker.form, ranker.label = about.pop("form"), Label(**about.pop("label"))
                ranker.relation = Relation(**about)
                ranker.centre, ranker.scale = saved["centre"], saved["scale"]
                ranker._matrix, ranker.bias = saved["matrix"], saved["bias"]
                ranker._own = dict(zip(ranker.relation.words, saved["vectors"], strict=True))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise RelinError(f"Cannot read a saved Ranker from {path}: {error}") from None
        ranker._lookup = None if embedder is None else Lookup(load_embedder(embedder))
        if ranker._lookup and not ranker._has_own_vectors(ranker._lookup):
            raise RelinError(
                f"The ranker was fitted in {ranker.label}, and {ranker._lookup.label} gives other "
                "vectors. Load the model with the same layer and options."
            )
        return ranker

    def _has_own_vectors(self, lookup: Lookup) -> bool:
        words = list(self._own)[:8]
        own, found = np.array([self._own[word] for word in words], float), lookup.rows(words)
        return own.shape == found.shape and np.linalg.norm(own - found) <= 1e-2 * np.linalg.norm(
            own
        )

    def _prepare(self, vectors: np.ndarray) -> np.ndarray:
        return Scaling(self.centre, self.scale).prepare(vectors)

    def _predict(self, heads: np.ndarray) -> np.ndarray:
        return heads @ self._matrix.T + self.bias

    def _model(self, purpose: str) -> Lookup:
        if self._lookup is None:
            raise RelinError(
                f"The ranker needs its model for {purpose}. Give {self.label} to Ranker.load."
            )
        return self._lookup

    def _vectors(self, texts: list[str]) -> np.ndarray:
        if self._lookup is None and all(text in self._own for text in texts):
            return np.array([self._own[text] for text in texts])
        lookup = self._model(repr(next((text for text in texts if text not in self._own), "")))
        if unknown := [text for text in texts if not lookup.knows(text)]:
            warn(f"{lookup.label} does not know {unknown[0]!r}, so its vector is random.")
        return lookup.rows(texts)
