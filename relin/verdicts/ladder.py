"""The ladder: ever richer rules from head to tail, and where each ranks a new head's tail.

It is all arrays. `rank_tails` tries every variant of every rule in one layer, and `choose_by_fold`
gives each fold the layer and the variant that did best on the other heads, so that no head picks
its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from relin.errors import RelinError
from relin.measures.embedded import unit
from relin.measures.ridge import COSINE, Predictor, Variant, predicted
from relin.verdicts.task import HeadFold, RetrievalTask, rivals

TIE = 1e-6  #: A wrong word whose score is within this of the right one's wins.
BLOCK = 2**22  #: scores held at a time


class Classifier(NamedTuple):
    """A guess among the training tails that never sees their vectors."""

    #: The γ and the penalty of a ridge fit on one-hot targets. With none, the guess is the tail of
    #: the nearest training head.
    fit: tuple[float | None, float] | None


@dataclass(frozen=True, eq=False)
class UserRule:
    name: str
    predictor: Predictor


#: The mean step between the vectors as they are. Scaling to length 1 would bend a true offset.
UNSCALED_STEP: Any = "unscaled step"
# To find a word, a guess must leave the head behind, and a mean step falls short of the tail.
STEPS = (*(Variant(1.0, stretch=stretch) for stretch in (1, 1.5, 2, 3)), UNSCALED_STEP)
MATRICES = tuple(
    Variant(alpha, ridge, stretch=stretch)
    for ridge in (3, 1, 0.3)
    for alpha, stretch in [(1.0, 1), (1.0, 2), (0.0, 1)]
)
MATRICES_ACROSS = tuple(Variant(0.0, ridge) for ridge in (3, 1, 0.3, 0.1, 0.01))
CURVES = tuple(
    Variant(alpha, ridge, gamma) for ridge, gamma in [(0.3, 0.5), (0.1, 2)] for alpha in (1.0, 0.0)
)


def ladder(
    two_spaces: bool = False, curves: bool = False, predictors: Mapping[str, Predictor] = {}
) -> dict[str, tuple[Any, ...]]:
    """Each rule's variants. A rule may fall back on those of the rules before it.

    Between two spaces a head is no guess at its tail, so there is no similarity and no offset.
    The classifier has each fit that the rules have.
    """
    rules: dict[str, tuple[Any, ...]] = {"linear": MATRICES_ACROSS}
    if not two_spaces:
        rules = {"similarity": (COSINE,), "offset": STEPS, "linear": (COSINE, *STEPS, *MATRICES)}
    if curves:
        own = (curve for curve in CURVES if not (two_spaces and curve.alpha))
        rules["nonlinear"] = (*rules["linear"], *own)
    rules["classifier"] = tuple(map(Classifier, [*_fits(sum(rules.values(), ())), None]))
    return rules | {name: (UserRule(name, own),) for name, own in predictors.items()}


def _fits(variants: Sequence[Any]) -> list[tuple[float | None, float]]:
    """The γ and the penalty of each ridge fit that these variants need."""
    fitted = (each for each in variants if isinstance(each, Variant) and each.ridge < np.inf)
    return list(dict.fromkeys((each.gamma, each.ridge) for each in fitted))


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
        heads: A row for each of `task.heads`, centred and in single precision.
        candidates: Likewise for `task.words`, and then for any other words.
    """
    words, lengths = candidates[: len(task.words)], _lengths(candidates)
    unscaled, head_lengths = _basis(task, heads, words), _lengths(heads)
    heads, words = heads / head_lengths, words / lengths[: len(words)]
    basis = _basis(task, heads, words)
    to_steps = np.array([_step_weights(task, fold) for fold in task.folds])
    mean_steps = to_steps @ basis
    products = np.vstack([basis, mean_steps, to_steps @ unscaled]) @ candidates.T
    products /= lengths.T
    of_means, of_unscaled = np.split(products[len(basis) :], 2)
    gram = (heads @ heads.T).astype(float)
    inverses = np.array([_inverse(gram, gamma, ridge) for gamma, ridge in _fits(task.variants)])

    is_classifier = np.array([isinstance(each, Classifier) for each in task.variants])
    guessing, classifying = np.flatnonzero(~is_classifier), np.flatnonzero(is_classifier)
    variants = [task.variants[n] for n in guessing]
    ranks, answers, leads = np.zeros((3, task.rounds, len(task.variants), len(heads)), np.int32)
    steps = np.zeros((2, task.rounds, len(heads)))
    for n, fold in enumerate(task.folds):
        weights, of_tails = _weights(fold, inverses), _training_tails(task, fold, products)
        training = _Training(of_tails, of_tails - products[fold.seen], of_means[n])
        own = {v: _guesses(task, fold, v, heads, words) for v in variants if type(v) is UserRule}
        to_main = np.empty((len(variants), len(fold.held), len(fold.held)), np.float32)
        size = max(BLOCK // (len(variants) * len(candidates)), 1)
        for block in (slice(start, start + size) for start in range(0, len(fold.held), size)):
            rows = fold.held[block]
            others = {UNSCALED_STEP: products[rows] + of_unscaled[n] / head_lengths[rows]}
            others |= {rule: guess[block] @ candidates.T / lengths.T for rule, guess in own.items()}
            scores = _scores(variants, weights[:, block], products[rows], training, others)
            to_main[:, block] = scores[:, :, task.main_tails[fold.held]]
            places = fold.round, guessing[:, None], rows
            ranks[places], answers[places] = _marked(task, rows, scores)
        leads[fold.round, guessing[:, None], fold.held] = _leads(task, fold, to_main)
        steps[:, fold.round, fold.held] = _steps(task, fold, basis, mean_steps[n])
        if len(classifying):
            places = fold.round, classifying[:, None], fold.held
            ranks[places], answers[places] = _classified(task, fold, weights, gram)
    return Ranks(ranks, answers, leads, steps)


class _Training(NamedTuple):
    """The products of each candidate with what a fold is trained on."""

    tails: np.ndarray  #: (seen, candidates) each head's mean tail
    steps: np.ndarray  #: (seen, candidates) the step from each head to that
    mean_step: np.ndarray  #: (candidates,)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return np.where(lengths > 0, lengths, 1)


def _basis(task: RetrievalTask, heads: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Rows for the heads, then for the sums of their tails, then for the reused words."""
    return np.vstack([heads, task.tails_of_heads @ words, words[task.reused]])


def _step_weights(task: RetrievalTask, fold: HeadFold) -> np.ndarray:
    """The training heads' mean step, as weights on the rows of `_basis`."""
    count = len(task.heads)
    weights = np.zeros(2 * count + len(task.reused), np.float32)
    weights[fold.seen], weights[count + fold.seen] = -1, 1 / fold.counts
    has_lost = task.right[np.ix_(fold.seen, task.reused[fold.lost])]
    weights[2 * count + fold.lost] = -(1 / fold.counts) @ has_lost
    return weights / len(fold.seen)


def _training_tails(task: RetrievalTask, fold: HeadFold, basis: np.ndarray) -> np.ndarray:
    """Each training head's mean tail: the sum of all its tails, less the held-out heads."""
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
    variants: Sequence[Any],
    weights: np.ndarray,
    of_heads: np.ndarray,
    training: _Training,
    others: Mapping[Any, np.ndarray],
) -> np.ndarray:
    """(variants, heads, candidates): the product of each variant's guess with each candidate.

    `others` has those of the variants that are no ridge fit.
    """
    fits = _fits(variants)
    flat, shape = weights.reshape(-1, weights.shape[-1]), (len(fits), *of_heads.shape)
    tails = dict(zip(fits, (flat @ training.tails).reshape(shape), strict=True))
    steps = {}
    if any(isinstance(each, Variant) and each.alpha for each in variants):
        steps = dict(zip(fits, (flat @ training.steps).reshape(shape), strict=True))
        steps[None, np.inf] = training.mean_step
    scores = np.empty((len(variants), *of_heads.shape), np.float32)
    for score, variant in zip(scores, variants, strict=True):
        if variant == COSINE:
            score[:] = of_heads
        elif variant in others:
            score[:] = others[variant]
        elif not variant.alpha:
            score[:] = tails[variant.gamma, variant.ridge]
        else:
            step = steps[variant.gamma, variant.ridge]
            np.add(of_heads, step if variant.stretch == 1 else variant.stretch * step, out=score)
    return scores


def _guesses(
    task: RetrievalTask, fold: HeadFold, rule: UserRule, heads: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """(held, d): the guesses of a user's rule, which is shown only the training pairs."""
    head, tail = task.pairs.T
    is_seen = np.isin(head, fold.seen) & np.isin(tail, fold.tails)
    given = heads[head[is_seen]], words[tail[is_seen]], heads[fold.held]
    try:
        guesses = predicted(rule.predictor, *(each.astype(float) for each in given))
    except Exception as error:  # it is the user's own code
        cause = f"{type(error).__name__}: {error}"
        raise RelinError(f"The rule {rule.name!r} raised {cause}") from error
    return unit(guesses).astype(np.float32)


def _classified(
    task: RetrievalTask, fold: HeadFold, weights: np.ndarray, gram: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `_marked`, for each `Classifier`. Tails often tie here, and the commoner is then first."""
    labels = task.right[fold.seen][:, fold.tails].astype(np.float32)
    labels *= 1 + labels.mean(axis=0) / 100
    nearest = labels[gram[fold.held][:, fold.seen].argmax(axis=1)]
    scores = np.concatenate([weights @ labels, nearest[None]])
    is_right, is_barred = (each[fold.held][:, fold.tails] for each in (task.right, task.barred))
    scores[:, is_barred & ~is_right] = -np.inf
    best = np.where(is_right, scores, -np.inf).max(axis=2, keepdims=True)
    answers = scores.argmax(axis=2)
    ranks = np.maximum(1 + ((scores >= best) & ~is_barred).sum(axis=2), 2)
    return np.where(is_right[range(len(fold.held)), answers], 1, ranks), fold.tails[answers]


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


def _leads(task: RetrievalTask, fold: HeadFold, to_main: np.ndarray) -> np.ndarray:
    """(variants, held), from each head's score for each head's main tail."""
    lead = to_main.diagonal(axis1=1, axis2=2)[:, None] - to_main
    wins = ((lead > TIE).astype(np.int8) - (lead < -TIE)) * rivals(task, fold)
    return wins.sum(axis=1) + wins.sum(axis=2)


def _steps(
    task: RetrievalTask, fold: HeadFold, basis: np.ndarray, mean: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    heads = basis[fold.held]
    tails = basis[len(task.heads) + fold.held] / task.right[fold.held].sum(axis=1, keepdims=True)
    return 2 - 2 * (heads * tails).sum(axis=1), 2 * (tails - heads) @ mean - mean @ mean


class Hits(NamedTuple):
    """How one rule did, when each fold took the layer and the variant that suited the others."""

    right: np.ndarray  #: (rounds, asked heads) True where the answer was right
    layers: np.ndarray  #: (rounds, asked heads) the position of the layer that each head got
    answers: np.ndarray  #: (rounds, asked heads) as in `Ranks`
    leads: np.ndarray  #: (rounds, asked heads) likewise
    layer: int  #: the position of the layer that suits all the training heads best
    variant: Any  #: likewise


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
