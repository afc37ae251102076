"""The ladder: ever richer rules from head to tail, and where each ranks a new head's tail.

It is all arrays. `retrieval_task` deals a relation's heads into folds, `rank_tails` tries every
variant of every rule in one layer, and `choose_by_fold` gives each fold the layer and the variant
that did best on the other heads, so that no head picks its own.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dpotrf, dpotri

from relin.errors import RelinError
from relin.measures.embedded import Undefined, unit
from relin.measures.heldout import MIN_HEADS_IN_FOLD, MIN_TRAINING_HEADS
from relin.measures.ridge import COSINE, Predictor, Variant, predicted

ROUNDS = 2  #: The heads are dealt into folds this many times, and the hits averaged.
MANY_HEADS = 500  #: More than this are dealt once, since the deal then hardly matters.
MIN_TEST_HEADS = 10
TIE = 1e-6  #: A wrong word whose score is within this of the right one's wins.
BLOCK = 2**22  #: scores held at a time

# To find a word, a guess must leave the head behind, and a mean step falls short of the tail.
STEPS = tuple(Variant(1.0, stretch=stretch) for stretch in (1, 1.5, 2, 3))
MATRICES = tuple(
    Variant(alpha, ridge, stretch=stretch)
    for ridge in (3, 1, 0.3)
    for alpha, stretch in [(1.0, 1), (1.0, 2), (0.0, 1)]
)
CURVES = tuple(
    Variant(alpha, ridge, gamma) for ridge, gamma in [(0.3, 0.5), (0.1, 2)] for alpha in (1.0, 0.0)
)
#: Each rule's variants. A rule may fall back on those of the rules before it.
RULES = {
    "similarity": (COSINE,),
    "offset": STEPS,
    "linear": (COSINE, *STEPS, *MATRICES),
    "nonlinear": (COSINE, *STEPS, *MATRICES, *CURVES),
}
# Between two spaces a head is no guess at its tail, so there is no similarity and no offset.
MATRICES_ACROSS = tuple(Variant(0.0, ridge) for ridge in (3, 1, 0.3, 0.1, 0.01))
RULES_ACROSS = {
    "linear": MATRICES_ACROSS,
    "nonlinear": (*MATRICES_ACROSS, *(curve for curve in CURVES if not curve.alpha)),
}


class HeadFold(NamedTuple):
    """Some held-out heads, and what is left to train on. Heads are positions in the task's."""

    round: int
    held: np.ndarray
    seen: np.ndarray  #: the training heads
    left_out: np.ndarray  #: `held`, and then any other heads that are not in training
    tails: np.ndarray  #: the training tails, as positions in the task's words
    counts: np.ndarray  #: (seen,) how many of those each training head has
    #: The places in the task's `reused` of the held-out heads, which training may not see as tails.
    lost: np.ndarray


@dataclass(frozen=True)
class RetrievalTask:
    """A relation's heads, their right answers and their folds. None of it depends on the layer."""

    heads: tuple[str, ...]
    words: tuple[str, ...]  #: the relation's own that may be an answer. Other candidates follow.
    pairs: np.ndarray  #: (pairs, 2) positions in `heads` and `words`, in the relation's order
    right: np.ndarray  #: (heads, words) True for a head's tails
    barred: np.ndarray  #: (heads, words) True for words that cannot be a wrong answer
    main_tails: np.ndarray  #: (heads,) each head's first tail, as a position in `words`
    mutual: np.ndarray  #: (heads,) True where one of a head's pairs also holds in reverse
    reused: np.ndarray  #: the positions in `words` of tails that are heads too
    folds: list[HeadFold]
    rules: dict[str, tuple[Any, ...]]  #: each rule's variants, or a user's one `Predictor`
    #: The heads whose hits count, and those on which a rule's layer and variant are chosen. Both
    #: are all the heads, unless some are set aside as a test.
    asked: np.ndarray
    trained: np.ndarray

    @property
    def rounds(self) -> int:
        return self.folds[-1].round + 1

    @property
    def has_test(self) -> bool:
        return len(self.asked) < len(self.heads)

    @property
    def predictors(self) -> dict[str, Predictor]:
        """The user's own rules."""
        return {name: own[0] for name, own in self.rules.items() if name not in RULES}

    @property
    def variants(self) -> tuple[Any, ...]:
        """Those of all the ladder's rules, and then the user's predictors."""
        return (*self.rules["nonlinear"], *self.predictors.values())

    def without_predictors(self) -> "RetrievalTask":
        return replace(self, rules={name: own for name, own in self.rules.items() if name in RULES})


def retrieval_task(
    pairs: Sequence[tuple[str, str]],
    words: Sequence[str],
    identities: Sequence[Hashable],
    *,
    folds: int = 5,
    seed: int = 0,
    two_spaces: bool = False,
    test: Collection[str] | None = None,
    predictors: Mapping[str, Predictor] = {},
) -> RetrievalTask:
    """Deal a relation's heads into folds. A word paired with itself asks nothing, and is left out.

    `words` are the relation's words on the tails' side. Equal `identities` mean one vector.
    The heads in `test` are never trained on. They make one more fold, and alone are asked.
    """
    if not (pairs := [(head, tail) for head, tail in pairs if head != tail]):
        raise Undefined("every head is paired only with itself")
    heads = sorted({head for head, _ in pairs})
    trained, set_aside = _split(heads, test, folds)
    asked = trained if test is None else set_aside
    row, column = ({word: n for n, word in enumerate(side)} for side in (heads, words))
    right = np.zeros((len(heads), len(words)), bool)
    places = np.array([(row[head], column[tail]) for head, tail in pairs])
    right[*places.T] = True
    if (right[asked] == right[asked[0]]).all():
        raise Undefined("all heads have the same tails, so there is nothing to find")
    as_word = np.array([column.get(head, -1) for head in heads])

    # The head is no answer in any spelling, nor is another name for a tail.
    spelling = _numbered([word.casefold() for word in (*words, *heads)])
    barred = right | (spelling[: len(words)] == spelling[len(words) :, None])
    if not two_spaces:
        vector, is_tail = _numbered(identities), right.any(axis=0)
        barred |= (vector == vector[as_word, None]) | (~is_tail & np.isin(vector, vector[is_tail]))

    main, related = dict(reversed(pairs)), set(pairs)
    mutual = {h for h, t in pairs if (t, h) in related and (test is None or t in test)}
    reused = np.intersect1d(as_word, np.flatnonzero(right.any(axis=0)))
    dealt = []
    for round in range(ROUNDS if len(heads) <= MANY_HEADS and test is None else 1):
        order = np.random.default_rng(ROUNDS * seed + round).permutation(trained)
        dealt += [(round, np.sort(order[fold::folds])) for fold in range(folds)]
    dealt += [(0, set_aside)] * (test is not None)
    head_folds = [_fold(round, held, set_aside, right, as_word, reused) for round, held in dealt]
    own_rules = {name: (predictor,) for name, predictor in predictors.items()}
    return RetrievalTask(
        heads=tuple(heads),
        words=tuple(words),
        pairs=places,
        right=right,
        barred=barred,
        main_tails=np.array([column[main[head]] for head in heads]),
        mutual=np.array([head in mutual for head in heads]),
        reused=reused,
        folds=head_folds,
        rules={**(RULES_ACROSS if two_spaces else RULES), **own_rules},
        asked=asked,
        trained=trained if test is None else head_folds[-1].seen,
    )


def _split(
    heads: Sequence[str], test: Collection[str] | None, folds: int
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the heads to train on, and of those in the test."""
    is_test = np.array([head in (test or ()) for head in heads])
    trained, set_aside = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    if len(trained) < (least := MIN_HEADS_IN_FOLD * folds):
        raise Undefined(
            f"{len(trained)} heads are too few to split into {folds} folds; it takes {least}"
        )
    if test is not None and len(set_aside) < MIN_TEST_HEADS:
        raise Undefined(
            f"{len(set_aside)} new heads are too few to test; it takes {MIN_TEST_HEADS}"
        )
    return trained, set_aside


def _numbered(items: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items])


def _fold(
    round: int,
    held: np.ndarray,
    test: np.ndarray,
    right: np.ndarray,
    as_word: np.ndarray,
    reused: np.ndarray,
) -> HeadFold:
    """Hold some heads and those of any test out of training, both as heads and as tails."""
    hidden = np.append(held, test)
    training, lost = right.copy(), np.flatnonzero(np.isin(reused, as_word[hidden]))
    training[hidden] = training[:, reused[lost]] = False
    if len(seen := np.flatnonzero(training.any(axis=1))) < MIN_TRAINING_HEADS:
        raise Undefined("too few pairs are left for training once a fold's heads are removed")
    tails, counts = np.flatnonzero(training.any(axis=0)), training[seen].sum(axis=1)
    left_out = np.append(held, np.setdiff1d(np.arange(len(right)), [*held, *seen]))
    return HeadFold(round, held, seen, left_out, tails, counts, lost)


class Ranks(NamedTuple):
    """How every variant did in one layer. The first three are (rounds, variants, heads)."""

    ranks: np.ndarray  #: the place of a head's nearest right tail among all the candidates
    answers: np.ndarray  #: the word that came first, as a row of the candidates
    #: Against the other heads of its fold: how often each of two heads' guesses lies nearer to its
    #: own main tail than the other's does, less how often it lies further.
    leads: np.ndarray
    #: (2, rounds, heads): the squared length of a head's step to its tails, and how much of that
    #: the training heads' mean step takes off.
    steps: np.ndarray


def rank_tails(task: RetrievalTask, heads: np.ndarray, candidates: np.ndarray) -> Ranks:
    """Rank each held-out head's tails under every variant of every rule.

    Every guess is a weighted sum of heads and mean tails. So one product of those with the
    candidates serves all the rules and folds, and nothing after it depends on the model's width.

    Args:
        task: The relation.
        heads: A row for each of `task.heads`, centred and of length 1.
        candidates: Likewise for `task.words`, and then for any other words.
    """
    own, count = candidates[: len(task.words)], len(task.heads)
    sums = scipy.sparse.csr_array(task.right, dtype=np.float32) @ own
    basis = np.vstack([heads, sums, own[task.reused]])
    products = basis @ candidates.T
    ladder = task.rules["nonlinear"]
    fits = list(dict.fromkeys((v.gamma, v.ridge) for v in ladder if v.ridge < np.inf))
    gram = (heads @ heads.T).astype(float)
    inverses = np.array([_inverse(gram, gamma, ridge) for gamma, ridge in fits])

    shape = (task.rounds, len(task.variants), count)
    ranks, answers, leads = (np.zeros(shape, np.int32) for _ in range(3))
    steps = np.zeros((2, task.rounds, count))
    for fold in task.folds:
        weights, of_tails = _weights(fold, inverses), _training_tails(task, fold, products)
        of_steps = of_tails - products[fold.seen]
        guesses = _own_guesses(task, fold, heads, own)
        to_main = np.empty((len(task.variants), len(fold.held), len(fold.held)), np.float32)
        size = max(BLOCK // (len(task.variants) * len(candidates)), 1)
        for block in (slice(start, start + size) for start in range(0, len(fold.held), size)):
            rows = fold.held[block]
            scores = _scores(task, fits, weights[:, block], products[rows], of_tails, of_steps)
            scores[len(ladder) :] = guesses[:, block] @ candidates.T
            to_main[:, block] = scores[:, :, task.main_tails[fold.held]]
            ranks[fold.round][:, rows], answers[fold.round][:, rows] = _marked(task, rows, scores)
        leads[fold.round][:, fold.held] = _leads(task, fold, to_main)
        mean_step = (_training_tails(task, fold, basis) - heads[fold.seen]).mean(axis=0)
        steps[:, fold.round, fold.held] = _steps(task, fold, heads, sums, mean_step)
    return Ranks(ranks, answers, leads, steps)


def _training_tails(task: RetrievalTask, fold: HeadFold, basis: np.ndarray) -> np.ndarray:
    """Each training head's mean tail: the sum of all its tails, less the held-out heads.

    `basis` has rows for the heads, then for the sums of their tails, then for the reused words.
    """
    count = len(task.heads)
    tails = basis[count + fold.seen]
    if len(fold.lost):
        has_lost = task.right[np.ix_(fold.seen, task.reused[fold.lost])]
        tails -= has_lost.astype(np.float32) @ basis[2 * count + fold.lost]
    tails *= (1 / fold.counts[:, None]).astype(np.float32)
    return tails


def _inverse(gram: np.ndarray, gamma: float | None, ridge: float) -> np.ndarray:
    """The matrix that takes all the heads' targets to the coefficients of a ridge fit.

    The fit has a free bias, so its coefficients are made to sum to zero.
    """
    kernel = np.exp(2 * gamma * (gram - 1)) if gamma else gram
    cholesky, failed = dpotrf(kernel + ridge * np.eye(len(gram)), lower=True)
    assert not failed, "a Gram matrix with a ridge is positive definite"
    lower, _ = dpotri(cholesky, lower=True)
    inverse = lower + np.tril(lower, -1).T
    sums = inverse.sum(axis=0)
    return inverse - np.outer(sums, sums / sums.sum())


def _weights(fold: HeadFold, inverses: np.ndarray) -> np.ndarray:
    """(fits, held, seen): each fit's guesses, as weights on the training heads' targets.

    To leave heads out is to give them the targets that make their coefficients zero. So no fold
    needs an inverse of its own (An, Liu and Venkatesh, 2007).
    """
    rows = inverses[:, fold.left_out]
    of_held = np.linalg.inv(rows[:, :, fold.left_out])[:, : len(fold.held)]
    return (-of_held @ rows[:, :, fold.seen]).astype(np.float32)


def _scores(
    task: RetrievalTask,
    fits: list[tuple],
    weights: np.ndarray,
    of_heads: np.ndarray,
    of_tails: np.ndarray,
    of_steps: np.ndarray,
) -> np.ndarray:
    """(variants, heads, candidates): the product of each variant's guess with each candidate.

    Those of the user's predictors are left for the caller to fill.
    """
    flat, shape = weights.reshape(-1, weights.shape[-1]), (len(fits), *of_heads.shape)
    tails = dict(zip(fits, (flat @ of_tails).reshape(shape), strict=True))
    steps = {}
    if "offset" in task.rules:
        steps = dict(zip(fits, (flat @ of_steps).reshape(shape), strict=True))
        steps[None, np.inf] = of_steps.mean(axis=0)
    scores = np.empty((len(task.variants), *of_heads.shape), np.float32)
    for score, variant in zip(scores, task.rules["nonlinear"], strict=False):
        fit = variant.gamma, variant.ridge
        if variant == COSINE:
            score[:] = of_heads
        elif not variant.alpha:
            score[:] = tails[fit]
        else:
            step = steps[fit] if variant.stretch == 1 else variant.stretch * steps[fit]
            np.add(of_heads, step, out=score)
    return scores


def _own_guesses(
    task: RetrievalTask, fold: HeadFold, heads: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """(predictors, held, d): the guesses of the user's rules, which see only training pairs."""
    guesses = np.empty((len(task.predictors), *heads[fold.held].shape), np.float32)
    for guess, (name, predictor) in zip(guesses, task.predictors.items(), strict=True):
        head, tail = task.pairs.T
        is_seen = np.isin(head, fold.seen) & np.isin(tail, fold.tails)
        given = heads[head[is_seen]], words[tail[is_seen]], heads[fold.held]
        try:
            guess[:] = unit(predicted(predictor, *(each.astype(float) for each in given)))
        except Exception as error:  # it is the user's own code
            raise RelinError(f"The rule {name!r} raised {type(error).__name__}: {error}") from error
    return guesses


def _marked(
    task: RetrievalTask, rows: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For these heads under each variant: the rank of the nearest right tail, and the answer."""
    head, tail = np.nonzero(task.right[rows])
    of_right, starts = scores[:, head, tail], np.searchsorted(head, np.arange(len(rows)))
    best = np.maximum.reduceat(of_right, starts, axis=1)
    nearest = np.maximum.reduceat(np.where(of_right == best[:, head], tail, -1), starts, axis=1)
    barred_heads, barred_words = np.nonzero(task.barred[rows])
    scores[:, barred_heads, barred_words] = -np.inf
    # Counting bits is several times as fast as summing truth values.
    ahead = np.packbits(scores >= best[:, :, None] - np.float32(TIE), axis=2)
    ranks = 1 + np.bitwise_count(ahead).sum(axis=2, dtype=np.int32)
    return ranks, np.where(ranks == 1, nearest, scores.argmax(axis=2))


def rivals(task: RetrievalTask, fold: HeadFold) -> np.ndarray:
    """(held, held): True where the second head's main tail is a wrong answer for the first."""
    return ~task.barred[np.ix_(fold.held, task.main_tails[fold.held])]


def _leads(task: RetrievalTask, fold: HeadFold, to_main: np.ndarray) -> np.ndarray:
    """(variants, held), from each head's score for each head's main tail."""
    lead = to_main.diagonal(axis1=1, axis2=2)[:, None] - to_main
    wins = ((lead > TIE).astype(np.int8) - (lead < -TIE)) * rivals(task, fold)
    return wins.sum(axis=1) + wins.sum(axis=2)


def _steps(
    task: RetrievalTask, fold: HeadFold, heads: np.ndarray, sums: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    own = heads[fold.held]
    tails = sums[fold.held] / task.right[fold.held].sum(axis=1, keepdims=True)
    return 2 - 2 * (own * tails).sum(axis=1), 2 * (tails - own) @ mean - mean @ mean


class Hits(NamedTuple):
    """How one rule did, when each fold took the layer and the variant that suited the others."""

    right: np.ndarray  #: (rounds, asked heads) True where the answer was right
    layers: np.ndarray  #: (rounds, asked heads) the position of the layer that each head got
    answers: np.ndarray  #: (rounds, asked heads) as in `Ranks`
    leads: np.ndarray  #: (rounds, asked heads) likewise
    layer: int  #: the position of the layer that suits all the training heads best
    variant: Variant  #: likewise


def choose_by_fold(task: RetrievalTask, by_layer: Sequence[Ranks], rule: str) -> Hits:
    """Choose a rule's layer and variant by the mean of 1 / rank. Of equals, the first is chosen."""
    own = [task.variants.index(variant) for variant in task.rules[rule]]
    ranks, answers, leads = (np.array([each[n][:, own] for each in by_layer]) for n in range(3))
    merit = 1 / ranks
    layers, variants = np.zeros((2, task.rounds, len(task.heads)), dtype=int)
    for round, held, seen, *_ in task.folds:
        # Not all the other heads: the reverse of a held-out pair would speak for it.
        on_seen = merit[:, round][..., seen].sum(axis=2)
        layers[round, held], variants[round, held] = np.unravel_index(
            on_seen.argmax(), on_seen.shape
        )
    layers, variants = layers[:, task.asked], variants[:, task.asked]
    chosen = layers, np.arange(task.rounds)[:, None], variants, task.asked
    on_all = merit[..., task.trained].sum(axis=(1, 3))
    layer, variant = np.unravel_index(on_all.argmax(), on_all.shape)
    return Hits(
        right=ranks[chosen] == 1,
        layers=layers,
        answers=answers[chosen],
        leads=leads[chosen],
        layer=int(layer),
        variant=task.rules[rule][variant],
    )


def hits_by_layer(task: RetrievalTask, by_layer: Sequence[Ranks]) -> dict[str, list[float]]:
    """Each rule's hits with each layer fixed."""
    return {
        rule: [float(choose_by_fold(task, [ranks], rule).right.mean()) for ranks in by_layer]
        for rule in task.rules
    }


def blind_guess(task: RetrievalTask) -> np.ndarray:
    """(rounds, asked heads): the hits of always giving the commonest tail of those in training.

    To count in training alone would favour a tail that is rare in the fold, and so do worse than
    chance: noise would beat that guess. A test's commonest tail need not be in training, since a
    rule may land on it all the same.
    """
    right = np.zeros((task.rounds, len(task.heads)), bool)
    counts = task.right[task.asked].sum(axis=0)
    for fold in task.folds:
        commonest = counts.argmax() if task.has_test else fold.tails[counts[fold.tails].argmax()]
        right[fold.round, fold.held] = task.right[fold.held, commonest]
    return right[:, task.asked]


def unseen_tails(task: RetrievalTask) -> np.ndarray:
    """(rounds, asked heads): whether none of a head's tails was a tail in training."""
    unseen = np.zeros((task.rounds, len(task.heads)), bool)
    for fold in task.folds:
        unseen[fold.round, fold.held] = ~task.right[np.ix_(fold.held, fold.tails)].any(axis=1)
    return unseen[:, task.asked]
