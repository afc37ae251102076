"""The tables of measures that the helpers of this folder were written against."""

import numpy as np

from relin.measures import result
from relin.measures.catalogue import TITLES
from relin.measures.optimum import GUARANTEED

ERRORS = ("error", "exact")
HELD_OUT = ("heldout", "cosine", "offset")

__all__ = ["ERRORS", "GUARANTEED", "HELD_OUT", "TITLES", "interval"]


def interval(resamples: np.ndarray) -> tuple[float, float]:
    """Of an AUC."""
    low, high = result.interval(resamples)
    return max(low, 0), min(high, 1)
