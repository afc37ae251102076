"""The ladder: ever richer rules from head to tail, each scored on held-out heads.

A rung's layer and its variant are both chosen in inner folds, so the choice earns nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relin.measures import heldout
from relin.measures.embedded import Embedded, Result, Scaling
from relin.measures.heldout import TIE, Counts, Estimate, Fold, by_head
from relin.measures.measure import Measure
from relin.measures.ridge import (
    COSINE,
    KERNELS,
    LINEAR,
    MATRICES,
    OFFSET,
    STEPS,
    WITH_KERNEL,
    InnerFolds,
    Ridge,
    Variant,
)


class Rung(NamedTuple):
    """A kind of rule. Verdicts, tables and figures take all that they know of it from here."""

    phrase: str  #: as a verdict's sentence names it
    variants: tuple[Variant, ...]  #: those among which its AUC chooses
    searches: tuple[Variant, ...]  #: those among which its hits choose
    learns: bool  #: whether it fits more than a mean, which widens its interval
    colour: str
    marker: str


#: The plainest comes first.
RUNGS = {
    "similarity": Rung("similarity", (COSINE,), (COSINE,), False, "#E69F00", "o"),
    "offset": Rung("an offset", (OFFSET,), STEPS, False, "#56B4E9", "s"),
    "linear": Rung("a matrix", LINEAR, (COSINE, *STEPS, *MATRICES), True, "#009E73", "D"),
    "nonlinear": Rung(
        "a curve", WITH_KERNEL, (COSINE, *STEPS, *MATRICES, *KERNELS), True, "#CC79A7", "^"
    ),
}
VARIANTS = tuple(dict.fromkeys(each for rung in RUNGS.values() for each in rung.variants))


@dataclass(frozen=True)
class RungScore:
    """How one rung did on a relation."""

    auc: Estimate
    layer: int  #: the position of the one that won most in all the inner folds together
    by_layer: list[float]  #: the AUC with each layer fixed
    top1: float  #: how often a right tail is the nearest of all tails and the head itself
    reciprocal_rank: float  #: the mean of 1 / the rank of the nearest right tail among those
    by_pair: np.ndarray  #: (p,) each pair's own AUC


@dataclass(frozen=True)
class Ladder:
    rungs: dict[str, RungScore]
    #: The share of pairs that the offset fits better than their reverse, if any has no reverse.
    direction: Estimate | None


class _Choice(NamedTuple):
    """A rung's best variant in one layer, and what it expects of a fold's heads."""

    inner_wins: float
    prepared: np.ndarray
    expected: np.ndarray


class _Split:
    """An outer fold and its inner folds. None of this depends on the vectors."""

    def __init__(self, data: Embedded, training: np.ndarray, held: np.ndarray, seed: int) -> None:
        self.seen, self.held, words = data.pairs[training], held, len(data.vectors)
        self.ridge, self.fold = Ridge(self.seen, words), Fold(data.pairs[held])
        self.inner = InnerFolds(self.seen, words, seed)

    def choices(self, vectors: np.ndarray, standardise: bool) -> dict[str, _Choice]:
        """Each rung's choice in one layer."""
        prepared = Scaling.fit(vectors, self.seen, standardise).prepare(vectors)
        wins = dict(zip(VARIANTS, self.inner.wins(prepared, VARIANTS), strict=True))
        best = [max(rung.variants, key=wins.__getitem__) for rung in RUNGS.values()]
        guesses = self.ridge.predict(prepared, prepared[self.fold.heads], best)
        return {
            name: _Choice(wins[variant], prepared, expected)
            for name, variant, expected in zip(RUNGS, best, guesses, strict=True)
        }


def climb(
    data: Embedded, layers: Sequence[np.ndarray], seed: int, folds: int, standardise: bool
) -> Ladder:
    """Score every rung.

    `layers` has the words' vectors in each layer. Of equally good ones, the first is chosen.
    """
    outer = [_Split(data, *masks, seed) for masks in heldout.outer_splits(data, folds, seed)]
    chosen: dict[str, dict[_Split, _Choice]] = {rung: {} for rung in RUNGS}
    inner_wins, outer_wins = np.zeros((2, len(RUNGS), len(layers)))
    for number, layer in enumerate(layers):
        vectors = layer.astype(float) if standardise else heldout.narrowed(layer)
        for split in outer:
            choices = split.choices(vectors, standardise)
            for rung, choice in choices.items():
                if split not in chosen[rung] or choice.inner_wins > chosen[rung][split].inner_wins:
                    chosen[rung][split] = choice
            inner_wins[:, number] += [choice.inner_wins for choice in choices.values()]
            expected = np.array([choice.expected for choice in choices.values()])
            outer_wins[:, number] += split.fold.wins(choices["linear"].prepared, expected)

    rungs = {}
    for position, rung in enumerate(RUNGS):
        counts = Counts(data)
        for split, choice in chosen[rung].items():
            tallies = split.fold.tally(choice.prepared, choice.expected)
            counts.enter(split.held, split.fold.heads, *tallies)
        auc = counts.estimate(RUNGS[rung].learns)
        ranks = np.concatenate([_ranks(data, *pair) for pair in chosen[rung].items()])
        rungs[rung] = RungScore(
            auc,
            layer=int(inner_wins[position].argmax()),
            by_layer=(outer_wins[position] / counts.triples.by_pair.sum()).tolist(),
            top1=float((ranks == 1).mean()),
            reciprocal_rank=float((1 / ranks).mean()),
            by_pair=counts.by_pair(),
        )
    return Ladder(rungs, _direction(data, chosen["offset"]))


def _ranks(data: Embedded, split: _Split, choice: _Choice) -> np.ndarray:
    """For each head with a tail other than itself, the rank of the nearest. Ties count half."""
    heads, prepared, expected = split.fold.heads, choice.prepared, choice.expected
    candidates = np.concatenate([data.tails, heads])
    distances = (prepared[candidates] ** 2).sum(axis=1) - 2 * expected @ prepared[candidates].T
    itself = data.tails == heads[:, None]
    related = data.related[np.searchsorted(data.heads, heads)]
    right = np.hstack([related & ~itself, np.zeros((len(heads), len(heads)), dtype=bool)])
    # The head is a candidate once, whether or not it is among the tails.
    wrong = np.hstack([~related, np.diag(~itself.any(axis=1))])
    nearest = np.where(right, distances, np.inf).min(axis=1, keepdims=True)
    lead = distances - nearest
    ahead = wrong * np.where(abs(lead) <= TIE, 0.5, lead < 0)
    return 1 + ahead.sum(axis=1)[right.any(axis=1)]


def _direction(data: Embedded, chosen: dict[_Split, _Choice]) -> Estimate | None:
    """The share of held-out pairs whose step points the same way as the offset."""
    along = np.zeros(len(data.pairs))
    for split, choice in chosen.items():
        offset = choice.expected[0] - choice.prepared[split.fold.heads[0]]
        heads, tails = (choice.prepared @ offset)[data.pairs[split.held]].T
        along[split.held] = np.where(abs(tails - heads) <= TIE, 0.5, tails > heads)
    one_way = ~data.mutual
    if not one_way.any():
        return None
    value = along[one_way].mean()
    return Estimate(
        float(value), by_head(data, np.where(one_way, along - value, 0)) / one_way.sum()
    )


def ladder_measure(layers: int) -> Measure:
    """The ladder as a measure, for vectors that hold this many layers end to end."""
    function = partial(_climbed, layers=layers)
    version = f"{layers} layers"
    return Measure(function, name="ladder", version=version, settings=["folds", "standardise"])


def estimate_of(plain: list[Any]) -> Estimate:
    """Read an estimate back from the measure's result."""
    return Estimate(plain[0], np.array(plain[1]))


def _climbed(data: Embedded, seed: int, folds: int, standardise: bool, layers: int) -> Result:
    ladder = climb(data, np.split(data.vectors, layers, axis=1), seed, folds, standardise)
    rungs = {
        name: vars(rung) | {"auc": _plain(rung.auc), "by_pair": rung.by_pair.round(6).tolist()}
        for name, rung in ladder.rungs.items()
    }
    columns = {"rungs": rungs, "direction": _plain(ladder.direction)}
    return Result(ladder.rungs["linear"].auc.value, columns=columns)


def _plain(estimate: Estimate | None) -> list[Any] | None:
    return [estimate.value, estimate.influence.round(9).tolist()] if estimate else None
