"""The squared norms of aᵢ + bⱼ, for all heads i and tails j, without building those sums."""

import numpy as np

#: `squared_norms` is right to this share of ‖aᵢ‖² + ‖bⱼ‖², which may be far more than the result.
ROUNDING = 1e-13
BLOCK = 2**20  #: numbers held at a time


def squared_norms(a: np.ndarray, b: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """(m, k): Σₗ weightsₗ (aᵢₗ + bⱼₗ)², from one matrix product."""
    weighted = a * weights
    result = (2 * weighted) @ b.T
    result += np.einsum("il,il->i", weighted, a)[:, None]
    result += np.einsum("jl,jl,l->j", b, b, np.broadcast_to(weights, b.shape[1]))
    return result


def pair_norms(a: np.ndarray, b: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The squared norms of these cells alone. Each sum is built, so no squares cancel."""
    parts = 1 + len(rows) * a.shape[1] // BLOCK
    blocks = zip(np.array_split(rows, parts), np.array_split(columns, parts), strict=True)
    return np.concatenate([((a[i] + b[j]) ** 2).sum(axis=1) for i, j in blocks])


def least_norm(a: np.ndarray, b: np.ndarray, cells: np.ndarray) -> float:
    """The least squared norm among the cells of an (m, k) mask, even where the squares cancel."""
    floors = squared_norms(a, b)
    floors -= ROUNDING * (a**2).sum(axis=1)[:, None]
    floors -= ROUNDING * (b**2).sum(axis=1)
    floors[~cells] = np.inf
    i, j = np.unravel_index(floors.argmin(), floors.shape)
    first = ((a[i] + b[j]) ** 2).sum()
    doubtful = np.nonzero(floors < first * (1 - 1e-10))
    return float(pair_norms(a, b, *doubtful).min(initial=first))
