"""What a map predicts, and the edit that it prescribes. Each row of an array is one head's."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from relin.errors import RelinError

#: A singular value under this share of the largest is rounding in float32, and is never inverted.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `relin.lre` for the meaning of each field."""

    examples: int = 5
    beta: float = 2.25
    rank: int = 100
    min_known: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in [("examples", 1), ("rank", 1), ("min_known", 2), ("seed", 0)]:
            value = getattr(self, name)
            if not isinstance(value, Integral) or value < least:
                raise RelinError(f"Expected {name} of {least} or more, a whole number: {value!r}.")
            vars(self)[name] = int(value)
        if not isinstance(self.beta, Real) or not 0 < float(self.beta) < np.inf:
            raise RelinError(f"Expected a number above 0 for beta, got {self.beta!r}.")
        vars(self)["beta"] = float(self.beta)


class Affine(NamedTuple):
    weight: np.ndarray  #: W
    bias: np.ndarray  #: b

    def predict(self, states: np.ndarray, beta: float) -> np.ndarray:
        """βWs + b."""
        return beta * states @ self.weight.T + self.bias

    def steps(self, changes: np.ndarray, rank: int) -> np.ndarray:
        """W⁺Δz: the change of s for each change of z, within W's leading singular directions."""
        weight = self.weight.astype(np.float64)
        width = len(weight)
        # With WᵀW = VΣ²Vᵀ, W⁺ = VΣ⁻²VᵀWᵀ, which needs only the leading columns of V.
        squares, right = eigh(weight.T @ weight, subset_by_index=(max(0, width - rank), width - 1))
        kept = squares > NEGLIGIBLE**2 * squares[-1]
        squares, right = squares[kept], right[:, kept]
        return ((changes @ weight @ right / squares) @ right.T).astype(np.float32)
