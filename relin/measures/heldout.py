"""Matched AUC on unseen heads: a measure that does depend on the embedding.

Take a tail, a held-out head related to it and a head of the same fold that is not. Matched AUC is
the share of such triples in which the related head's predicted tail is the nearer, with ties as
half. The tail is the same on both sides, so guessing the commonest tail scores 0.5.
"""

import zlib
from collections.abc import Callable

import numpy as np

from relin.measures.embedded import Embedded, Undefined
from relin.measures.folds import Fold, splits
from relin.measures.result import Result, interval
from relin.measures.scaling import Scaling

RESAMPLES = 1000
MIN_HEADS_IN_FOLD, MIN_TRAINING_HEADS = 2, 2

#: A function of `predictors`: (prepared vectors, training pairs, new heads, seed) to their tails.
Guess = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]


def evaluate(
    data: Embedded, seed: int, *, guess: Guess, folds: int, standardise: bool, rotate: bool = False
) -> Result:
    """The matched AUC of `guess`. Every model and guess meets the same folds and draws of heads.

    `rotate` is for a guess that turns with the vectors, and so may work in a basis of the words.
    """
    m, least = len(data.heads), MIN_HEADS_IN_FOLD * folds
    if m < least:
        raise Undefined(f"{m} heads are too few to split into {folds} folds; it takes {least}")
    # Row 0 weighs every head once. The others are bootstrap draws, which differ by relation.
    rng = np.random.default_rng([seed, zlib.crc32(np.packbits(data.related).tobytes())])
    weights = np.vstack([np.ones(m), rng.multinomial(m, np.full(m, 1 / m), RESAMPLES)])
    wins, triples = np.zeros((2, 1 + RESAMPLES))
    by_pair = np.full(len(data.pairs), np.nan)
    vectors = data.vectors.astype(float)
    if rotate and not standardise and len(vectors) < vectors.shape[1]:
        vectors = vectors @ np.linalg.qr(vectors.T)[0]
    for training, held in splits(data.pairs, folds, seed):
        seen, unseen = data.pairs[training], data.pairs[held]
        if len(np.unique(seen[:, 0])) < MIN_TRAINING_HEADS:
            raise Undefined("too few pairs are left for training once a fold's heads are removed")
        prepared = Scaling.fit(vectors, seen, standardise).prepare(vectors)
        fold = Fold(prepared, unseen)
        formed, won = fold.tally(guess(prepared, seen, prepared[fold.heads], seed))
        w = weights[:, np.searchsorted(data.heads, fold.heads)]
        triples += (w @ formed.by_heads * w).sum(axis=1)
        wins += (w @ won.by_heads * w).sum(axis=1)
        by_pair[held] = _ratio(won.by_pair, formed.by_pair)
    if not triples[0]:
        raise Undefined("the heads of each fold have the same tails, so there is nothing to rank")
    auc = _ratio(wins, triples)
    return Result(
        auc[0], *interval(auc[1:]), pair_values=by_pair.round(6), resamples=auc[1:].round(6)
    )


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
