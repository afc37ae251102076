"""Hits: how often the word nearest to a rule's guess is a right tail, for heads it has not seen.

`search` tries every variant of every rung in one layer. `Retrieval` then gives each fold of the
heads the layer and the variant that did best on the other folds, so that no head picks its own.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relin.measures import heldout
from relin.measures.embedded import Embedded, Result, Scaling, Undefined, unit, wilson
from relin.measures.heldout import Estimate
from relin.measures.ladder import RUNGS
from relin.measures.measure import Measure
from relin.measures.ridge import OFFSET, Ridge, Variant
from relin.storage import digest

SEARCHED = tuple(dict.fromkeys(each for rung in RUNGS.values() for each in rung.searches))
ROUNDS = 2  #: The heads are dealt into folds this many times, and the hits averaged.
SAME_COSINE = 1e-6  #: A wrong word that is within this of the right one wins.
BLOCK = 2**22  #: cosines held at a time


def hits_measure(background: Collection[str]) -> Measure:
    """The search as a measure. Vectors are centred on the `background`, a sample of words."""
    function = partial(search, background=frozenset(background))
    version, settings = digest(sorted(background)), ["folds", "standardise"]
    return Measure(function, name="hits", version=version, settings=settings)


def scaling_of(data: Embedded, background: Collection[str], standardise: bool) -> Scaling:
    """The centre and the scale of the background's words, or with none of all the words."""
    rows = np.flatnonzero([word in background for word in data.words])
    return Scaling.fit(data.vectors, rows if len(rows) else np.arange(len(data.words)), standardise)


def search(
    data: Embedded, seed: int, folds: int, standardise: bool, background: Collection[str]
) -> Result:
    """Where each variant puts each held-out head's tail, among all the words of `data`."""
    quiz = Quiz(data, folds, seed)
    scaling = scaling_of(data, background, standardise)
    # Single precision halves the time, and a cosine needs no more.
    prepared = unit((data.vectors - scaling.centre.astype("f4")) / scaling.scale.astype("f4"))
    candidates = _within_reach(prepared.astype("f4", copy=False), quiz)
    own = candidates[: quiz.words].astype(float)

    ranks, guesses = np.zeros((2, ROUNDS, len(SEARCHED), len(quiz.heads)), dtype=int)
    gains = np.zeros((ROUNDS, len(quiz.heads)))
    steps = quiz.all.mean_tails(own) - own[quiz.heads]
    for turn, held, training in quiz.folds:
        expected = Ridge(training, quiz.words).predict(own, own[quiz.heads[held]], SEARCHED)
        offset = expected[SEARCHED.index(OFFSET), 0] - own[quiz.heads[held[0]]]
        gains[turn, held] = 2 * steps[held] @ offset - offset @ offset
        size = max(BLOCK // (len(SEARCHED) * len(candidates)), 1)
        for start in range(0, len(held), size):
            rows, part = held[start : start + size], expected[:, start : start + size]
            ranks[turn][:, rows], guesses[turn][:, rows] = quiz.mark(rows, part, candidates)

    cosines = np.einsum("ij,ij->i", quiz.all.mean_tails(own), own[quiz.heads])
    columns = {"ranks": ranks, "guesses": guesses[0], "gains": gains, "lengths": 2 - 2 * cosines}
    return Result(np.nan, columns={name: each.round(6).tolist() for name, each in columns.items()})


def _within_reach(prepared: np.ndarray, quiz: "Quiz") -> np.ndarray:
    """All words, in a basis of the heads and their mean tails, if that is narrower.

    Every guess is made of those, so its product with a word is the same in that basis. That holds
    where a fold's heads are taken out of the training tails too.
    """
    own = prepared[: quiz.words]
    spanning = np.vstack([own[quiz.heads], quiz.all.mean_tails(own)])
    if len(spanning) >= prepared.shape[1]:
        return prepared
    return prepared @ np.linalg.qr(spanning.T.astype("f4"))[0]


class Quiz:
    """A relation's heads, their right answers and their folds. None of it depends on the vectors.

    A word paired with itself asks nothing, and is left out.
    """

    def __init__(self, data: Embedded, folds: int, seed: int) -> None:
        self.data, self.words = data, int(data.pairs.max()) + 1
        self.pairs = data.pairs[data.pairs[:, 0] != data.pairs[:, 1]]
        asked = Embedded(data.vectors, self.pairs, data.known)
        if not len(self.pairs):
            raise Undefined("every head is paired only with itself")
        self.heads, self.all = asked.heads, Ridge(self.pairs, self.words)
        #: Each fold's round, the positions of its heads, and its training pairs.
        self.folds = [
            (turn, np.unique(asked.cells[0][held]), self.pairs[training])
            for turn in range(ROUNDS)
            for training, held in heldout.outer_splits(asked, folds, ROUNDS * seed + turn)
        ]
        self.right = np.zeros((len(self.heads), self.words), dtype=bool)
        self.right[asked.cells[0], self.pairs[:, 1]] = True
        #: Whether each head has a pair that also holds in reverse.
        self.mutual = np.bincount(asked.cells[0], asked.mutual) > 0
        _, spelling = np.unique(
            [w.casefold() for w in data.words[: self.words]], return_inverse=True
        )
        self._itself = spelling == spelling[self.heads, None]

    def mark(
        self, rows: np.ndarray, expected: np.ndarray, candidates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For guesses (variants, heads, d): the rank of the nearest right tail, and the answer.

        The head is no answer, in any letter case, unless it is listed as its own tail in another.
        """
        flat = unit(expected).reshape(-1, expected.shape[-1]).astype("f4")
        cosines = (flat @ candidates.T).reshape(*expected.shape[:2], -1)
        of_own = cosines[:, :, : self.words]
        of_right = np.where(self.right[rows], of_own, -np.inf)
        of_own[:, self.right[rows] | self._itself[rows]] = -np.inf
        to_beat = of_right.max(axis=2, keepdims=True) - SAME_COSINE
        ranks = 1 + (cosines >= to_beat).sum(axis=2, dtype=np.int32)
        return ranks, np.where(ranks == 1, of_right.argmax(axis=2), cosines.argmax(axis=2))

    def estimate(self, value: float, residuals: np.ndarray) -> Estimate:
        """A mean over the heads, in a form that pairs with the relation's AUCs.

        A pair and its reverse are one piece of evidence.
        """
        influence = np.zeros(len(self.data.heads))
        scale = np.where(self.mutual, np.sqrt(2), 1) / len(self.heads)
        influence[np.searchsorted(self.data.heads, self.heads)] = scale * residuals
        return Estimate(float(value), influence)

    def share(self, hits: np.ndarray) -> Estimate:
        return self.estimate(hits.mean(), hits - hits.mean())

    def bounds(self, share: float) -> tuple[float, float]:
        """The 95% interval of a share of the heads."""
        return wilson(share, len(self.heads) / (1 + self.mutual.mean()))

    def blind(self) -> np.ndarray:
        """Each head's hits from always giving the relation's commonest tail of those in training.

        To count in training alone would favour a tail that is rare in the fold, and so do worse
        than chance: noise would beat that guess.
        """
        hits, counts = np.zeros((ROUNDS, len(self.heads))), self.right.sum(axis=0)
        for turn, held, training in self.folds:
            seen = np.unique(training[:, 1])
            hits[turn, held] = self.right[held, seen[counts[seen].argmax()]]
        return hits.mean(axis=0)

    def differing(self) -> int:
        """The number of heads outside the largest group that has just the same tails."""
        return len(self.heads) - int(np.unique(self.right, axis=0, return_counts=True)[1].max())

    def unseen(self) -> np.ndarray:
        """(rounds, heads): whether none of a head's tails was a tail in training."""
        unseen = np.zeros((ROUNDS, len(self.heads)), dtype=bool)
        for turn, held, training in self.folds:
            unseen[turn, held] = ~self.right[held][:, training[:, 1]].any(axis=1)
        return unseen


class Found(NamedTuple):
    """How one rung did, when each fold took the layer and the variant that suited the others."""

    hits: np.ndarray  #: (rounds, heads) True where the answer was right
    layers: np.ndarray  #: (rounds, heads) the position of the layer that each head got
    answers: np.ndarray  #: (heads,) in the first round, as rows of that layer's words
    layer: int  #: the position of the layer that suits all the heads best
    variant: Variant  #: likewise
    by_layer: list[float]  #: the hits with each layer fixed


class Retrieval:
    """The searches of one relation in each layer of a model, or in one control."""

    def __init__(self, quiz: Quiz, searches: Sequence[dict[str, Any]]) -> None:
        """Of equally good layers, the first is chosen."""
        self.quiz = quiz
        self._ranks, self._guesses, self._gains, self._lengths = (
            np.array([each[name] for each in searches])
            for name in ("ranks", "guesses", "gains", "lengths")
        )

    def rung(self, name: str) -> Found:
        """How one rung did."""
        variants = RUNGS[name].searches
        own = [SEARCHED.index(variant) for variant in variants]
        return self._chosen(self._ranks[:, :, own], self._guesses[:, own], variants)

    def explained(self, offset: Found) -> Estimate:
        """The share of the held-out steps' squared length that the mean step accounts for."""
        heads, rounds = np.arange(len(self.quiz.heads)), np.arange(ROUNDS)[:, None]
        gains = self._gains[offset.layers, rounds, heads].mean(axis=0)
        lengths = self._lengths[offset.layers, heads].mean(axis=0)
        length = max(lengths.mean(), SAME_COSINE)
        value = gains.mean() / length
        return self.quiz.estimate(value, (gains - value * lengths) / length)

    def _chosen(self, ranks: np.ndarray, guesses: np.ndarray, variants: Sequence[Variant]) -> Found:
        """Choose by the mean of 1 / rank. `ranks` is (layers, rounds, variants, heads)."""
        merit, every_layer = 1 / ranks, np.arange(len(ranks))
        layers, chosen = np.zeros((2, ROUNDS, ranks.shape[-1]), dtype=int)
        hits, by_layer = np.zeros(layers.shape, dtype=bool), np.zeros(len(ranks))
        for turn, held, training in self.quiz.folds:
            # Not all the others: the reverse of a held-out pair would speak for it.
            on_others = merit[:, turn][..., np.isin(self.quiz.heads, training[:, 0])].sum(axis=2)
            layer, variant = np.unravel_index(on_others.argmax(), on_others.shape)
            layers[turn, held], chosen[turn, held] = layer, variant
            hits[turn, held] = ranks[layer, turn, variant, held] == 1
            in_each = ranks[every_layer, turn, on_others.argmax(axis=1)]
            by_layer += (in_each[:, held] == 1).sum(axis=1)
        on_all = merit.sum(axis=(1, 3))
        layer, variant = np.unravel_index(on_all.argmax(), on_all.shape)
        answers = guesses[layers[0], chosen[0], np.arange(len(self.quiz.heads))]
        by_layer /= hits.size
        return Found(hits, layers, answers, int(layer), variants[variant], by_layer.tolist())
