"""The tables of measures that the helpers of this folder were written against."""

import numpy as np

from relin.measures import embedded
from relin.measures.measure import TITLES
from relin.measures.optimum import GUARANTEED

ERRORS = ("error", "exact")
HELD_OUT = ("heldout", "cosine", "offset")

__all__ = ["ERRORS", "GUARANTEED", "HELD_OUT", "TITLES", "interval"]


def interval(resamples: np.ndarray) -> tuple[float, float]:
    """Of an AUC."""
    low, high = embedded.interval(resamples)
    return max(low, 0), min(high, 1)
