"""A solution, and its check against the vectors themselves, in none of a solver's coordinates."""

from dataclasses import dataclass

import numpy as np

from relin.errors import RelinError
from relin.measures.embedded import Embedded
from relin.measures.norms import least_norm, pair_norms

TOLERANCE = 1e-6  #: of a constraint, and of the error or 1, whichever is larger


@dataclass(frozen=True)
class Solution:
    """The optimum lies between `lower_bound` and `error`, which `operator` attains."""

    error: float
    lower_bound: float
    operator: np.ndarray  #: (rows, 2d)
    pair_errors: np.ndarray  #: (p,)


def check(solution: Solution, data: Embedded) -> None:
    """Raise unless the operator meets every constraint and has the errors that are reported."""
    numbers = [[solution.error, solution.lower_bound], solution.operator, solution.pair_errors]
    if not all(np.isfinite(np.asarray(each)).all() for each in numbers):
        raise uncertified("the solution is not finite")
    for_heads, for_tails = np.hsplit(solution.operator, 2)
    a, b = data.vectors[data.heads] @ for_heads.T, data.vectors[data.tails] @ for_tails.T
    least = least_norm(a, b, ~data.related)
    if not least >= 1 - TOLERANCE:
        raise uncertified(f"the operator gives an unrelated pair the squared norm {least:.7g}")
    errors, allowed = pair_norms(a, b, *data.cells), TOLERANCE * max(solution.error, 1)
    if not abs(errors.mean() - solution.error) <= allowed:
        raise uncertified(f"the operator's error is {errors.mean():.7g}, not {solution.error:.7g}")
    if not abs(errors - solution.pair_errors).mean() <= allowed:
        raise uncertified("the operator gives the pairs other errors than the solver found")
    if solution.lower_bound > solution.error:
        raise uncertified(f"the lower bound {solution.lower_bound:.7g} is above the error")


def uncertified(fault: str) -> RelinError:
    return RelinError(
        f"no error can be certified, since {fault}. The vectors are too badly conditioned: look "
        "for one that is far longer or shorter than the others, or two that differ by rounding"
    )
