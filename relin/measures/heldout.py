"""Matched AUC on unseen heads: a measure that does depend on the embedding.

Take a tail, a held-out head related to it and a head of the same fold that is not. Matched AUC is
the share of such triples in which the related pair has the smaller ‖Mv‖, with ties as half. The
tail is the same on both sides, so guessing the commonest tail scores 0.5.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse

from relin.measures.embedded import Embedded, Undefined, unit
from relin.measures.ridge import COSINE, OFFSET, SETTINGS, Ridge, Setting

FOLDS, INNER_FOLDS, RESAMPLES = 5, 4, 1000
MIN_HEADS, MIN_TRAINING_HEADS = 2 * FOLDS, 2
MEASURES = ("heldout", "cosine", "offset")
TIE = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    resamples: np.ndarray  #: (RESAMPLES,) the same draws of heads for every model and measure
    pair_values: np.ndarray  #: (p,) NaN for a pair that is in no triple


@dataclass(frozen=True)
class Operator:
    """A setting chosen and fitted on some pairs."""

    centre: np.ndarray  #: (d,) the mean of those pairs' words
    ridge: Ridge
    setting: Setting

    def prepare(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors - self.centre)

    def predict(self, heads: np.ndarray) -> np.ndarray:
        """The expected tails of prepared heads."""
        return self.ridge.predict(heads, [self.setting])[0]


class _Tally(NamedTuple):
    """For each held-out pair and each head of its fold: do they form a triple, and is it won?"""

    triples: np.ndarray  #: (pairs, heads)
    wins: np.ndarray  #: (settings, pairs, heads)


def train(vectors: np.ndarray, pairs: np.ndarray, seed: int = 0) -> Operator:
    """Centre, choose a setting by cross-validation and fit it, all from these pairs alone."""
    centre = vectors[np.unique(pairs)].mean(axis=0, dtype=float)
    prepared = unit(vectors - centre)
    wins = np.zeros(len(SETTINGS))
    for training, held in splits(pairs, INNER_FOLDS, seed):
        if held.any() and training.any():
            ridge = Ridge.fit(prepared, pairs[training])
            wins += _tally(prepared, ridge, SETTINGS, pairs[held]).wins.sum(axis=(1, 2))
    return Operator(centre, Ridge.fit(prepared, pairs), SETTINGS[wins.argmax()])


def splits(pairs: np.ndarray, folds: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of training and held-out pairs. No held-out head is on either side of the former."""
    heads = np.random.default_rng(seed).permutation(np.unique(pairs[:, 0]))
    for fold in range(folds):
        touched = np.isin(pairs, heads[fold::folds])
        yield ~(touched[:, 0] | touched[:, 1]), touched[:, 0]


def evaluate(data: Embedded, seed: int = 0) -> dict[str, Estimate]:
    """The matched AUC of the fitted operator and of both baselines, on the same folds."""
    m = len(data.heads)
    if m < MIN_HEADS:
        raise Undefined(f"{m} heads are too few to split into {FOLDS} folds; it takes {MIN_HEADS}")
    # Row 0 weighs every head once. The others are bootstrap draws, which differ by relation.
    rng = np.random.default_rng([seed, zlib.crc32(np.packbits(data.related).tobytes())])
    weights = np.vstack([np.ones(m), rng.multinomial(m, np.full(m, 1 / m), RESAMPLES)])
    wins, triples = np.zeros((len(MEASURES), 1 + RESAMPLES)), np.zeros(1 + RESAMPLES)
    by_pair = np.full((len(MEASURES), len(data.pairs)), np.nan)
    vectors = data.vectors.astype(float)
    if len(vectors) < vectors.shape[1]:  # a basis of the words changes no distance, and is faster
        vectors = vectors @ np.linalg.qr(vectors.T)[0]
    for training, held in splits(data.pairs, FOLDS, seed):
        if len(np.unique(data.pairs[training, 0])) < MIN_TRAINING_HEADS:
            raise Undefined("too few pairs are left for training once a fold's heads are removed")
        operator = train(vectors, data.pairs[training], seed)
        settings = [operator.setting, COSINE, OFFSET]
        tally = _tally(operator.prepare(vectors), operator.ridge, settings, data.pairs[held])
        heads, row = np.unique(data.cells[0][held], return_inverse=True)
        by_head = scipy.sparse.csr_array((np.ones(len(row)), (row, np.arange(len(row)))))
        w = weights[:, heads]
        triples += (w @ (by_head @ tally.triples) * w).sum(axis=1)
        wins += [(w @ (by_head @ won) * w).sum(axis=1) for won in tally.wins]
        by_pair[:, held] = _ratio(tally.wins.sum(axis=2), tally.triples.sum(axis=1))
    if not triples[0]:
        raise Undefined("the heads of each fold have the same tails, so there is nothing to rank")
    auc = _ratio(wins, triples)
    return {name: Estimate(auc[n, 0], auc[n, 1:], by_pair[n]) for n, name in enumerate(MEASURES)}


def interval(resamples: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.nanpercentile(resamples, [2.5, 97.5])
    return float(low), float(high)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def _tally(
    prepared: np.ndarray, ridge: Ridge, settings: Sequence[Setting], pairs: np.ndarray
) -> _Tally:
    heads, row = np.unique(pairs[:, 0], return_inverse=True)
    tails, column = np.unique(pairs[:, 1], return_inverse=True)
    unrelated = np.ones((len(tails), len(heads)), dtype=bool)
    unrelated[column, row] = False
    triples = unrelated[column]
    wins = np.empty((len(settings), *triples.shape), dtype=np.float32)
    twice_tails = 2 * prepared[tails]
    for won, expected in zip(wins, ridge.predict(prepared[heads], settings), strict=True):
        distances = (expected**2).sum(axis=1) - twice_tails @ expected.T  # less ‖tail‖²
        lead = distances[column] - distances[column, row][:, None]
        won[:] = triples * np.where(abs(lead) <= TIE, 0.5, lead > 0)
    return _Tally(triples, wins)
