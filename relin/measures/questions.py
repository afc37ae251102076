"""Keep the field's measures from growing with the square of the heads, or faster."""

import math

import numpy as np

from relin.measures.embedded import Result

MOST_HEADS = 1000  #: up to this many, every question is asked


def groups(heads: int, seed: int) -> list[np.ndarray]:
    """The positions of the heads, in groups within which every two heads are compared.

    Past `MOST_HEADS` they are dealt at random into groups that hold about as many comparisons as
    that many heads do. Every head takes part, and any two are equally likely to meet.
    """
    if heads <= MOST_HEADS:
        return [np.arange(heads)]
    order = np.random.default_rng([seed, heads]).permutation(heads)
    return np.array_split(order, math.ceil((heads / MOST_HEADS) ** 2))


def sample(heads: int, seed: int) -> np.ndarray:
    """The positions of all heads, or of `MOST_HEADS` of them at random."""
    return np.sort(np.random.default_rng([seed, heads]).permutation(heads)[:MOST_HEADS])


def result(value: float, asked: int, possible: int, what: str) -> Result:
    """The value, with a note if it comes from a sample."""
    if asked == possible:
        return Result(float(value))
    return Result(float(value), note=f"from a seeded sample of {asked:,} of {possible:,} {what}")
