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
from relin.embeddings import Embedder, Label, Model, label_of, load_embedder
from relin.embeddings.checkpoint import DeviceMap
from relin.embeddings.embedder import checked_texts, known_to, vectors_of
from relin.embeddings.models import READING
from relin.embeddings.reading import Layer
from relin.embeddings.transformer import Transformer
from relin.embeddings.vocabulary import words_of
from relin.errors import RelinError, one_of, warn
from relin.measures.embedded import Scaling, same_width, unit
from relin.measures.ridge import COSINE, OFFSET, Ridge, Variant, best_linear
from relin.options import OneSeed, among, takes
from relin.parallel import Workers
from relin.relations import Relation
from relin.relations.relation import prompt_of
from relin.scoring.controls import controls_of
from relin.scoring.fitting import require_one
from relin.storage import read_arrays
from relin.verdicts.candidates import asked_pairs, find_candidates, new_pairs, vocabulary_of
from relin.verdicts.diagnosis import Diagnosis
from relin.verdicts.evaluation import VerdictSettings, judge, pose
from relin.verdicts.ladder import UNSCALED_STEP, choose_by_fold, ladder, rank_tails
from relin.verdicts.rules import FORMS, weigh
from relin.verdicts.search import Search, TaskWithCandidates, late_layers, scalings
from relin.verdicts.spaces import Sides, Space, read_spaces
from relin.verdicts.table import Verdict

#: The formats of a saved ranker. Each gets the earliest that can hold it.
FORMAT, WITH_CURVE, APART, UNSCALED = 1, 2, 3, 4

Heads = str | Sequence[str] | ArrayLike  #: one text or vector, or several


class Side:
    """How a ranker gets the vectors of its heads, or those of its tails."""

    def __init__(
        self, own: dict[str, np.ndarray], scaling: Scaling, options: dict[str, Any]
    ) -> None:
        self.own, self.scaling = own, scaling  #: The first has the relation's own words.
        self.options = options  #: those of `load_embedder`, with the `model` if that has a name

    @classmethod
    def of(cls, embedder: Embedder, words: Sequence[str], scaling: Scaling) -> "Side":
        own = dict(zip(words, vectors_of(embedder, words), strict=True))
        side = cls(own, scaling, getattr(embedder, "arguments", {}))
        side.embedder = embedder
        return side

    @cached_property
    def embedder(self) -> Embedder:
        """The model, which a saved ranker loads when it first meets a new word."""
        if "model" not in self.options:
            raise RelinError(
                "The ranker needs its model for any word but its own. Give it to Ranker.load."
            )
        return self._checked(load_embedder(**self.options))

    def use(self, model: Model) -> None:
        """Take a model that the user gave, and read it with the saved options."""
        options = {name: value for name, value in self.options.items() if name != "model"}
        if not isinstance(model, str) or Path(model).expanduser().exists():
            options.pop("revision", None)
        if not isinstance(model, str | os.PathLike):
            options.pop("dtype", None)
        self.embedder = self._checked(load_embedder(model, **options))

    def known(self, texts: Sequence[str]) -> set[str]:
        new = [text for text in texts if text not in self.own]
        return {*self.own, *(known_to(self.embedder, new) if new else [])}

    def prepared(self, texts: Sequence[str]) -> np.ndarray:
        return unit(self.centred(texts))

    def centred(self, texts: Sequence[str]) -> np.ndarray:
        if all(text in self.own for text in texts):
            return self.scaling.apply(np.array([self.own[text] for text in texts]))
        if unknown := sorted(set(texts) - self.known(texts)):
            raise RelinError(
                f"{label_of(self.embedder)} does not know {unknown[0]!r}, so it has no vector to "
                "rank or to rank by. Leave it out."
            )
        return self.scaling.apply(vectors_of(self.embedder, texts))

    def _checked(self, embedder: Embedder) -> Embedder:
        words = list(self.own)[:8]
        own, found = (
            np.array([self.own[word] for word in words], float),
            vectors_of(embedder, words),
        )
        if own.shape != found.shape or np.linalg.norm(own - found) > 1e-2 * np.linalg.norm(own):
            raise RelinError(
                f"{label_of(embedder)} gives other vectors than those that the ranker was fitted "
                "in. Load the same model, with the same layer and options."
            )
        return embedder


class Ranker:
    """The rule that a relation's verdict names, fitted on all of its pairs in the verdict's layer.

    It reads the model just as `diagnose` does, and `verdict` is that of `diagnose` with the same
    options. `form` is the rule that was fitted: the verdict's, or where that names none, the
    linear one with the most hits. `relation` has the pairs that it was fitted on.

    With h and t centred on `centre`, divided by `scale` and brought to length 1, a pair's distance
    is ‖`operator` [h; t] + `bias`‖. `scale` is all ones unless you ask to `standardise`. Heads
    that are read apart have their own `head_centre` and `head_scale`. Where an offset does better
    between the vectors as they are, h is divided by the number `head_length` and not by its own
    length. Otherwise that is None.

    Example:
        >>> relation = relin.Relation("next", [(f"a{n}", f"b{n}") for n in range(20)])
        >>> vectors = {f"a{n}": [n, n % 3, 0] for n in range(20)}
        >>> vectors |= {f"b{n}": [n, n % 3, 1] for n in range(20)}
        >>> relin.Ranker(relation, vectors).rank("a9")["tail"][0]
        'b9'
    """

    @takes(Diagnosis.declared("as_written", "curves"), Sides, READING)
    def __init__(
        self,
        relation: Relation,
        embedder: Model,
        *,
        seed: int = 0,
        standardise: bool = False,
        form: str | None = None,
        as_written: bool = True,
        curves: bool = False,
        head: dict[str, Any] | None = None,
        tail: dict[str, Any] | None = None,
        layer: Layer | None = None,
        pooling: str | None = None,
        leading_space: bool | None = None,
        special_tokens: str | None = None,
        template: str | None = None,
        revision: str | None = None,
        dtype: str = "float32",
        device: str | None = None,
        device_map: DeviceMap | None = None,
        trust_remote_code: bool = False,
    ) -> None:
        """Fit the rule.

        Args:
            form: A rule to fit, whatever the verdict. A relation that is too small for a verdict
                gets the linear rule with the best AUC on its own pairs.
        """
        given = dict(locals())
        require_one(relation)
        seed = OneSeed(seed=seed).seed
        form, self._as_written = form and one_of("form", form, FORMS), as_written
        relation = relation.as_written() if as_written else relation
        (space,) = read_spaces([embedder], among(given, READING), Sides.of(given))
        space = space.redrawn(seed)
        space = space.with_prompt(prompt_of(relation)) if space.awaits_prompt else space
        if not (asked := asked_pairs(relation, space)).pairs:
            raise RelinError(f"Cannot fit {relation.name!r} in {space.label}: {asked.notes[0]}.")
        self.relation = replace(
            relation, pairs=tuple(pair for pair in asked.pairs if pair[0] != pair[1])
        )
        self._two_spaces = space.two_spaces
        self._curve: Variant | None = None
        self.head_length: float | None = None

        search, curves = Search(standardise, Workers()), curves or form == "nonlinear"
        settings = VerdictSettings(search, controls_of("tokens"), seed=seed, curves=curves)
        row, question = pose(relation, space, vocabulary_of(space), settings)
        if question:
            (verdict,) = judge([question], space, settings)
            variant = self._as_judged(question, verdict, space, form, standardise)
        elif form or space.is_apart or len(space.layers) > 1:
            raise RelinError(
                f"{relation.name!r} gets no verdict: {row['note']}. So a ranker of it takes one "
                "layer, as in layer=0, and no form, head or tail."
            )
        else:
            variant = self._without_verdict(space.tails[0], seed, standardise)
        self.bias, self._matrix = self._affine(variant)

    def _affine(self, variant: Any) -> tuple[np.ndarray, np.ndarray]:
        """The bias and the matrix of a variant, fitted on all the pairs."""
        if variant == UNSCALED_STEP:
            pairs, heads, tails = self._arrays()
            mean_tails = Ridge(pairs, len(tails)).mean_tails(tails)
            self.head_length = float(np.linalg.norm(mean_tails, axis=1).mean())
            step = mean_tails.mean(axis=0) - heads[np.unique(pairs[:, 0])].mean(axis=0)
            return step / self.head_length, np.eye(len(step))
        # The map is affine, so its values at zero and at the axes give its bias and its matrix.
        width = len(self.head_centre)
        images = self._fitted(variant, np.vstack([np.zeros(width), np.eye(width)]))
        return images[0], (images[1:] - images[0]).T

    def _as_judged(
        self,
        question: TaskWithCandidates,
        verdict: Verdict,
        space: Space,
        form: str | None,
        standardise: bool,
    ) -> Any:
        """Settle the form, the layer and the scaling, and return the best variant with a matrix."""
        is_unearned = verdict.rule == "classifier" or verdict.rule == "nonlinear" != verdict.name
        self.verdict = verdict.name
        self.form = form or ("linear" if is_unearned else verdict.rule)
        if self.form not in verdict.hits:
            raise RelinError(f"Between two spaces there is no {self.form}. Expected a matrix.")
        position, variant = verdict.hits[self.form].layer, verdict.hits[self.form].variant
        if variant != UNSCALED_STEP and variant.gamma:  # whose matrix is never used
            self._curve, variant = variant, COSINE
        self.label = replace(space.label, layer=space.layers[position])
        relation, heads, tails = self.relation, space.heads[position], space.tails[position]
        if isinstance(tails, Transformer):  # `nearest` reads many words, and needs no other layer
            tails = tails.keeping([tails.layer] if tails.checkpoint.cacheable else [])
        of_heads, of_tails = scalings(
            vectors_of(heads, question.task.heads),
            vectors_of(tails, question.candidates.centre),
            space.is_apart,
            standardise,
        )
        words = sorted(relation.tails) if space.two_spaces else relation.words
        self._heads = self._tails = Side.of(tails, words, of_tails)
        if space.is_apart:
            self._heads = Side.of(heads, relation.heads, of_heads)
        return variant

    def _without_verdict(self, embedder: Embedder, seed: int, standardise: bool) -> Variant:
        words, self.label, self.verdict = self.relation.words, label_of(embedder), "too few"
        scaling = Scaling.of(vectors_of(embedder, words), standardise)
        self._heads = self._tails = Side.of(embedder, words, scaling)
        variant = best_linear(self._tails.prepared(words), self._arrays()[0], seed)
        self.form = {COSINE: "similarity", OFFSET: "offset"}.get(variant, "linear")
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
        """(d, 2d): [αI + W, −I]. A curve has none."""
        if self._curve:
            raise RelinError("This ranker is a curve, and has no operator. Fit with form='linear'.")
        return np.hstack([self._matrix, -np.eye(len(self.centre))])

    def rank(self, head: Heads, candidates: Sequence[str] | None = None) -> pd.DataFrame:
        """Rank candidates for a head, nearest first. By default they are the relation's tails.

        The head is a text or its vector. For several, the table also has a column `head`. A head is
        left out of its own answers, in any letter case.
        """
        tails = checked_texts(self.relation.tails if candidates is None else candidates)
        if not tails:
            raise RelinError("Expected at least one candidate to rank.")
        return self._ranked(head, tails, len(tails))

    def nearest(self, head: Heads, count: int = 10) -> pd.DataFrame:
        """Like `rank`, the best tails among the model's vocabulary and the relation's words.

        A transformer's vocabulary is its words of one token, and a warning says so. It must first
        read them all, which takes minutes at any layer but "input" and "output", and is cached.
        """
        embedder = self._tails.embedder
        if not (vocabulary := words_of(embedder)):
            raise RelinError(f"{self.label} lists no vocabulary. Give `rank` your own candidates.")
        if isinstance(embedder, Transformer):
            warn(
                f"`nearest` searches the {len(vocabulary):,} words of one token and the relation's "
                "own. To find any other word of several tokens, give it to `rank` as a candidate."
            )
        return self._ranked(head, list(dict.fromkeys([*self._tails.own, *vocabulary])), count)

    def score(self, relation: Relation) -> pd.DataFrame:
        """Give the ranker's hits on another relation's heads, without fitting again.

        The test is that of a verdict, with the ranker's own words among the candidates. Heads that
        were words of the ranker's relation are left out, and so are pairs with a word that the
        model does not know. The rows are "ranker", "similarity" (the nearest word), "blind" (one
        fixed answer) and "difference" (the ranker less the nearest word), each with its 95%
        interval. Between two spaces there is no nearest word.
        """
        require_one(relation)
        relation = relation.as_written() if self._as_written else relation
        is_apart = self._heads is not self._tails
        readers = [self._heads.embedder] if is_apart else []
        space = Space.of([self._tails.embedder], readers, two_spaces=self._two_spaces)
        own = self.relation.heads if self._two_spaces else self.relation.words
        seen = Relation("seen", zip(own, own, strict=True))
        if not (unseen := tuple(new_pairs(relation, seen, space))):
            raise RelinError(f"Every head of {relation.name!r} is a word that the ranker has seen.")
        settings = VerdictSettings(Search(False, Workers()), [])
        row, question = pose(replace(relation, pairs=unseen), space, vocabulary_of(space), settings)
        if not question:
            raise RelinError(f"Cannot score {relation.name!r} in {self.label}: {row['note']}.")
        task, candidates = question
        words = candidates.many if late_layers(space) else candidates.few
        rivals = find_candidates(task, space.tails[0], None, list(self._tails.own)).few
        words = list(dict.fromkeys([*words, *rivals]))
        task, heads = replace(task, rules=ladder()), self._heads.centred(task.heads)
        *sides, tails = same_width(heads, self._predict(heads), self._tails.centred(words))
        plain, guessed = ([rank_tails(task, own.astype("f4"), tails.astype("f4"))] for own in sides)
        hits = {rule: choose_by_fold(task, plain, rule) for rule in ("similarity", "linear")}
        hits["ranker"] = choose_by_fold(task, guessed, "similarity")  # the word nearest its guess
        evidence = replace(weigh(task, plain, hits, {}), learners=set())  # it learns nothing here
        shown = ["ranker", *["similarity"] * (not self._two_spaces), "blind"]
        shares = {name: evidence.share(name).item() for name in shown}
        rows = [(name, share, *evidence.bounds(name, share)) for name, share in shares.items()]
        if "similarity" in shown:
            lead, low = (each.item() for each in evidence.lead("ranker", "similarity"))
            rows.append(("difference", lead, max(low, -1), min(2 * lead - low, 1)))
        table = pd.DataFrame(rows, columns=["rule", "hits", "low", "high"])
        return table.assign(heads=len(task.heads), candidates=len(words), easy=candidates.easy)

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
        if self.head_length:
            about |= {"format": UNSCALED, "head_length": self.head_length}
        arrays: dict[str, Any] = {
            "verdict": self.verdict,
            "as_written": self._as_written,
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
        if about.pop("format") not in (FORMAT, WITH_CURVE, APART, UNSCALED):
            raise ValueError("a later relin wrote it")
        is_apart, self.head_length = "two_spaces" in about, about.pop("head_length", None)
        self.form, self.label = about.pop("form"), Label(**about.pop("label"))
        self.verdict, self._two_spaces = (
            str(saved.get("verdict", "")),
            about.pop("two_spaces", False),
        )
        self._as_written = bool(saved.get("as_written", False))
        self._curve = Variant(*about.pop("curve")) if "curve" in about else None
        self.relation, self._matrix, self.bias = Relation(**about), saved["matrix"], saved["bias"]

        def side(prefix: str, words: Sequence[str]) -> Side:
            options = json.loads(str(saved.get(f"{prefix}options", "{}")))
            if options.get("trust_remote_code"):
                raise ValueError("it asks to run a checkpoint's code, which `save` never does")
            if options.get("layer") == "output":  # whose pooling the first formats left unsaid
                options.setdefault("pooling", "first")
            scaling = Scaling(saved[f"{prefix}centre"], saved[f"{prefix}scale"])
            return Side(dict(zip(words, saved[f"{prefix}vectors"], strict=True)), scaling, options)

        relation = self.relation
        self._tails = side("", sorted(relation.tails) if self._two_spaces else relation.words)
        self._heads = side("head_", relation.heads) if is_apart else self._tails

    def _ranked(self, heads: Heads, tails: list[str], count: int) -> pd.DataFrame:
        names, centred, is_one = self._given(heads)
        candidates, folded = self._tails.prepared(tails), np.array([t.casefold() for t in tails])
        tables = []
        for name, expected in zip(names, self._predict(centred), strict=True):
            table = pd.DataFrame({"tail": tails, "distance": cdist([expected], candidates)[0]})
            if isinstance(name, str):
                table = table[folded != name.casefold()]
            tables.append(
                table.sort_values("distance", kind="stable").head(count).assign(head=name)
            )
        columns = ["tail", "distance"] if is_one else ["head", "tail", "distance"]
        return pd.concat(tables, ignore_index=True)[columns]

    def _given(self, heads: Any) -> tuple[Sequence[str | int], np.ndarray, bool]:
        """The heads' names or numbers, their centred vectors, and whether one was given alone."""
        items = [heads] if isinstance(heads, str) else list(heads) if np.iterable(heads) else []
        if any(isinstance(item, str) for item in items):
            return items, self._heads.centred(checked_texts(items)), isinstance(heads, str)
        vectors, width = np.asarray(heads, float), len(self.head_centre)
        if vectors.ndim not in (1, 2) or vectors.shape[-1] != width or not vectors.size:
            raise RelinError(f"Expected a head of {width} numbers, got {vectors.shape}.")
        centred = self._heads.scaling.apply(np.atleast_2d(vectors))
        return range(len(centred)), centred, vectors.ndim == 1

    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its pairs, as rows of its centred words: those as heads, and those as tails."""
        relation = self.relation
        row = {word: n for n, word in enumerate(relation.words)}
        sides = []
        for side, words in [(self._heads, relation.heads), (self._tails, relation.tails)]:
            sides.append(np.zeros((len(row), len(side.scaling.centre))))
            sides[-1][[row[word] for word in words]] = side.centred(words)
        return (
            np.array([(row[head], row[tail]) for head, tail in relation.pairs]),
            sides[0],
            sides[1],
        )

    def _predict(self, centred: np.ndarray) -> np.ndarray:
        heads = centred / self.head_length if self.head_length else unit(centred)
        return (
            self._fitted(self._curve, heads) if self._curve else heads @ self._matrix.T + self.bias
        )

    def _fitted(self, variant: Variant, new: np.ndarray) -> np.ndarray:
        """The tails that a variant expects, once it is fitted on all the relation's pairs."""
        pairs, heads, tails = self._arrays()
        heads, tails, new = same_width(unit(heads), unit(tails), new)
        return Ridge(pairs, len(tails)).predict(tails, new, [variant], heads)[
            0, :, : len(self.centre)
        ]
