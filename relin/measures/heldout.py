"""Matched AUC on unseen heads, with its standard error.

Take a tail, a held-out head related to it and a head of the same fold that is not. Matched AUC is
the share of such triples in which the related head's predicted tail is the nearer, with ties as
half. The tail is the same on both sides, so guessing the commonest tail scores 0.5.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from relin.measures.embedded import Z95, Embedded, Result, Scaling, Undefined

TIE = 1e-12
BLOCK = 2**20  #: comparisons held at a time
#: Two heads train each other's operators, so chance likeness between them counts twice, and a
#: jackknife that does not refit sees it once. That is a factor of √2 at most. Noise shows the first
#: of these where each head has its own tail, and the second where all share theirs.
REFITTING = (1.28, 1.36)
#: An error of this many heads is allowed for even where all score alike. If all of m heads
#: succeed, 3 in m may still fail, and each loses half: 1.5 / m, or 1.96 errors of 0.77 / m.
UNSEEN = 0.77


RESAMPLES = 1000
MIN_HEADS_IN_FOLD, MIN_TRAINING_HEADS = 2, 2
LEFT_OUT = "pairs left out"  #: in a note

#: (prepared vectors, training pairs, new heads, seed) to their tails.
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

    A pair with an unknown word would score as chance does, and a repeated pair could be trained on
    while it is held out. Both are left out.
    """
    unknown = ~data.known[data.pairs].all(axis=1)
    repeated = np.zeros_like(unknown) if data.repeated is None else data.repeated & ~unknown
    kept = ~(unknown | repeated)
    if not kept.all():
        reasons = {"with an unknown word": unknown.sum(), "repeating another": repeated.sum()}
        why = ", ".join(f"{count} {reason}" for reason, count in reasons.items() if count)
        note = f"{(~kept).sum()} of {len(kept)} {LEFT_OUT} ({why})"
        try:
            result = evaluate(
                data.only(kept),
                seed,
                guess=guess,
                folds=folds,
                standardise=standardise,
                learns=learns,
                rotate=rotate,
            )
        except Undefined as reason:
            raise Undefined(f"{reason}; {note}") from None
        pair_values = np.full(len(kept), np.nan)
        pair_values[kept] = result.pair_values
        return replace(result, note=note, pair_values=pair_values)

    counts = Counts(data)
    vectors = narrowed(data.vectors) if rotate and not standardise else data.vectors.astype(float)
    for training, held in outer_splits(data, folds, seed):
        prepared = Scaling.fit(vectors, data.pairs[training], standardise).prepare(vectors)
        fold = Fold(data.pairs[held])
        expected = guess(prepared, data.pairs[training], prepared[fold.heads], seed)
        counts.enter(held, fold.heads, *fold.tally(prepared, expected))
    found = counts.estimate(learns)
    return Result(
        found.value,
        *found.bounds(),
        pair_values=counts.by_pair().round(6),
        resamples=found.resamples(data, seed, learns),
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
    """The vectors in a basis of the words, if that is narrower. It changes no distance."""
    vectors = vectors.astype(float)
    if len(vectors) >= vectors.shape[1]:
        return vectors
    return np.asarray(np.linalg.qr(vectors.T, mode="r")).T.copy()


def splits(pairs: np.ndarray, folds: int, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of training and held-out pairs. No held-out head is on either side of the former."""
    heads = np.random.default_rng(seed).permutation(np.unique(pairs[:, 0]))
    for fold in range(folds):
        touched = np.isin(pairs, heads[fold::folds])
        yield ~(touched[:, 0] | touched[:, 1]), touched[:, 0]


class Tally(NamedTuple):
    """Counts of triples, or of those that are won, where a tie is half a win."""

    by_pair: np.ndarray  #: (pairs,)
    by_rival: np.ndarray  #: (heads,) by the triple's unrelated head


class Fold:
    """Held-out pairs. Each forms a triple with every head of the fold that lacks its tail.

    A word paired with itself forms none, since any vectors would win it. The methods take the
    prepared vectors of all words, and `expected`, the predicted tail of each of `heads`.
    """

    def __init__(self, pairs: np.ndarray) -> None:
        self.heads, self._row = np.unique(pairs[:, 0], return_inverse=True)
        self._tails, self._column = np.unique(pairs[:, 1], return_inverse=True)
        self._counted = pairs[:, 0] != pairs[:, 1]

    def wins(self, prepared: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """The number of triples won by each of a stack of guesses, (guesses, heads, d)."""
        if len(expected) * len(self._row) * len(self.heads) > BLOCK:
            return np.array([self._wins_by_sorting(prepared, each) for each in expected])
        distances, own = self._distances(prepared, expected)
        lead = distances[:, self._column] - own[:, :, None]
        return ((lead > TIE).sum(axis=(1, 2)) + (lead >= -TIE).sum(axis=(1, 2))) / 2

    def tally(self, prepared: np.ndarray, expected: np.ndarray) -> tuple[Tally, Tally]:
        """The triples, and the wins."""
        (distances,), (own,) = self._distances(prepared, expected[None])
        triples = Tally(np.zeros(len(own)), np.zeros(len(self.heads)))
        wins = Tally(np.zeros(len(own)), np.zeros(len(self.heads)))
        step = max(BLOCK // len(self.heads), 1)
        for start in range(0, len(own), step):
            block = slice(start, start + step)
            lead = distances[self._column[block]] - own[block, None]
            formed, won = np.isfinite(lead), np.where(abs(lead) <= TIE, 0.5, lead > 0)
            for tally, counts in [(triples, formed), (wins, won)]:
                tally.by_pair[block] = counts.sum(axis=1)
                tally.by_rival[:] += counts.sum(axis=0)
        return triples, wins

    def _wins_by_sorting(self, prepared: np.ndarray, expected: np.ndarray) -> float:
        """Count the wins by sorting each tail's heads, which is faster in a large fold."""
        (distances,), (own,) = self._distances(prepared, expected[None])
        distances.sort(axis=1)
        beaten = _count_above(distances, self._column, own + TIE)
        beaten_or_tied = _count_above(distances, self._column, own - TIE)
        return (beaten + beaten_or_tied) / 2

    def _distances(self, prepared: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, ...]:
        """(guesses, tails, heads) squared distances less ‖tail‖², and those of the pairs.

        Where there is no triple they are infinite, so that nothing is won: a related head is never
        beaten, and a self-pair beats none.
        """
        flat = expected.reshape(-1, expected.shape[-1])
        products = (-2 * prepared[self._tails]) @ flat.T
        products += np.einsum("ij,ij->i", flat, flat)
        distances = products.reshape(len(self._tails), *expected.shape[:2]).transpose(1, 0, 2)
        own = np.where(self._counted, distances[:, self._column, self._row], np.inf)
        distances[:, self._column, self._row] = -np.inf
        return distances, own


def _count_above(ascending: np.ndarray, rows: np.ndarray, limits: np.ndarray) -> int:
    """How many values lie above each limit in its own row, in total: a binary search of all."""
    width = ascending.shape[1]
    count = np.zeros(len(rows), dtype=int)
    for power in reversed(range(width.bit_length())):
        trial = np.minimum(count + 2**power, width)
        count = np.where(ascending[rows, width - trial] > limits, trial, count)
    return int(count.sum())


@dataclass(frozen=True)
class Estimate:
    """A held-out share with its standard error, in a form that lets two of them be compared.

    A head's influence is how far the value would move without it. The squares of the influences add
    up to the variance, as in a jackknife, and two scores on the same heads are paired by
    subtracting them. The chapter on trusting the verdict checks the intervals on noise.
    """

    value: float
    influence: np.ndarray  #: (m,) of each head

    @property
    def floor(self) -> float:
        return UNSEEN / len(self.influence)

    @property
    def error(self) -> float:
        return float(np.hypot(np.linalg.norm(self.influence), self.floor))

    def bounds(self, least: float = 0, z: float = Z95) -> tuple[float, float]:
        return max(self.value - z * self.error, least), min(self.value + z * self.error, 1)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    def resamples(self, data: Embedded, seed: int, learns: bool) -> np.ndarray:
        """Normal draws with just this mean and error.

        The heads' part is drawn alike in any vectors, which pairs two scores of one relation. The
        part that no head accounts for is not.
        """
        shared = np.random.default_rng([seed, zlib.crc32(np.packbits(data.related).tobytes())])
        own = np.random.default_rng([seed, learns, zlib.crc32(np.signbit(data.vectors).tobytes())])
        draws = shared.standard_normal((RESAMPLES, len(self.influence))) @ self.influence
        draws += self.floor * own.standard_normal(RESAMPLES)
        return (self.value + self.error * (draws - draws.mean()) / draws.std()).round(6)


class Counts:
    """A relation's triples and wins, entered fold by fold."""

    def __init__(self, data: Embedded) -> None:
        self.data = data
        self.triples = Tally(np.zeros(len(data.pairs)), np.zeros(len(data.heads)))
        self.wins = Tally(np.zeros(len(data.pairs)), np.zeros(len(data.heads)))
        self._folds = 0

    def enter(self, held: np.ndarray, heads: np.ndarray, triples: Tally, wins: Tally) -> None:
        """Add one fold's triples and wins."""
        self._folds += 1
        for total, part in [(self.triples, triples), (self.wins, wins)]:
            total.by_pair[held] = part.by_pair
            total.by_rival[np.searchsorted(self.data.heads, heads)] = part.by_rival

    def by_pair(self) -> np.ndarray:
        """Each pair's own AUC, or NaN if it is in no triple."""
        return self.wins.by_pair / np.where(self.triples.by_pair > 0, self.triples.by_pair, np.nan)

    def estimate(self, learns: bool) -> Estimate:
        """The AUC of all the folds, with each head's influence on it."""
        total = self.triples.by_pair.sum()
        require_triples(total)
        value = self.wins.by_pair.sum() / total
        as_related = by_head(self.data, self.wins.by_pair - value * self.triples.by_pair)
        as_rival = self.wins.by_rival - value * self.triples.by_rival
        # The jackknife's usual factor, (n − 1) / n, for the n heads that are compared in a fold.
        scale = np.sqrt(1 - self._folds / len(self.data.heads))
        if learns:
            tails = self.data.cells[1]
            scale *= np.interp((np.bincount(tails)[tails] > 1).mean(), [0, 1], REFITTING)
        return Estimate(float(value), scale * (as_related + as_rival) / total)


def require_triples(count: float) -> None:
    if not count:
        raise Undefined(
            "the heads of each fold have the same tails, or only themselves, so there is nothing "
            "to rank"
        )


def by_head(data: Embedded, residuals: np.ndarray) -> np.ndarray:
    """Sum the pairs' residuals by head. A pair and its reverse are one piece of evidence."""
    m, mutual = len(data.heads), data.mutual
    shares = np.where(mutual, residuals / np.sqrt(2), residuals)
    other_heads = np.searchsorted(data.heads, data.pairs[mutual, 1])
    return np.bincount(data.cells[0], shares, m) + np.bincount(other_heads, shares[mutual], m)
