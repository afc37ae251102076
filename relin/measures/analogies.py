"""Accuracy at retrieving a tail: 3CosAdd, and LRCos (Drozd, Gladkova and Matsuoka, 2016).

The candidates are all the known words of `data.vectors`. Any of a head's tails is a right answer.
"""

import numpy as np

from relin.measures.embedded import Embedded, unit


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
    from sklearn.linear_model import LogisticRegression

    vectors, (heads, tails), right = _questions(data)
    examples, is_tail = np.append(heads, tails), np.repeat([0, 1], len(heads))
    # The weights lie in the span of the examples, which is often far narrower than the vectors.
    features = vectors @ np.linalg.qr(vectors[examples].T)[0]
    classifier, right_answers = LogisticRegression(max_iter=1000), 0
    for n, head in enumerate(heads):
        others = np.tile(heads != head, 2)
        classifier.fit(features[examples[others]], is_tail[others])
        scores = classifier.predict_proba(features)[:, 1] * (vectors @ vectors[head])
        scores[~data.known] = scores[head] = -np.inf
        right_answers += right[n, scores.argmax()]
    return float(right_answers / len(heads))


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
