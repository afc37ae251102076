"""The four rungs of the ladder, as one stack of guesses at the tails of new heads.

The linear forms are those of `ridge`. The nonlinear rung has as many, with an RBF kernel in place
of the inner product. All are solved together over the training heads, since the ladder fits them
hundreds of times.
"""

import numpy as np
import scipy.sparse

from relin.measures.ridge import COSINE, FORMS, OFFSET, RIDGES

#: (γ, ridge) of the kernel exp(−γ‖a − b‖²), for vectors of length 1. The smoothest come first.
KERNELS = ((0.5, 1), (2, 1), (0.5, 0.1), (2, 0.1))

_PLAIN = len(FORMS) - 2 * len(RIDGES)  # the forms without W
#: The places of each rung's forms in the stack. The plainest rung comes first.
RUNGS = {
    "similarity": [FORMS.index(COSINE)],
    "offset": [FORMS.index(OFFSET)],
    "linear": list(range(len(FORMS))),
    "nonlinear": [*range(_PLAIN), *range(len(FORMS), len(FORMS) + 2 * len(KERNELS))],
}


class Training:
    """Training pairs. Each head counts once, with its mean tail."""

    def __init__(self, pairs: np.ndarray, words: int) -> None:
        self.heads, row, count = np.unique(pairs[:, 0], return_inverse=True, return_counts=True)
        shape = (len(self.heads), words)
        self._mean = scipy.sparse.csr_array((1 / count[row], (row, pairs[:, 1])), shape=shape)

    def guesses(self, prepared: np.ndarray, new_heads: np.ndarray) -> np.ndarray:
        """(forms, new heads, d): `FORMS`, then each kernel with α = 1 and with a fitted α."""
        heads, targets, new = prepared[self.heads], self._mean @ prepared, prepared[new_heads]
        m, (n, d) = len(heads), new.shape
        head_mean, target_mean = heads.mean(axis=0), targets.mean(axis=0)
        x, y, centred = heads - head_mean, targets - target_mean, new - head_mean
        fitted = np.vdot(x, y) / max(np.vdot(x, x), 1e-100)

        weights = _weights(np.vstack([x, centred]), m).reshape(-1, m)
        left_over = centred - (weights @ x).reshape(-1, n, d)  # what α multiplies
        learnt = (weights @ y).reshape(-1, n, d) + target_mean
        stack = np.empty((_PLAIN + 2 * len(learnt), n, d))
        stack[:_PLAIN] = centred + target_mean, new, fitted * centred + target_mean
        stack[_PLAIN::2] = learnt + left_over
        stack[_PLAIN + 1 :: 2] = learnt + fitted * left_over
        return stack


def _weights(points: np.ndarray, m: int) -> np.ndarray:
    """(fits, new heads, m): the weight of each training head in each ridge fit's prediction.

    `points` are the m training heads, and then the new ones.
    """
    products = points @ points[:m].T
    lengths = np.einsum("ij,ij->i", points, points)
    squared_distances = lengths[:, None] + lengths[:m] - 2 * products
    rbf = {gamma: _centred(np.exp(-gamma * squared_distances), m) for gamma in dict(KERNELS)}
    kernels = np.array([products for _ in RIDGES] + [rbf[gamma] for gamma, _ in KERNELS])
    diagonal = np.arange(m)
    kernels[:, diagonal, diagonal] += np.array([*RIDGES, *(ridge for _, ridge in KERNELS)])[:, None]
    return np.linalg.solve(kernels[:, :m], kernels[:, m:].transpose(0, 2, 1)).transpose(0, 2, 1)


def _centred(kernel: np.ndarray, m: int) -> np.ndarray:
    """As if the features had their training mean taken off, which leaves the bias unpenalised."""
    kernel = kernel - kernel[:m].mean(axis=0)
    return kernel - kernel.mean(axis=1, keepdims=True)
