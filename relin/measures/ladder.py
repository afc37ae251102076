"""The ladder: ever richer rules from head to tail, each scored on held-out heads.

A rung's layer and its variant are both chosen in inner folds, so the choice earns nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relin.measures import heldout
from relin.measures.embedded import Embedded, Result, Scaling, same_width
from relin.measures.heldout import TIE, Counts, Estimate, Fold, by_head
from relin.measures.measure import Measure
from relin.measures.ridge import (
    COSINE,
    KERNELS,
    KERNELS_ACROSS,
    LINEAR,
    MATRICES,
    MATRICES_ACROSS,
    OFFSET,
    STEPS,
    WITH_KERNEL,
    InnerFolds,
    Ridge,
    Variant,
)

#: The words' vectors in one layer. Where the sides are read apart: as heads, and as tails.
Layer = np.ndarray | tuple[np.ndarray, np.ndarray]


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
#: Between two spaces there is no similarity, and no offset.
RUNGS_ACROSS = {
    name: RUNGS[name]._replace(variants=variants, searches=variants)
    for name, variants in [
        ("linear", MATRICES_ACROSS),
        ("nonlinear", (*MATRICES_ACROSS, *KERNELS_ACROSS)),
    ]
}


def rungs_of(two_spaces: bool) -> dict[str, Rung]:
    return RUNGS_ACROSS if two_spaces else RUNGS


def paired_layers(heads: int, tails: int) -> list[tuple[int, int]]:
    """Pair the positions of each side's layers, by their share of its depth."""
    count = max(heads, tails)
    positions = (np.linspace(0, side - 1, count).round().astype(int) for side in (heads, tails))
    return list(zip(*(each.tolist() for each in positions), strict=True))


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

    def choices(
        self, layer: Layer, standardise: bool, rungs: dict[str, Rung]
    ) -> dict[str, _Choice]:
        """Each rung's choice in one layer."""
        as_heads, prepared = self._prepared(layer, standardise)
        variants = list(dict.fromkeys(each for rung in rungs.values() for each in rung.variants))
        wins = dict(zip(variants, self.inner.wins(prepared, as_heads, variants), strict=True))
        best = [max(rung.variants, key=wins.__getitem__) for rung in rungs.values()]
        guesses = self.ridge.predict(prepared, as_heads[self.fold.heads], best, as_heads)
        return {
            name: _Choice(wins[variant], prepared, expected)
            for name, variant, expected in zip(rungs, best, guesses, strict=True)
        }

    def _prepared(self, layer: Layer, standardise: bool) -> list[np.ndarray]:
        """The words as heads and as tails. Sides that are apart are each standardised alone."""
        if isinstance(layer, np.ndarray):
            return [Scaling.fit(layer, self.seen, standardise).prepare(layer)] * 2
        sides = zip(layer, self.seen.T, strict=True)
        return same_width(*(Scaling.fit(side, rows, True).prepare(side) for side, rows in sides))


def climb(
    data: Embedded, layers: Sequence[Layer], seed: int, folds: int, standardise: bool
) -> Ladder:
    """Score every rung. Of equally good layers, the first is chosen."""
    outer = [_Split(data, *masks, seed) for masks in heldout.outer_splits(data, folds, seed)]
    tried = rungs_of(data.two_spaces)
    chosen: dict[str, dict[_Split, _Choice]] = {rung: {} for rung in tried}
    inner_wins, outer_wins = np.zeros((2, len(tried), len(layers)))
    for number, layer in enumerate(layers):
        if isinstance(layer, np.ndarray):
            layer = layer.astype(float) if standardise else heldout.narrowed(layer)
        for split in outer:
            choices = split.choices(layer, standardise, tried)
            for rung, choice in choices.items():
                if split not in chosen[rung] or choice.inner_wins > chosen[rung][split].inner_wins:
                    chosen[rung][split] = choice
            inner_wins[:, number] += [choice.inner_wins for choice in choices.values()]
            expected = np.array([choice.expected for choice in choices.values()])
            outer_wins[:, number] += split.fold.wins(choices["linear"].prepared, expected)

    rungs = {}
    for position, rung in enumerate(tried):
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
    return Ladder(rungs, _direction(data, chosen["offset"]) if data.head_side is None else None)


def _ranks(data: Embedded, split: _Split, choice: _Choice) -> np.ndarray:
    """For each head with a tail other than itself, the rank of the nearest. Ties count half."""
    heads, prepared, expected = split.fold.heads, choice.prepared, choice.expected
    candidates = np.concatenate([data.tails, heads])
    distances = (prepared[candidates] ** 2).sum(axis=1) - 2 * expected @ prepared[candidates].T
    itself = data.tails == heads[:, None]
    related = data.related[np.searchsorted(data.heads, heads)]
    right = np.hstack([related & ~itself, np.zeros((len(heads), len(heads)), dtype=bool)])
    # The head is a candidate once, whether or not it is among the tails.
    wrong = np.hstack([~related, np.diag(~(itself.any(axis=1) | data.two_spaces))])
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


def ladder_measure(layers: int, head_layers: int = 1) -> Measure:
    """The ladder as a measure, for vectors and a head side that hold so many layers end to end."""
    function = partial(_climbed, layers=layers, head_layers=head_layers)
    version = f"{layers} and {head_layers} layers"
    return Measure(function, name="ladder", version=version, settings=["folds", "standardise"])


def estimate_of(plain: list[Any]) -> Estimate:
    """Read an estimate back from the measure's result."""
    return Estimate(plain[0], np.array(plain[1]))


def _climbed(
    data: Embedded, seed: int, folds: int, standardise: bool, layers: int, head_layers: int
) -> Result:
    tails = np.split(data.vectors, layers, axis=1)
    split: Sequence[Layer] = tails
    if data.head_side is not None:
        heads = np.split(data.head_side, head_layers, axis=1)
        split = [(heads[one], tails[other]) for one, other in paired_layers(head_layers, layers)]
    ladder = climb(data, split, seed, folds, standardise)
    rungs = {
        name: vars(rung) | {"auc": _plain(rung.auc), "by_pair": rung.by_pair.round(6).tolist()}
        for name, rung in ladder.rungs.items()
    }
    columns = {"rungs": rungs, "direction": _plain(ladder.direction)}
    return Result(ladder.rungs["linear"].auc.value, columns=columns)


def _plain(estimate: Estimate | None) -> list[Any] | None:
    return [estimate.value, estimate.influence.round(9).tolist()] if estimate else None
