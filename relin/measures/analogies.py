"""Accuracy at retrieving a tail: 3CosAdd, and LRCos (Drozd, Gladkova and Matsuoka, 2016).

The candidates are all the known words of `data.vectors`. Any of a head's tails is a right answer.
"""

import numpy as np
from scipy.special import expit

from relin.measures.embedded import Embedded, unit

STEP_TOLERANCE = 1e-7


def three_cos_add(data: Embedded) -> float:
    """Over all a : b :: c : ?, how often the nearest to b − a + c, those three aside, is right."""
    vectors, (heads, tails), right = _questions(data)
    to_heads, right_answers = vectors[heads] @ vectors.T, 0
    to_heads[:, ~data.known] = -np.inf
    rows = np.arange(len(heads))
    to_heads[rows, heads] = -np.inf
    for n, (a, b) in enumerate(zip(heads, tails, strict=True)):
        shift = vectors @ (vectors[b] - vectors[a])
        shift[[a, b]] = -np.inf
        right_answers += right[rows, (to_heads + shift).argmax(axis=1)][rows != n].sum()
    return float(right_answers / (len(heads) * (len(heads) - 1)))


def lrcos(data: Embedded) -> float:
    """Leave one head out; rank by its cosine times the probability of being a tail."""
    vectors, (heads, tails), right = _questions(data)
    examples, rows = np.append(heads, tails), np.arange(len(heads))
    # The weights lie in the span of the examples, which is often far narrower than the vectors.
    features = vectors @ np.linalg.qr(vectors[examples].T)[0]
    features = np.column_stack([features, np.ones(len(features))])
    weights = _leave_one_out(features[examples])
    scores = expit(weights.T @ features.T) * (vectors[heads] @ vectors.T)
    scores[:, ~data.known] = scores[rows, heads] = -np.inf
    return float(right[rows, scores.argmax(axis=1)].mean())


def _leave_one_out(examples: np.ndarray) -> np.ndarray:
    """(features, n): a logistic regression without each pair, given n heads and then n tails.

    These are scikit-learn's default models, with C = 1 and a free intercept in the last column.
    Fitting all n at once, by steps under one bound on their Hessians, is many times faster.
    """
    n, width = len(examples) // 2, examples.shape[1]
    is_tail, used = np.repeat([0, 1], n)[:, None], ~np.tile(np.eye(n, dtype=bool), (2, 1))
    penalty = np.append(np.ones(width - 1), 0)
    inverse = np.linalg.inv(examples.T @ examples / 4 + np.diag(penalty))
    weights = np.zeros((width, n))
    while True:
        misfit = (expit(examples @ weights) - is_tail) * used
        step = inverse @ (examples.T @ misfit + penalty[:, None] * weights)
        weights -= step
        if abs(step).max() < STEP_TOLERANCE:
            return weights


def _questions(data: Embedded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit vectors, the (2, n) main pairs, and the (n, words) right answers."""
    pairs = data.main_pairs()
    right = np.zeros((len(data.heads), len(data.vectors)), dtype=bool)
    right[data.cells[0], data.pairs[:, 1]] = True
    return (
        unit(data.vectors.astype(float)),
        pairs.T,
        right[np.searchsorted(data.heads, pairs[:, 0])],
    )
