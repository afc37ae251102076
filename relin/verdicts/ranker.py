"""A rule to take away: fitted on one relation, it ranks tails for any head."""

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
from relin.embeddings.vocabulary import words_of
from relin.errors import RelinError, one_of, warn
from relin.measures.embedded import Scaling, Undefined
from relin.measures.heldout import Counts, Fold
from relin.measures.ladder import RUNGS
from relin.measures.ridge import Ridge, Variant, best_linear
from relin.relations import Relation, RelationSet
from relin.scoring.fitting import subject_of
from relin.scoring.subjects import Lookup, failure
from relin.verdicts.candidates import Candidates
from relin.verdicts.diagnosis import Diagnoser
from relin.verdicts.evidence import Judgement

FORMAT, WITH_CURVE = 1, 2  #: of a saved ranker. Only a curve needs the second.
BY_AUC = "auc"


class Ranker:
    """The rule that a relation's verdict names, fitted on all of its pairs.

    The model is read as `load_embedder` reads it, so give it the layer and the leading space that
    you want. `verdict` is that of `diagnose` in this reading. `form` is the rung that was fitted:
    the verdict's, or where that names none, the linear one with the most hits.

    With h and t centred on `centre`, divided by `scale` and brought to length 1, a pair's distance
    is ‖`operator` [h; t] + `bias`‖. `scale` is all ones unless you ask to `standardise`.

    Args:
        form: A rung to fit, whatever the verdict. "auc" takes the linear rule with the best AUC,
            as relin 0.2 did. So does a relation that is too small for a verdict.

    Example:
        >>> relation = relin.Relation("next", [(f"a{n}", f"b{n}") for n in range(20)])
        >>> vectors = {f"a{n}": [n, n % 3, 0] for n in range(20)}
        >>> vectors |= {f"b{n}": [n, n % 3, 1] for n in range(20)}
        >>> relin.Ranker(relation, vectors).rank("a9")["tail"][0]
        'b9'
    """

    def __init__(
        self,
        relation: Relation,
        embedder: Model,
        *,
        seed: int = 0,
        standardise: bool = False,
        form: str | None = None,
    ) -> None:
        form = form and one_of("form", form, [*RUNGS, BY_AUC])
        subject = subject_of(relation, embedder, standardise)
        data, lookup = subject.embedded(), subject.lookup
        judged = None if form == BY_AUC else _judged(relation, lookup, seed, standardise)
        if judged is None and form in RUNGS:
            raise RelinError(f"{relation.name!r} has too few heads to fit the form {form!r}.")
        self.verdict = judged.verdict if judged else "" if form else "too few"
        self._curve: Variant | None = None
        if judged:
            background = Candidates(lookup.embedder, []).background(relation)
            words = lookup.rows(background or relation.words)
            scaling = Scaling.fit(words, np.arange(len(words)), standardise)
            unearned_curve = judged.by_hits == "nonlinear" != judged.verdict
            self.form = form or ("linear" if unearned_curve else judged.by_hits)
            variant = judged.found[self.form].variant
            if variant.gamma:
                self._curve, variant = variant, judged.found["linear"].variant
        else:
            scaling = Scaling.fit(data.vectors, data.pairs, standardise)
            variant = best_linear(scaling.prepare(data.vectors), data.pairs, seed)
            self.form = next(name for name, rung in RUNGS.items() if variant in rung.variants)
        self.relation, self.label = relation, subject.label
        self.centre, self.scale = scaling.centre, scaling.scale
        self._own = dict(zip(relation.words, data.vectors, strict=True))
        self._lookup: Lookup | None = lookup
        # The map is affine, so its values at zero and at the axes give its bias and its matrix.
        images = self._fitted(variant, np.vstack([np.zeros(subject.dim), np.eye(subject.dim)]))
        self.bias, self._matrix = images[0], (images[1:] - images[0]).T

    @property
    def operator(self) -> np.ndarray:
        """(d, 2d): [αI + W, −I]. A curve has none, and gives that of the linear rung."""
        if self._curve:
            warn("This ranker is a curve. Its operator is that of the linear rung, which it beat.")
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

    def nearest(self, head: str | ArrayLike, count: int = 10) -> pd.DataFrame:
        """The best tails for a head among the model's whole vocabulary and the relation's words.

        The head itself is left out, in any letter case. A transformer must first read all its
        words, which takes minutes at any layer but "input", and is cached.
        """
        embedder = self._model("its vocabulary").embedder
        if not (vocabulary := words_of(embedder)):
            raise RelinError(f"{self.label} lists no vocabulary. Give `rank` your own candidates.")
        itself = head.casefold() if isinstance(head, str) else None
        words = dict.fromkeys([*self.relation.words, *vocabulary])
        return self.rank(head, [word for word in words if word.casefold() != itself]).head(count)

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
        if self._curve:
            about |= {"format": WITH_CURVE, "curve": self._curve}
        file = io.BytesIO()
        np.savez(
            file,
            about=json.dumps(about),
            verdict=self.verdict,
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
                if about.pop("format") not in (FORMAT, WITH_CURVE):
                    raise ValueError("a later relin wrote it")
                ranker.form, ranker.label = about.pop("form"), Label(**about.pop("label"))
                ranker.verdict = str(saved.get("verdict", ""))
                ranker._curve = Variant(*about.pop("curve")) if "curve" in about else None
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
        return (
            self._fitted(self._curve, heads) if self._curve else heads @ self._matrix.T + self.bias
        )

    def _fitted(self, variant: Variant, heads: np.ndarray) -> np.ndarray:
        """The tails that a variant expects, once it is fitted on all the relation's pairs."""
        row = {word: n for n, word in enumerate(self._own)}
        pairs = np.array([(row[head], row[tail]) for head, tail in self.relation.pairs])
        prepared = self._prepare(np.array(list(self._own.values())))
        return Ridge(pairs, len(row)).predict(prepared, heads, [variant])[0]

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


def _judged(relation: Relation, lookup: Lookup, seed: int, standardise: bool) -> Judgement | None:
    """The relation's verdict in these vectors, unless it is too small for one."""
    options = {"seed": seed, "standardise": standardise, "as_written": False}
    run = Diagnoser(RelationSet([relation]), options, details=False)
    rows = run.rows([lookup.embedder])
    if run.plan.failures:
        raise RelinError(run.plan.failures[0])
    return rows[0].get("judgement")
