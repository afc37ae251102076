"""Ridge regression from heads to tails: tail ≈ αh + Wh + b, on centred vectors of length 1.

This is the paper's operator, M = [αI + W, −I], plus a bias. W is a ridge fit of what the scalar α
leaves over. With a kernel, that fit is nonlinear. The held-out measures, a verdict's rules and
`Ranker` are all variants of this one model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dposv

from relin.errors import RelinError
from relin.measures.heldout import Fold, splits

INNER_FOLDS = 4


class Variant(NamedTuple):
    """One choice of the model's parts."""

    alpha: float | Literal["fitted"]
    ridge: float = np.inf  #: The penalty on W. Infinity makes W zero.
    gamma: float | None = None  #: With a number, the kernel exp(−γ‖a − b‖²) stands in for W.
    bias: bool = True
    stretch: float = 1  #: The step from the head to the guess is made this many times as long.


COSINE, OFFSET = Variant(1.0, bias=False), Variant(1.0)
# Of variants that do equally well the earliest is chosen, so the plainest come first.
WITHOUT_MATRIX = (OFFSET, COSINE, Variant("fitted"))
LINEAR = WITHOUT_MATRIX + tuple(
    Variant(alpha, ridge) for ridge in (10, 3, 1, 0.1) for alpha in (1.0, "fitted")
)


class Ridge:
    """Training pairs, to be fitted in any vectors. Each head counts once, with its mean tail."""

    def __init__(self, pairs: np.ndarray, words: int) -> None:
        self._heads, count = np.unique(pairs[:, 0], return_counts=True)
        tails = pairs[np.lexsort(pairs.T[::-1]), 1]
        entries = (np.repeat(1 / count, count), tails, np.append(0, count.cumsum()))
        self._mean = scipy.sparse.csr_array(entries, shape=(len(count), words))

    def mean_tails(self, vectors: np.ndarray) -> np.ndarray:
        """The mean of each head's tails. The heads are ascending."""
        return self._mean @ vectors

    def predict(
        self,
        prepared: np.ndarray,
        new: np.ndarray,
        variants: Sequence[Variant],
        as_heads: np.ndarray | None = None,
    ) -> np.ndarray:
        """(variants, n, d): the tail that each variant expects for each head's vector in `new`.

        `as_heads` has the words as heads, if those are read apart. Variants that differ only in α
        share a fit.
        """
        heads = (prepared if as_heads is None else as_heads)[self._heads]
        tails = self.mean_tails(prepared)
        head_mean, tail_mean = heads.mean(axis=0), tails.mean(axis=0)
        problem = _Centred(heads - head_mean, tails - tail_mean, new - head_mean)
        fits = problem.fits([variant for variant in variants if variant.ridge < np.inf])
        fitted_alpha = np.vdot(problem.x, problem.y) / max(np.vdot(problem.x, problem.x), 1e-100)

        expected = np.empty((len(variants), *new.shape))
        for result, variant in zip(expected, variants, strict=True):
            alpha = fitted_alpha if variant.alpha == "fitted" else variant.alpha
            left_over, learnt = fits.get((variant.gamma, variant.ridge), (problem.new, 0))
            result[:] = alpha * left_over + learnt
            result += tail_mean if variant.bias else alpha * head_mean
            if variant.stretch != 1:
                result += (variant.stretch - 1) * (result - new)
        return expected


@dataclass(frozen=True)
class _Centred:
    """Training heads, their tails and new heads, each less its training mean."""

    x: np.ndarray  #: (m, d)
    y: np.ndarray  #: (m, d)
    new: np.ndarray  #: (n, d)

    def fits(self, variants: Sequence[Variant]) -> dict[tuple, tuple[np.ndarray, np.ndarray]]:
        """By (γ, ridge): what a fit of x leaves of the new heads, and what a fit of y predicts.

        A fit is linear in its target, so that of y − αx follows from these two for any α.
        """
        found = {}
        for gamma in dict.fromkeys(variant.gamma for variant in variants):
            ridges = list(dict.fromkeys(each.ridge for each in variants if each.gamma == gamma))
            gram, queries, x, y = self._system(gamma)
            weights = np.vstack([_solved(gram, ridge, queries) for ridge in ridges])
            of_x, of_y = ((weights @ each).reshape(-1, *self.new.shape) for each in (x, y))
            for ridge, left_over, learnt in zip(ridges, self.new - of_x, of_y, strict=True):
                found[gamma, ridge] = left_over, learnt
        return found

    def _system(self, gamma: float | None) -> tuple[np.ndarray, ...]:
        """G, Q, X and Y such that the fits are Q (G + ridge·I)⁻¹ X and Q (G + ridge·I)⁻¹ Y."""
        m, d = self.x.shape
        if gamma is None and m > d:  # the system over the dimensions is then the smaller one
            gram = self.x.T @ self.x
            return gram, self.new, gram, self.x.T @ self.y
        kernel = self._products if gamma is None else self._rbf(gamma)
        return kernel[:m], kernel[m:], self.x, self.y

    @cached_property
    def _products(self) -> np.ndarray:
        """(m + n, m): of the training heads and then the new ones, with the training heads."""
        return np.vstack([self.x, self.new]) @ self.x.T

    def _rbf(self, gamma: float) -> np.ndarray:
        """The kernel, as if its features were centred too, which leaves the bias unpenalised."""
        own = self._products.diagonal()
        lengths = np.append(own, np.einsum("ij,ij->i", self.new, self.new))
        kernel = np.exp(-gamma * (lengths[:, None] + own - 2 * self._products))
        kernel -= kernel[: len(own)].mean(axis=0)
        return kernel - kernel.mean(axis=1, keepdims=True)


def _solved(gram: np.ndarray, ridge: float, queries: np.ndarray) -> np.ndarray:
    """Q (G + ridge·I)⁻¹, by Cholesky's method."""
    system = gram.copy()
    system.flat[:: len(system) + 1] += ridge
    _, solution, failed = dposv(system.T, queries.T, lower=True, overwrite_a=True)
    assert not failed, "a Gram matrix with a ridge is positive definite"
    return solution.T


def best_linear(prepared: np.ndarray, pairs: np.ndarray, seed: int) -> Variant:
    """The linear variant that wins most comparisons in a cross-validation on these pairs."""
    wins = np.zeros(len(LINEAR))
    for training, held in splits(pairs, INNER_FOLDS, seed):
        if training.any() and held.any():
            ridge, fold = Ridge(pairs[training], len(prepared)), Fold(pairs[held])
            wins += fold.wins(prepared, ridge.predict(prepared, prepared[fold.heads], LINEAR))
    return LINEAR[wins.argmax()]


# The guesses of the held-out measures. Each is a `heldout.Guess`.


def linear(prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int) -> np.ndarray:
    variant = best_linear(prepared, pairs, seed)
    return Ridge(pairs, len(prepared)).predict(prepared, heads, [variant])[0]


def cosine(prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int) -> np.ndarray:
    return heads


def offset(prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int) -> np.ndarray:
    return Ridge(pairs, len(prepared)).predict(prepared, heads, [OFFSET])[0]


#: A user's predictor: (training heads, their tails, new heads) to the new heads' tails.
Predictor = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def users(
    predictor: Predictor, prepared: np.ndarray, pairs: np.ndarray, heads: np.ndarray, seed: int
) -> np.ndarray:
    """A user's predictor, which is shown the training pairs and the new heads, and nothing else."""
    return predicted(predictor, prepared[pairs[:, 0]], prepared[pairs[:, 1]], heads)


def predicted(
    predictor: Predictor, heads: np.ndarray, tails: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Call a user's predictor, and check what it gives."""
    expected = np.asarray(predictor(heads, tails, new), float)
    if expected.shape != new.shape:
        raise RelinError(
            f"expected the predictor to give an array of shape {new.shape}, with a tail for "
            f"each new head, got {expected.shape}"
        )
    if not np.isfinite(expected).all():
        raise RelinError("the predictor gave a tail that is not finite")
    return expected
