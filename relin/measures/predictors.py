"""Ways to guess the tail of an unseen head from training pairs, in prepared vectors."""

from collections.abc import Callable

import numpy as np

from relin.errors import RelinError
from relin.measures.folds import Fold, splits
from relin.measures.ridge import FORMS, Form, Ridge

INNER_FOLDS = 4

#: A user's predictor: (training heads, their tails, new heads) to the new heads' tails.
Predictor = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def best_form(prepared: np.ndarray, pairs: np.ndarray, seed: int) -> Form:
    """The form of operator that wins most in a cross-validation on these pairs."""
    wins = np.zeros(len(FORMS))
    for training, held in splits(pairs, INNER_FOLDS, seed):
        if held.any() and training.any():
            fold = Fold(pairs[held])
            guesses = Ridge.fit(prepared, pairs[training]).predict(prepared[fold.heads], FORMS)
            wins += fold.wins(prepared, guesses)
    return FORMS[wins.argmax()]


def linear(prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int) -> np.ndarray:
    return Ridge.fit(prepared, pairs).predict(heads, [best_form(prepared, pairs, seed)])[0]


def cosine(prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int) -> np.ndarray:
    return heads


def offset(prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int) -> np.ndarray:
    training = Ridge.fit(prepared, pairs)
    return heads - training.heads.mean(axis=0) + training.targets.mean(axis=0)


def users(
    predictor: Predictor, prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int
) -> np.ndarray:
    """A user's predictor, which is shown the training pairs and the new heads, and nothing else."""
    expected = np.asarray(predictor(prepared[pairs[:, 0]], prepared[pairs[:, 1]], heads), float)
    if expected.shape != heads.shape:
        raise RelinError(
            f"expected the predictor to give an array of shape {heads.shape}, with a tail for "
            f"each new head, got {expected.shape}"
        )
    if not np.isfinite(expected).all():
        raise RelinError("the predictor gave a tail that is not finite")
    return expected
