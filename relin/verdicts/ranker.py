"""A rule to take away: fitted on one relation, it ranks tails for any head."""

import io
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from relin import outputs
from relin.embeddings import Embedder, Label, Model, load_embedder
from relin.embeddings.embedder import checked_texts
from relin.embeddings.models import READING
from relin.embeddings.vocabulary import words_of
from relin.errors import RelinError, one_of, warn
from relin.measures.embedded import Embedded, Scaling, Undefined, same_width
from relin.measures.heldout import Counts, Fold
from relin.measures.ladder import RUNGS
from relin.measures.ridge import Ridge, Variant, best_linear
from relin.options import takes
from relin.relations import Relation, RelationSet
from relin.scoring.fitting import require_one, subject_of
from relin.scoring.subjects import Lookup, failure
from relin.storage import read_arrays
from relin.verdicts.candidates import Candidates
from relin.verdicts.diagnosis import Diagnoser
from relin.verdicts.evidence import Judgement
from relin.verdicts.reading import OWN_PROMPT, Reading, Sides, Vectors, read_all

#: The formats of a saved ranker. Each gets the earliest that can hold it.
FORMAT, WITH_CURVE, APART = 1, 2, 3
BY_AUC = "auc"

Heads = str | Sequence[str] | ArrayLike  #: one text or vector, or several


class Side:
    """How a ranker gets the vectors of its heads, or those of its tails."""

    def __init__(
        self, own: dict[str, np.ndarray], scaling: Scaling, options: dict[str, Any]
    ) -> None:
        self.own, self.scaling = own, scaling  #: The first has the relation's own words.
        self.options = options  #: those of `load_embedder`, with the `model` if that has a name

    @classmethod
    def of(cls, lookup: Lookup, words: Sequence[str], scaling: Scaling) -> "Side":
        own = dict(zip(words, lookup.rows(words), strict=True))
        side = cls(own, scaling, getattr(lookup.embedder, "arguments", {}))
        side.lookup = lookup
        return side

    @cached_property
    def lookup(self) -> Lookup:
        """The model, which a saved ranker loads when it first meets a new word."""
        if "model" not in self.options:
            raise RelinError(
                "The ranker needs its model for any word but its own. Give it to Ranker.load."
            )
        return self._checked(load_embedder(**self.options))

    def use(self, model: Model) -> None:
        """Take a model that the user gave. Unless it is an embedder, it gets the saved options."""
        options = {name: value for name, value in self.options.items() if name != "model"}
        if not isinstance(model, str) or Path(model).expanduser().exists():
            options.pop("revision", None)
        if not isinstance(model, str | os.PathLike):
            options.pop("dtype", None)
        is_plain = isinstance(model, Embedder)
        self.lookup = self._checked(load_embedder(model, **({} if is_plain else options)))

    def prepared(self, texts: Sequence[str]) -> np.ndarray:
        if all(text in self.own for text in texts):
            return self.scaling.prepare(np.array([self.own[text] for text in texts]))
        if unknown := [text for text in texts if not self.lookup.knows(text)]:
            warn(f"{self.lookup.label} does not know {unknown[0]!r}, so its vector is random.")
        return self.scaling.prepare(self.lookup.rows(texts))

    def _checked(self, embedder: Embedder) -> Lookup:
        lookup, words = Lookup(embedder), list(self.own)[:8]
        own, found = np.array([self.own[word] for word in words], float), lookup.rows(words)
        if own.shape != found.shape or np.linalg.norm(own - found) > 1e-2 * np.linalg.norm(own):
            raise RelinError(
                f"{lookup.label} gives other vectors than those that the ranker was fitted in. "
                "Load the same model, with the same layer and options."
            )
        return lookup


class Ranker:
    """The rule that a relation's verdict names, fitted on all of its pairs.

    The model is read as `load_embedder` reads it, so give the layer and the leading space that you
    want. With `head` or `tail` it is read as `diagnose` reads it, in the layer that the verdict
    chooses. `verdict` is that of `diagnose` in this reading. `form` is the rung that was fitted:
    the verdict's, or where that names none, the linear one with the most hits.

    With h and t centred on `centre`, divided by `scale` and brought to length 1, a pair's distance
    is ‖`operator` [h; t] + `bias`‖. `scale` is all ones unless you ask to `standardise`. Heads
    that are read apart have their own `head_centre` and `head_scale`.

    Example:
        >>> relation = relin.Relation("next", [(f"a{n}", f"b{n}") for n in range(20)])
        >>> vectors = {f"a{n}": [n, n % 3, 0] for n in range(20)}
        >>> vectors |= {f"b{n}": [n, n % 3, 1] for n in range(20)}
        >>> relin.Ranker(relation, vectors).rank("a9")["tail"][0]
        'b9'
    """

    @takes(Sides, READING)
    def __init__(
        self,
        relation: Relation,
        embedder: Model,
        *,
        seed: int = 0,
        standardise: bool = False,
        form: str | None = None,
        **options: Any,
    ) -> None:
        """Fit the rule.

        Args:
            form: A rung to fit, whatever the verdict. "auc" takes the linear rule with the best
                AUC, as relin 0.2 did. So does a relation that is too small for a verdict.
        """
        form = form and one_of("form", form, [*RUNGS, BY_AUC])
        reading = _reading(relation, embedder, standardise, options)
        judged = None if form == BY_AUC else _judged(relation, reading, seed, standardise)
        self.relation, self._two_spaces = relation, reading.two_spaces
        self.verdict = judged.verdict if judged else "" if form else "too few"
        self._curve: Variant | None = None
        if judged:
            variant = self._as_judged(judged, reading, form, standardise)
        elif form in RUNGS or reading.heads or len(reading.layers) > 1:
            cause = (
                "takes the form 'auc' in one space only" if form == BY_AUC else "has too few heads"
            )
            raise RelinError(f"A ranker of {relation.name!r} {cause} to choose or fit this form.")
        else:
            variant = self._by_auc(reading, seed, standardise)
        # The map is affine, so its values at zero and at the axes give its bias and its matrix.
        width = len(self.head_centre)
        images = self._fitted(variant, np.vstack([np.zeros(width), np.eye(width)]))
        self.bias, self._matrix = images[0], (images[1:] - images[0]).T

    def _as_judged(
        self, judged: Judgement, reading: Reading, form: str | None, standardise: bool
    ) -> Variant:
        """Settle the form, the layer and the scaling, and return the best variant with a matrix."""
        unearned_curve = judged.by_hits == "nonlinear" != judged.verdict
        self.form = form or ("linear" if unearned_curve else judged.by_hits)
        if self.form not in judged.found:
            raise RelinError(f"Between two spaces there is no {self.form}. Expected a matrix.")
        position, variant = judged.found[self.form].layer, judged.found[self.form].variant
        if variant.gamma:
            self._curve, variant = variant, judged.found["linear"].variant
        relation, layer = self.relation, reading.each_layer()[position]
        self.label = replace(layer.label, layer=layer.layers[0])
        vectors, words = Vectors(layer, self.label), layer.tail_side(relation).words
        background = Candidates(layer.tails[0]).background(relation)
        scaling = _scaling(
            vectors.tails.rows(background or words), standardise or bool(layer.heads)
        )
        self._heads = self._tails = Side.of(vectors.tails, words, scaling)
        if layer.heads:
            lookup = vectors.heads(relation)
            self._heads = Side.of(
                lookup, relation.heads, _scaling(lookup.rows(relation.heads), True)
            )
        return variant

    def _by_auc(self, reading: Reading, seed: int, standardise: bool) -> Variant:
        subject = subject_of(self.relation, reading.tails[0], standardise)
        data, self.label = subject.embedded(), subject.label
        scaling = Scaling.fit(data.vectors, data.pairs, standardise)
        self._heads = self._tails = Side.of(subject.lookup, self.relation.words, scaling)
        variant = best_linear(scaling.prepare(data.vectors), data.pairs, seed)
        self.form = next(name for name, rung in RUNGS.items() if variant in rung.variants)
        return variant

    @property
    def centre(self) -> np.ndarray:
        return self._tails.scaling.centre

    @property
    def scale(self) -> np.ndarray:
        return self._tails.scaling.scale

    @property
    def head_centre(self) -> np.ndarray:
        return self._heads.scaling.centre

    @property
    def head_scale(self) -> np.ndarray:
        return self._heads.scaling.scale

    @property
    def options(self) -> dict[str, Any]:
        """Its arguments of `load_embedder`. Apart, they stand under "head" and "tail"."""
        if self._heads is self._tails:
            return dict(self._tails.options)
        return {"head": dict(self._heads.options), "tail": dict(self._tails.options)}

    @property
    def operator(self) -> np.ndarray:
        """(d, 2d): [αI + W, −I]. A curve has none, and gives that of the linear rung."""
        if self._curve:
            warn("This ranker is a curve. Its operator is that of the linear rung, which it beat.")
        return np.hstack([self._matrix, -np.eye(len(self.centre))])

    def rank(
        self, head: Heads, candidates: Sequence[str] | None = None, *, keep_head: bool = False
    ) -> pd.DataFrame:
        """Rank candidates for a head, nearest first. By default they are the relation's tails.

        The head is a text or its vector. For several, the table also has a column `head`. A head is
        left out of its own answers, in any letter case, unless you ask to `keep_head`.
        """
        tails = checked_texts(self.relation.tails if candidates is None else candidates)
        return self._ranked(head, tails, len(tails), keep_head)

    def nearest(self, head: Heads, count: int = 10) -> pd.DataFrame:
        """Like `rank`, the best tails among the model's whole vocabulary and the relation's words.

        A transformer must first read all its words, which takes minutes at any layer but "input"
        and "output", and is cached.
        """
        if not (vocabulary := words_of(self._tails.lookup.embedder)):
            raise RelinError(f"{self.label} lists no vocabulary. Give `rank` your own candidates.")
        return self._ranked(
            head, list(dict.fromkeys([*self._tails.own, *vocabulary])), count, False
        )

    def score(self, relation: Relation) -> pd.DataFrame:
        """Score the ranker on another relation's heads, by matched AUC and without fitting again.

        Heads that were words of the ranker's own relation are left out. The rows are "ranker",
        "cosine" and their "difference", each with its 95% interval and the number of heads. Between
        two spaces there is only the first.
        """
        seen = set(self.relation.heads if self._two_spaces else self.relation.words)
        unseen = tuple(pair for pair in relation.pairs if pair[0] not in seen)
        if not unseen:
            raise RelinError(f"Every head of {relation.name!r} is a word that the ranker has seen.")
        relation = replace(relation, pairs=unseen)
        relation.check_size()
        pairs, heads, tails = self._arrays(relation)
        data, fold = Embedded(tails, pairs, np.ones(len(tails), dtype=bool)), Fold(pairs)
        guesses = {"ranker": self._predict(heads[fold.heads])}
        if not self._two_spaces:
            guesses["cosine"] = heads[fold.heads]
        found = {}
        for name, expected in guesses.items():
            counts = Counts(data)
            counts.enter(np.ones(len(unseen), bool), fold.heads, *fold.tally(tails, expected))
            try:
                found[name] = counts.estimate(learns=False)  # nothing is learnt from these heads
            except Undefined as reason:
                raise failure(relation, self.label, reason) from None
        rows = [(name, auc.value, *auc.bounds()) for name, auc in found.items()]
        if not self._two_spaces:
            lead = found["ranker"] - found["cosine"]
            rows.append(("difference", lead.value, *lead.bounds(least=-1)))
        table = pd.DataFrame(rows, columns=["measure", "value", "low", "high"])
        return table.assign(heads=len(fold.heads))

    def save(self, path: str | os.PathLike) -> None:
        """Write a NumPy archive without pickles. It holds the relation's own vectors too."""
        relation = {key: getattr(self.relation, key) for key in ("name", "pairs", "group", "title")}
        about = {"format": FORMAT, "form": self.form, "label": asdict(self.label), **relation}
        sides = {"": self._tails}
        if self._curve:
            about |= {"format": WITH_CURVE, "curve": self._curve}
        if self._heads is not self._tails:
            about |= {"format": APART, "two_spaces": self._two_spaces}
            sides["head_"] = self._heads
        arrays: dict[str, Any] = {
            "verdict": self.verdict,
            "matrix": self._matrix,
            "bias": self.bias,
        }
        for prefix, side in sides.items():
            own = {
                "vectors": np.array(list(side.own.values())),
                "options": json.dumps(side.options),
            }
            arrays |= {prefix + name: each for name, each in (vars(side.scaling) | own).items()}
        file = io.BytesIO()
        # Damage can cut a zip's index short, so the member without which nothing loads comes last.
        np.savez(file, **arrays, about=json.dumps(about))
        outputs.write(Path(path), file.getvalue())

    @classmethod
    def load(
        cls, path: str | os.PathLike, embedder: Model | None = None, *, tail: Model | None = None
    ) -> "Ranker":
        """Read a saved ranker. It loads a transformer again, with its options, for any new word.

        Args:
            path: What `save` wrote.
            embedder: The model, if it has moved, was in memory or is no transformer. Without it,
                such a ranker still ranks its relation's words, and vectors.
            tail: Likewise for the tails' model, between two spaces.
        """
        ranker = cls.__new__(cls)
        try:
            ranker._restore(read_arrays(Path(path).expanduser()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise RelinError(f"Cannot read a saved Ranker from {path}: {error}") from None
        if tail is None and not ranker._two_spaces:
            tail = embedder
        for side, model in {ranker._heads: embedder, ranker._tails: tail}.items():
            if model is not None:
                side.use(model)
        return ranker

    def _restore(self, saved: Mapping[str, Any]) -> None:
        about = json.loads(saved["about"].item())
        if (version := about.pop("format")) not in (FORMAT, WITH_CURVE, APART):
            raise ValueError("a later relin wrote it")
        self.form, self.label = about.pop("form"), Label(**about.pop("label"))
        self.verdict, self._two_spaces = (
            str(saved.get("verdict", "")),
            about.pop("two_spaces", False),
        )
        self._curve = Variant(*about.pop("curve")) if "curve" in about else None
        self.relation, self._matrix, self.bias = Relation(**about), saved["matrix"], saved["bias"]

        def side(prefix: str, words: Sequence[str]) -> Side:
            options = json.loads(str(saved.get(f"{prefix}options", "{}")))
            if options.get("trust_remote_code"):
                raise ValueError("it asks to run a checkpoint's code, which `save` never does")
            scaling = Scaling(saved[f"{prefix}centre"], saved[f"{prefix}scale"])
            return Side(dict(zip(words, saved[f"{prefix}vectors"], strict=True)), scaling, options)

        relation = self.relation
        self._tails = side("", sorted(relation.tails) if self._two_spaces else relation.words)
        self._heads = side("head_", relation.heads) if version == APART else self._tails

    def _ranked(self, heads: Heads, tails: list[str], count: int, keep_head: bool) -> pd.DataFrame:
        names, prepared, is_one = self._given(heads)
        candidates, folded = self._tails.prepared(tails), np.array([t.casefold() for t in tails])
        tables = []
        for name, expected in zip(names, self._predict(prepared), strict=True):
            table = pd.DataFrame({"tail": tails, "distance": cdist([expected], candidates)[0]})
            if isinstance(name, str) and not (keep_head or self._two_spaces):
                table = table[folded != name.casefold()]
            tables.append(
                table.sort_values("distance", kind="stable").head(count).assign(head=name)
            )
        columns = ["tail", "distance"] if is_one else ["head", "tail", "distance"]
        return pd.concat(tables, ignore_index=True)[columns]

    def _given(self, heads: Any) -> tuple[Sequence[str | int], np.ndarray, bool]:
        """The heads' names or numbers, their prepared vectors, and whether one was given alone."""
        items = [heads] if isinstance(heads, str) else list(heads) if np.iterable(heads) else []
        if any(isinstance(item, str) for item in items):
            return items, self._heads.prepared(checked_texts(items)), isinstance(heads, str)
        vectors, width = np.asarray(heads, float), len(self.head_centre)
        if vectors.ndim not in (1, 2) or vectors.shape[-1] != width or not vectors.size:
            raise RelinError(f"Expected a head of {width} numbers, got {vectors.shape}.")
        prepared = self._heads.scaling.prepare(np.atleast_2d(vectors))
        return range(len(prepared)), prepared, vectors.ndim == 1

    def _arrays(self, relation: Relation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A relation's pairs, as rows of its prepared words: those as heads, and those as tails."""
        row = {word: n for n, word in enumerate(relation.words)}
        sides = []
        for side, words in [(self._heads, relation.heads), (self._tails, relation.tails)]:
            sides.append(np.zeros((len(row), len(side.scaling.centre))))
            sides[-1][[row[word] for word in words]] = side.prepared(words)
        return (
            np.array([(row[head], row[tail]) for head, tail in relation.pairs]),
            sides[0],
            sides[1],
        )

    def _predict(self, heads: np.ndarray) -> np.ndarray:
        return (
            self._fitted(self._curve, heads) if self._curve else heads @ self._matrix.T + self.bias
        )

    def _fitted(self, variant: Variant, new: np.ndarray) -> np.ndarray:
        """The tails that a variant expects, once it is fitted on all the relation's pairs."""
        pairs, heads, tails = self._arrays(self.relation)
        heads, tails, new = same_width(heads, tails, new)
        return Ridge(pairs, len(tails)).predict(tails, new, [variant], heads)[
            0, :, : len(self.centre)
        ]


def _scaling(vectors: np.ndarray, standardise: bool) -> Scaling:
    return Scaling.fit(vectors, np.arange(len(vectors)), standardise)


def _reading(
    relation: Relation, model: Model, standardise: bool, options: dict[str, Any]
) -> Reading:
    require_one(relation)
    sides = Sides(head=options.pop("head", None), tail=options.pop("tail", None))
    if sides.head or sides.tail or options.get("template") == OWN_PROMPT:
        return read_all([model], options, sides)[0]
    return Reading(
        [subject_of(relation, load_embedder(model, **options), standardise).lookup.embedder]
    )


def _judged(relation: Relation, reading: Reading, seed: int, standardise: bool) -> Judgement | None:
    """The relation's verdict in these vectors, unless it is too small for one."""
    options = {"seed": seed, "standardise": standardise, "as_written": False}
    run = Diagnoser(RelationSet([relation]), options, details=False)
    rows = run.rows(reading)
    if run.plan.failures:
        raise RelinError(run.plan.failures[0])
    return rows[0].get("judgement")
