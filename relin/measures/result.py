"""What a measure finds on one relation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Z95 = 1.96  #: standard errors on each side of a 95% interval


@dataclass(frozen=True)
class Result:
    """What a measure returns when it has more to say than one number."""

    value: float
    low: float = np.nan  #: The lower end of its interval.
    high: float = np.nan  #: The upper end.
    note: str = ""  #: What a reader must know about the value.
    pair_values: ArrayLike | None = None  #: One number for each row of `data.pairs`.
    #: Draws of the value, as from a bootstrap. The interval of a mean is made from these.
    resamples: ArrayLike | None = None
    columns: dict[str, Any] = field(default_factory=dict, repr=False)


def interval(resamples: ArrayLike) -> tuple[float, float]:
    """The 95% interval, from the draws' mean and standard deviation."""
    draws = np.asarray(resamples)
    centre, error = np.nanmean(draws), np.nanstd(draws)
    return float(centre - Z95 * error), float(centre + Z95 * error)
