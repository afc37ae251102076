"""Matched AUC on unseen heads: a measure that does depend on the embedding.

Take a tail, a held-out head related to it and a head of the same fold that is not. Matched AUC is
the share of such triples in which the related head's predicted tail is the nearer, with ties as
half. The tail is the same on both sides, so guessing the commonest tail scores 0.5.
"""

import zlib
from collections.abc import Callable

import numpy as np

from relin.measures import estimates
from relin.measures.embedded import Embedded, Undefined
from relin.measures.folds import Fold, splits
from relin.measures.result import Result
from relin.measures.scaling import Scaling

RESAMPLES = 1000
MIN_HEADS_IN_FOLD, MIN_TRAINING_HEADS = 2, 2

#: A function of `predictors`: (prepared vectors, training pairs, new heads, seed) to their tails.
Guess = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]


def evaluate(
    data: Embedded,
    seed: int,
    *,
    guess: Guess,
    folds: int,
    standardise: bool,
    learns: bool = True,
    rotate: bool = False,
) -> Result:
    """The matched AUC of `guess`. Every model and guess meets the same folds and draws.

    `learns` says that it fits more than a mean, which widens its interval. `rotate` is for a guess
    that turns with the vectors, and so may work in a basis of the words.
    """
    counts = estimates.Counts(data)
    vectors = narrowed(data.vectors) if rotate and not standardise else data.vectors.astype(float)
    for training, held in outer_splits(data, folds, seed):
        prepared = Scaling.fit(vectors, data.pairs[training], standardise).prepare(vectors)
        fold = Fold(data.pairs[held])
        expected = guess(prepared, data.pairs[training], prepared[fold.heads], seed)
        counts.enter(held, fold.heads, *fold.tally(prepared, expected))
    found = counts.estimate(learns)
    # The heads' draws are shared, which pairs two scores. What no head accounts for is not.
    shared = np.random.default_rng([seed, zlib.crc32(np.packbits(data.related).tobytes())])
    own = np.random.default_rng([seed, learns, zlib.crc32(np.signbit(data.vectors).tobytes())])
    draws = found.draws(RESAMPLES, shared, own)
    return Result(
        found.value,
        *found.bounds(),
        pair_values=counts.by_pair().round(6),
        resamples=draws.round(6),
    )


def outer_splits(data: Embedded, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The masks of `splits`, if the relation is large enough for them."""
    m, least = len(data.heads), MIN_HEADS_IN_FOLD * folds
    if m < least:
        raise Undefined(f"{m} heads are too few to split into {folds} folds; it takes {least}")
    found = list(splits(data.pairs, folds, seed))
    if any(len(np.unique(data.pairs[training, 0])) < MIN_TRAINING_HEADS for training, _ in found):
        raise Undefined("too few pairs are left for training once a fold's heads are removed")
    return found


def narrowed(vectors: np.ndarray) -> np.ndarray:
    """With fewer words than dimensions, a basis of the words changes no distance, and is faster."""
    vectors = vectors.astype(float)
    if len(vectors) >= vectors.shape[1]:
        return vectors
    return vectors @ np.linalg.qr(vectors.T)[0]
