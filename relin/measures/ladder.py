"""The ladder: ever richer rules from head to tail, each scored on held-out heads.

A rung's layer and its variant are both chosen in inner folds, so the choice earns nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from relin.measures import heldout
from relin.measures.embedded import Embedded, Result, Scaling, same_width
from relin.measures.heldout import TIE, Counts, Estimate, Fold, Tally, by_head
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
    basis_of,
    within_reach,
)
from relin.runner import Record

#: So many held-out heads are enough to choose a variant by. It matters past 333 heads.
ENOUGH_TO_CHOOSE = 200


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
    bounds_by_layer: list[tuple[float, float]]  #: their 95% intervals
    top1: float  #: how often a right tail is the nearest of all tails and the head itself
    reciprocal_rank: float  #: the mean of 1 / the rank of the nearest right tail among those
    by_pair: np.ndarray  #: (p,) each pair's own AUC


@dataclass(frozen=True)
class Ladder:
    rungs: dict[str, RungScore]
    #: The share of pairs that the offset fits better than their reverse, if any has no reverse.
    direction: Estimate | None


def ladder_measure(*rungs: str) -> Measure:
    """One layer's part of the ladder as a measure: of these rungs, or with none of all."""
    function = partial(climb, names=rungs)
    return Measure(function, name="ladder", version=str(rungs), settings=["folds", "standardise"])


def climb(
    data: Embedded, seed: int, folds: int, standardise: bool, names: Sequence[str] = ()
) -> Result:
    """Try the rungs in one layer. `ladder_of` then chooses among the layers, fold by fold."""
    rungs = {name: rung for name, rung in rungs_of(data.two_spaces).items() if name in names}
    rungs = rungs or rungs_of(data.two_spaces)
    variants = list(dict.fromkeys(each for rung in rungs.values() for each in rung.variants))
    splits = heldout.outer_splits(data, folds, seed)
    training_pairs = [data.pairs[training] for training, _ in splits]
    found: list[Record] = []
    for seen, (_, held), (as_heads, prepared) in zip(
        training_pairs, splits, _prepared(data, training_pairs, standardise), strict=True
    ):
        words, fold = len(prepared), Fold(data.pairs[held])
        inner = InnerFolds(seen, words, seed, ENOUGH_TO_CHOOSE).wins(prepared, as_heads, variants)
        wins = dict(zip(variants, inner.tolist(), strict=True))
        best = {name: max(rung.variants, key=wins.__getitem__) for name, rung in rungs.items()}
        chosen = list(dict.fromkeys(best.values()))
        guesses = Ridge(seen, words).predict(prepared, as_heads[fold.heads], chosen, as_heads)
        tried = {}
        for variant, expected in zip(chosen, guesses, strict=True):
            triples, won = fold.tally(prepared, expected)
            tried[variant] = {
                "inner_wins": wins[variant],
                "wins": [each.tolist() for each in won],
                "ranks": _ranks(data, fold.heads, prepared, expected).tolist(),
            }
            if variant == OFFSET:
                offset = expected[0] - as_heads[fold.heads[0]]
                heads, tails = (prepared @ offset)[data.pairs[held]].T
                along = np.where(abs(tails - heads) <= TIE, 0.5, tails > heads)
                tried[variant]["along"] = along.tolist()
        by_rung = {name: tried[variant] for name, variant in best.items()}
        found.append({"triples": [each.tolist() for each in triples], "rungs": by_rung})
    heldout.require_triples(sum(sum(each["triples"][0]) for each in found))
    return Result(np.nan, columns={"folds": found})


def ladder_of(data: Embedded, layers: Sequence[Record], folds: int, seed: int) -> Ladder:
    """Score every rung from each layer's record. Of equally good layers, the first is chosen."""
    held_out = [held for _, held in heldout.outer_splits(data, folds, seed)]
    first, rungs, direction = layers[0]["folds"], {}, None

    def counted(by_fold: Sequence[Record]) -> Counts:
        counts = Counts(data)
        for held, fold, own in zip(held_out, first, by_fold, strict=True):
            heads = np.unique(data.pairs[held, 0])
            counts.enter(held, heads, Tally(*fold["triples"]), Tally(*own["wins"]))
        return counts

    for name in first[0]["rungs"]:
        tried = [[fold["rungs"][name] for fold in layer["folds"]] for layer in layers]
        inner_wins = np.array([[fold["inner_wins"] for fold in layer] for layer in tried])
        chosen = [tried[layer][fold] for fold, layer in enumerate(inner_wins.argmax(axis=0))]
        counts, ranks = counted(chosen), np.concatenate([own["ranks"] for own in chosen])
        by_layer = [counted(layer).estimate(RUNGS[name].learns) for layer in tried]
        rungs[name] = RungScore(
            counts.estimate(RUNGS[name].learns),
            layer=int(inner_wins.sum(axis=1).argmax()),
            by_layer=[each.value for each in by_layer],
            bounds_by_layer=[each.bounds() for each in by_layer],
            top1=float((ranks == 1).mean()),
            reciprocal_rank=float((1 / ranks).mean()),
            by_pair=counts.by_pair(),
        )
        if name == "offset" and data.head_side is None:
            along = np.zeros(len(data.pairs))
            for held, own in zip(held_out, chosen, strict=True):
                along[held] = own["along"]
            direction = _direction(data, along)
    return Ladder(rungs, direction)


def _prepared(
    data: Embedded, training_pairs: Sequence[np.ndarray], standardise: bool
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each fold, the words as heads and as tails, in no more dimensions than a guess can use.

    Sides that are apart are each standardised alone.
    """
    if data.head_side is None and not standardise:
        yield from ((each, each) for each in _centred_within_reach(data, training_pairs))
        return
    for seen in training_pairs:
        if data.head_side is None:
            sides = [Scaling.fit(data.vectors, seen, True).prepare(data.vectors)]
        else:
            apart = zip([data.head_side, data.vectors], seen.T, strict=True)
            sides = same_width(*(Scaling.fit(own, rows, True).prepare(own) for own, rows in apart))
        sides = within_reach(sides, data, seen)
        yield sides[0], sides[-1]


def _centred_within_reach(
    data: Embedded, training_pairs: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    """The same where folds differ only in their centre, so that one product serves them all."""
    vectors, words = data.vectors.astype(float), len(data.vectors)
    in_training = np.array([np.isin(np.arange(words), seen) for seen in training_pairs])
    counts = in_training.sum(axis=1, keepdims=True)
    centres = in_training @ vectors / counts
    lengths = cdist(centres, vectors)
    lengths[lengths == 0] = np.inf  # a word at the centre stays there
    # A guess is made of heads, the centre, and means of tails that are each divided by a length.
    count = len(data.heads) + sum(len(np.unique(seen[:, 0])) + 1 for seen in training_pairs)
    if count < min(vectors.shape):
        folds = zip(training_pairs, lengths, strict=True)
        means = [Ridge(seen, words).mean_tails(vectors, 1 / own) for seen, own in folds]
        basis = basis_of(np.vstack([vectors[data.heads], centres, *means]))
        vectors, centres = vectors @ basis, centres @ basis
    elif words < vectors.shape[1]:
        vectors = heldout.narrowed(vectors)
        centres = in_training @ vectors / counts
    for centre, own in zip(centres, lengths, strict=True):
        yield (vectors - centre) / own[:, None]


def _ranks(
    data: Embedded, heads: np.ndarray, prepared: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """For each head with a tail other than itself, the rank of the nearest. Ties count half."""
    candidates = prepared[np.concatenate([data.tails, heads])]
    # In all its dimensions a word has the length 1, or 0 at the centre.
    distances = candidates.any(axis=1) - 2 * expected @ candidates.T
    itself = data.tails == heads[:, None]
    related = data.related[np.searchsorted(data.heads, heads)]
    right = np.hstack([related & ~itself, np.zeros((len(heads), len(heads)), dtype=bool)])
    # The head is a candidate once, whether or not it is among the tails.
    wrong = np.hstack([~related, np.diag(~(itself.any(axis=1) | data.two_spaces))])
    nearest = np.where(right, distances, np.inf).min(axis=1, keepdims=True)
    lead = distances - nearest
    ahead = wrong * np.where(abs(lead) <= TIE, 0.5, lead < 0)
    return 1 + ahead.sum(axis=1)[right.any(axis=1)]


def _direction(data: Embedded, along: np.ndarray) -> Estimate | None:
    """The share of held-out pairs whose step points the same way as the offset."""
    one_way = ~data.mutual
    if not one_way.any():
        return None
    value = along[one_way].mean()
    return Estimate(
        float(value), by_head(data, np.where(one_way, along - value, 0)) / one_way.sum()
    )
