"""Score the four rungs on held-out folds, each with its layer and form chosen in inner folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relin.measures import heldout
from relin.measures.embedded import Embedded
from relin.measures.estimates import Counts, Estimate, by_head
from relin.measures.folds import TIE, Fold, splits
from relin.measures.predictors import INNER_FOLDS
from relin.measures.rungs import RUNGS, Training
from relin.measures.scaling import Scaling

LEARNING = ("linear", "nonlinear")


@dataclass(frozen=True)
class Rung:
    auc: Estimate
    layer: int  #: the position of the one that won most in all the inner folds together
    by_layer: list[float]  #: the AUC with each layer fixed
    top1: float  #: how often a right tail is the nearest of all tails and the head itself
    reciprocal_rank: float  #: the mean of 1 / the rank of the nearest right tail among those
    by_pair: np.ndarray  #: (p,) each pair's own AUC


@dataclass(frozen=True)
class Ladder:
    rungs: dict[str, Rung]
    #: The share of pairs that the offset fits better than their reverse, if any has no reverse.
    direction: Estimate | None


class _Choice(NamedTuple):
    """A rung's best form in one layer, and what it expects of a fold's heads."""

    inner_wins: float
    prepared: np.ndarray
    expected: np.ndarray


class _Split:
    """An outer fold and its inner folds. None of this depends on the vectors."""

    def __init__(self, data: Embedded, training: np.ndarray, held: np.ndarray, seed: int) -> None:
        self.seen, self.held, words = data.pairs[training], held, len(data.vectors)
        self.training, self.fold = Training(self.seen, words), Fold(data.pairs[held])
        self.inner = [
            (Training(self.seen[inner_training], words), Fold(self.seen[inner_held]))
            for inner_training, inner_held in splits(self.seen, INNER_FOLDS, seed)
            if inner_training.any() and inner_held.any()
        ]

    def choices(self, vectors: np.ndarray, standardise: bool) -> dict[str, _Choice]:
        prepared = Scaling.fit(vectors, self.seen, standardise).prepare(vectors)
        stack = self.training.guesses(prepared, self.fold.heads)
        wins = np.zeros(len(stack))
        for training, fold in self.inner:
            wins += fold.wins(prepared, training.guesses(prepared, fold.heads))
        best = {rung: forms[wins[forms].argmax()] for rung, forms in RUNGS.items()}
        return {rung: _Choice(wins[n], prepared, stack[n].copy()) for rung, n in best.items()}


def climb(
    data: Embedded, layers: Sequence[np.ndarray], seed: int, folds: int, standardise: bool
) -> Ladder:
    """`layers` has the words' vectors in each layer. Of equally good ones, the first is chosen."""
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
        auc = counts.estimate(learns=rung in LEARNING)
        ranks = np.concatenate([_ranks(data, *pair) for pair in chosen[rung].items()])
        rungs[rung] = Rung(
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
    """h + o is nearer to t than t + o is to h exactly when o points along t − h."""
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
