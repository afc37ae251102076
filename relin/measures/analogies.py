"""The field's measures of analogies.

3CosAdd and LRCos (Drozd, Gladkova and Matsuoka, 2016) are accuracies at retrieving a tail. The
candidates are all the known words of `data.vectors`, and any of a head's tails is a right answer.

Offset concentration (OCS) and pairing consistency (PCS) are by Fournier, Dupoux and Dunbar (2020).
An offset is tail − head, for each head's first tail.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from relin.measures import questions
from relin.measures.embedded import Embedded, Result, Undefined, unit

BLOCK = 1024  #: candidates scored at a time, so that no copy of them all is made
STEP_TOLERANCE = 1e-7
NEWTON_STEPS = 50
SHUFFLES = 50  #: of PCS


def three_cos_add(data: Embedded, seed: int = 0) -> Result:
    """Over all a : b :: c : ?, how often the nearest to b − a + c, those three aside, is right."""
    pairs, right, asked = data.main_pairs(), 0, 0
    for group in questions.groups(len(pairs), seed):
        heads, tails = pairs[group].T
        distinct = ~np.eye(len(group), dtype=bool)
        right += _is_right(data, heads, _analogies(data, heads, tails))[distinct].sum()
        asked += distinct.sum()
    return questions.result(right / asked, asked, len(pairs) * (len(pairs) - 1), "questions")


def lrcos(data: Embedded, seed: int = 0) -> Result:
    """Leave one head out; rank by its cosine times the probability of being a tail."""
    heads, tails = data.main_pairs().T
    left_out = questions.sample(len(heads), seed)
    examples = _unit(data, np.append(heads, tails))
    # The weights lie in the span of the examples, which is often far narrower than the vectors.
    basis = np.linalg.qr(examples.T)[0]
    fitted = _leave_one_out(np.column_stack([examples @ basis, np.ones(len(examples))]), left_out)
    weights, intercepts = (basis @ fitted[:-1]).T, fitted[-1][:, None]
    asked, best = heads[left_out], _Best(len(left_out))
    for words, vectors in _candidates(data):
        scores = expit(weights @ vectors.T + intercepts) * (examples[left_out] @ vectors.T)
        scores[asked[:, None] == words] = -np.inf
        best.offer(scores, words)
    accuracy = _is_right(data, asked, best.words).mean()
    return questions.result(accuracy, len(asked), len(heads), "questions")


class _Best:
    """For each of some questions, the first candidate with the highest score so far."""

    def __init__(self, count: int) -> None:
        self.scores = np.full(count, -np.inf)
        self.words = np.full(count, -1)  #: rows of the vectors, or -1 where all are ruled out

    def offer(self, scores: np.ndarray, words: np.ndarray) -> None:
        """`scores` is (questions, words)."""
        columns = scores.argmax(axis=1)
        highest = scores[np.arange(len(scores)), columns]
        better = highest > self.scores
        self.scores[better], self.words[better] = highest[better], words[columns[better]]


def _analogies(data: Embedded, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """(n, n): the answer to a : b :: c : ?, with a row for each a : b and a column for each c."""
    head_vectors = _unit(data, heads)
    offsets = _unit(data, tails) - head_vectors
    answers = [_Best(len(heads)) for _ in heads]
    for words, vectors in _candidates(data):
        to_heads, shifts = head_vectors @ vectors.T, offsets @ vectors.T
        is_head, is_tail = heads[:, None] == words, tails[:, None] == words
        to_heads[is_head] = -np.inf
        shifts[is_head | is_tail] = -np.inf
        for best, shift in zip(answers, shifts, strict=True):
            best.offer(to_heads + shift, words)
    return np.array([best.words for best in answers])


def _leave_one_out(examples: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """(features, left out): a logistic regression without each pair, given n heads, then n tails.

    These are scikit-learn's default models, with C = 1 and a free intercept in the last column.
    Fitting all at once, by Newton steps under one bound on their Hessians, is many times faster.
    """
    n, width = len(examples) // 2, examples.shape[1]
    is_tail, models = np.repeat([0, 1], n)[:, None], np.arange(len(left_out))
    penalty = np.append(np.ones(width - 1), 0)
    weights = np.zeros((width, len(left_out)))
    for steps in itertools.count():
        probability = expit(examples @ weights)
        # A quarter bounds the curvature everywhere. That is slower, but sure to converge.
        curvature = np.full(2 * n, 0.25)
        if steps < NEWTON_STEPS:
            curvature = (probability * (1 - probability)).max(axis=1)
        hessian = (examples.T * curvature) @ examples + np.diag(penalty)
        misfit = np.subtract(probability, is_tail, out=probability)
        misfit[left_out, models] = misfit[n + left_out, models] = 0
        step = np.linalg.solve(hessian, examples.T @ misfit + penalty[:, None] * weights)
        weights -= step
        if abs(step).max() < STEP_TOLERANCE:
            break
    return weights


def _candidates(data: Embedded) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The known words' rows and unit vectors, a block at a time."""
    known = np.flatnonzero(data.known)
    for start in range(0, len(known), BLOCK):
        words = known[start : start + BLOCK]
        yield words, _unit(data, words)


def _unit(data: Embedded, words: np.ndarray) -> np.ndarray:
    return unit(data.vectors[words].astype(float))


def _is_right(data: Embedded, heads: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Whether each answer is a tail of its head. The last axis of `answers` runs over `heads`."""
    column = np.searchsorted(data.tails, answers).clip(max=len(data.tails) - 1)
    is_tail = data.tails[column] == answers
    return is_tail & data.related[np.searchsorted(data.heads, heads), column]


def ocs(data: Embedded) -> float:
    """The mean cosine between distinct offsets."""
    offsets = _offsets(data, *data.main_pairs().T)
    total, n = offsets.sum(axis=0), len(offsets)
    # The square of their sum holds every cosine twice, and each offset's own square.
    return float((total @ total - np.vdot(offsets, offsets)) / (n * (n - 1)))


def pcs(data: Embedded, seed: int = 0) -> Result:
    """The ROC AUC between those cosines and the ones of shuffled pairs, averaged over shuffles."""
    heads, tails = data.main_pairs().T
    if np.bincount(tails).max() > len(tails) / 2:
        raise Undefined("over half of the heads share one tail, so no shuffle avoids it")
    groups, rng = questions.groups(len(heads), seed), np.random.default_rng(seed)
    true = _sorted_cosines(_offsets(data, heads, tails), groups)
    below = 0.0  # the share of true cosines that are below a shuffled one, ties as half
    for _ in range(SHUFFLES):
        shuffled = _sorted_cosines(_offsets(data, heads, derange(tails, rng)), groups)
        ranks = np.searchsorted(true, shuffled, "left") + np.searchsorted(true, shuffled, "right")
        below += ranks.mean() / (2 * len(true) * SHUFFLES)
    return questions.result(1 - below, len(true), math.comb(len(heads), 2), "pairs of offsets")


def derange(tails: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle, then swap away each tail that landed on a head of its own."""
    shuffled = rng.permutation(tails)
    for i in np.flatnonzero(shuffled == tails):
        if shuffled[i] == tails[i]:
            j = rng.choice(np.flatnonzero((shuffled != tails[i]) & (tails != tails[i])))
            shuffled[[i, j]] = shuffled[[j, i]]
    return shuffled


def _offsets(data: Embedded, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
    return unit(data.vectors[tails].astype(float) - data.vectors[heads])


def _sorted_cosines(offsets: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """Between every two offsets of one group."""
    cosines = []
    for group in groups:
        members = offsets[group]
        cosines.append((members @ members.T)[~np.tri(len(group), dtype=bool)])
    return np.sort(np.concatenate(cosines))
