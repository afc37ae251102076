"""The tables of measures that the helpers of this folder were written against."""

from relin.measures.catalogue import TITLES
from relin.measures.optimum import GUARANTEED
from relin.measures.result import interval

ERRORS = ("error", "exact")
HELD_OUT = ("heldout", "cosine", "offset")

__all__ = ["ERRORS", "GUARANTEED", "HELD_OUT", "TITLES", "interval"]
