"""What a measure finds on one relation."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Result:
    """What a measure returns when it has more to say than one number."""

    value: float
    low: float = np.nan  #: The lower end of its interval.
    high: float = np.nan  #: The upper end.
    note: str = ""  #: What a reader must know about the value.
    pair_values: ArrayLike | None = None  #: One number for each row of `data.pairs`.
    #: The value on each bootstrap draw. The interval of a mean over relations is made from these.
    resamples: ArrayLike | None = None
    columns: dict[str, Any] = field(default_factory=dict, repr=False)


def interval(resamples: ArrayLike) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.nanpercentile(np.asarray(resamples), [2.5, 97.5])
    return float(low), float(high)
