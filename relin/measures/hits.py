"""Hits: how often the word nearest to a rule's guess is a right tail, for heads it has not seen.

`search` tries every variant of every rung in one layer. `Retrieval` then gives each fold of the
heads the layer and the variant that did best on the other folds, so that no head picks its own.
"""

from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from relin.measures import heldout
from relin.measures.embedded import Embedded, Result, Scaling, Undefined, same_width, unit, wilson
from relin.measures.heldout import Estimate
from relin.measures.ladder import rungs_of
from relin.measures.measure import Measure
from relin.measures.ridge import OFFSET, Ridge, Variant, within_reach
from relin.storage import digest

ROUNDS = 2  #: The heads are dealt into folds this many times, and the hits averaged.
MANY_HEADS = 500  #: More than this are dealt once, since the deal then hardly matters.
SAME_COSINE = 1e-6  #: A wrong word that is within this of the right one wins.
BLOCK = 2**22  #: cosines held at a time


def hits_measure(background: Collection[str]) -> Measure:
    """The search as a measure. Vectors are centred on the `background`, a sample of words."""
    function = partial(search, background=frozenset(background))
    version, settings = digest(sorted(background)), ["folds", "standardise"]
    return Measure(function, name="hits", version=version, settings=settings)


def searched(two_spaces: bool) -> list[Variant]:
    """The variants of all the rungs."""
    rungs = rungs_of(two_spaces).values()
    return list(dict.fromkeys(each for rung in rungs for each in rung.searches))


def scalings_of(
    data: Embedded, background: Collection[str], standardise: bool
) -> tuple[Scaling, Scaling]:
    """The centre and the scale of heads, and those of tails.

    They come from the background's words, or with none from all the words. Where the sides are read
    apart, each is standardised alone, and heads on the heads: a prompt's states are much alike.
    """
    rows = np.flatnonzero([word in background for word in data.words])
    if not len(rows):
        rows = np.arange(len(data.words))
        if data.two_spaces:  # where a head has no vector among the tails'
            rows = np.setdiff1d(rows, np.setdiff1d(data.heads, data.tails))
    if data.head_side is None:
        return (both := Scaling.fit(data.vectors, rows, standardise)), both
    return Scaling.fit(data.head_side, data.heads, True), Scaling.fit(data.vectors, rows, True)


def search(
    data: Embedded, seed: int, folds: int, standardise: bool, background: Collection[str]
) -> Result:
    """Where each variant puts each held-out head's tail, among all the words of `data`."""
    quiz, variants = Quiz(data, folds, seed), searched(data.two_spaces)
    of_heads, of_tails = scalings_of(data, background, standardise)
    prepared = _in_single_precision(data.vectors, of_tails)
    sides = [prepared]
    if data.head_side is not None:
        sides = same_width(_in_single_precision(data.head_side, of_heads), prepared)
    sides = within_reach(sides, data, quiz.pairs)
    as_heads, own = (side[: quiz.words].astype(float) for side in (sides[0], sides[-1]))
    candidates = sides[-1]

    ranks, guesses = np.zeros((2, quiz.rounds, len(variants), len(quiz.heads)), dtype=int)
    gains = np.zeros((quiz.rounds, len(quiz.heads)))
    heads, tails = as_heads[quiz.heads], quiz.all.mean_tails(own)
    for turn, held, training in quiz.folds:
        expected = Ridge(training, quiz.words).predict(own, heads[held], variants, as_heads)
        if OFFSET in variants:
            offset = expected[variants.index(OFFSET), 0] - heads[held[0]]
            gains[turn, held] = 2 * (tails - heads)[held] @ offset - offset @ offset
        size = max(BLOCK // (len(variants) * len(candidates)), 1)
        for start in range(0, len(held), size):
            rows, part = held[start : start + size], expected[:, start : start + size]
            ranks[turn][:, rows], guesses[turn][:, rows] = quiz.mark(rows, part, candidates)

    lengths = 2 - 2 * np.einsum("ij,ij->i", tails, heads)
    arrays = {"ranks": ranks, "guesses": guesses[0], "gains": gains, "lengths": lengths}
    columns = {name: each.round(6).tolist() for name, each in arrays.items()}
    return Result(np.nan, columns=columns | {"two_spaces": data.two_spaces})


def _in_single_precision(vectors: np.ndarray, scaling: Scaling) -> np.ndarray:
    """Prepared vectors. Single precision halves the time, and a cosine needs no more."""
    scaled = vectors - scaling.centre.astype("f4")
    scaled /= scaling.scale.astype("f4")  # in place, since there may be 400 MB of them
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    scaled /= np.where(lengths > 0, lengths, 1)
    return scaled.astype("f4", copy=False)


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
        self.rounds = ROUNDS if len(self.heads) <= MANY_HEADS else 1
        #: Each fold's round, the positions of its heads, and its training pairs.
        self.folds = [
            (turn, np.unique(asked.cells[0][held]), self.pairs[training])
            for turn in range(self.rounds)
            for training, held in heldout.outer_splits(asked, folds, ROUNDS * seed + turn)
        ]
        self.right = np.zeros((len(self.heads), self.words), dtype=bool)
        self.right[asked.cells[0], self.pairs[:, 1]] = True
        #: Whether each head has a pair that also holds in reverse.
        self.mutual = np.bincount(asked.cells[0], asked.mutual) > 0

    @cached_property
    def _no_answer(self) -> np.ndarray:
        """(heads, words): the head itself, and words that are no candidates on the tails' side."""
        data, words = self.data, self.words
        _, spelling = np.unique([w.casefold() for w in data.words[:words]], return_inverse=True)
        itself = spelling == spelling[self.heads, None]
        if data.head_side is None:
            return itself
        no_tail = ~np.isin(np.arange(words), data.tails)
        if data.two_spaces:
            return np.broadcast_to(no_tail, itself.shape)
        # In an unembedding, words with the same first token have one vector.
        _, vector = np.unique([row.tobytes() for row in data.vectors[:words]], return_inverse=True)
        twins_of_tails = no_tail & np.isin(vector, vector[data.tails])
        return itself | (vector == vector[self.heads, None]) | twins_of_tails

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
        of_own[:, self.right[rows] | self._no_answer[rows]] = -np.inf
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
        hits, counts = np.zeros((self.rounds, len(self.heads))), self.right.sum(axis=0)
        for turn, held, training in self.folds:
            seen = np.unique(training[:, 1])
            hits[turn, held] = self.right[held, seen[counts[seen].argmax()]]
        return hits.mean(axis=0)

    def differing(self) -> int:
        """The number of heads outside the largest group that has just the same tails."""
        return len(self.heads) - int(np.unique(self.right, axis=0, return_counts=True)[1].max())

    def unseen(self) -> np.ndarray:
        """(rounds, heads): whether none of a head's tails was a tail in training."""
        unseen = np.zeros((self.rounds, len(self.heads)), dtype=bool)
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
        self.quiz, self._two_spaces = quiz, searches[0]["two_spaces"]
        self._ranks, self._guesses, self._gains, self._lengths = (
            np.array([each[name] for each in searches])
            for name in ("ranks", "guesses", "gains", "lengths")
        )

    def rung(self, name: str) -> Found:
        """How one rung did."""
        variants = rungs_of(self._two_spaces)[name].searches
        own = [searched(self._two_spaces).index(variant) for variant in variants]
        return self._chosen(self._ranks[:, :, own], self._guesses[:, own], variants)

    def explained(self, offset: Found) -> Estimate:
        """The share of the held-out steps' squared length that the mean step accounts for."""
        heads, rounds = np.arange(len(self.quiz.heads)), np.arange(self.quiz.rounds)[:, None]
        gains = self._gains[offset.layers, rounds, heads].mean(axis=0)
        lengths = self._lengths[offset.layers, heads].mean(axis=0)
        length = max(lengths.mean(), SAME_COSINE)
        value = gains.mean() / length
        return self.quiz.estimate(value, (gains - value * lengths) / length)

    def _chosen(self, ranks: np.ndarray, guesses: np.ndarray, variants: Sequence[Variant]) -> Found:
        """Choose by the mean of 1 / rank. `ranks` is (layers, rounds, variants, heads)."""
        merit, every_layer = 1 / ranks, np.arange(len(ranks))
        layers, chosen = np.zeros((2, self.quiz.rounds, ranks.shape[-1]), dtype=int)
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
