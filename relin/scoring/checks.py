"""Warn of vectors on which a score may not mean what the user expects."""

from collections.abc import Sequence

import numpy as np

from relin.errors import warn
from relin.relations import Relation
from relin.scoring.vectors import Lookup

MANY_UNKNOWN = 0.1
#: So many dimensions dominate if they hold this share of the variance.
FEW_DIMENSIONS, MOST_VARIANCE = 3, 0.5
#: A vector dominates if it is this many times the median length.
LONG = 10
#: With fewer dimensions or words than this, a few of them hold most of the variance by chance.
ENOUGH = 20


class Checker:
    """Warns of each kind of trouble once for a model, in however many relations and layers."""

    def __init__(self, standardise: bool) -> None:
        self.standardise = standardise
        self._said: set[tuple[str, str]] = set()

    def warn_of(self, lookup: Lookup, relations: Sequence[Relation]) -> None:
        label, messages = lookup.label, {}
        if unknown := [text for relation in relations if (text := _unknown(lookup, relation))]:
            messages["unknown"] = (
                f"{label} gives random vectors to unknown words: {_some(unknown)}."
            )
        if twins := [text for relation in relations for text in _twins(lookup, relation)]:
            messages["twins"] = f"{label} gives the same vector to {_some(twins)}."
        words = sorted({word for r in relations for word in r.words if lookup.knows(word)})
        if not self.standardise and len(words) >= ENOUGH and (cause := _dominance(lookup, words)):
            messages["dominance"] = (
                f"In {label} {cause}, which can hide a relation. To weigh all dimensions alike, "
                "pass --standardise (standardise=True in Python)."
            )
        for kind, message in messages.items():
            if (label.model, kind) not in self._said:
                self._said.add((label.model, kind))
                warn(message)


def _unknown(lookup: Lookup, relation: Relation) -> str:
    missing = [word for word in relation.words if not lookup.knows(word)]
    share = len(missing) / len(relation.words)
    if MANY_UNKNOWN < share < 1:  # where it knows none, nothing is scored
        return f"{share:.0%} of {relation.name} (such as {missing[0]!r})"
    return ""


def _twins(lookup: Lookup, relation: Relation) -> list[str]:
    first_with: dict[bytes, str] = {}
    twins = []
    for word, vector in zip(relation.words, lookup.rows(relation.words), strict=True):
        first = first_with.setdefault(vector.tobytes(), word)
        if first != word:
            twins.append(f"{first!r} and {word!r} in {relation.name}")
    return twins


def _dominance(lookup: Lookup, words: list[str]) -> str:
    vectors = lookup.rows(words).astype(float)
    variances = np.sort(vectors.var(axis=0))
    few, total = variances[-FEW_DIMENSIONS:].sum(), variances.sum()
    if len(variances) >= ENOUGH and few > MOST_VARIANCE * total:
        share = few / total
        return f"{FEW_DIMENSIONS} of {len(variances)} dimensions hold {share:.0%} of the variance"
    lengths = np.linalg.norm(vectors, axis=1)
    median = np.median(lengths)
    if lengths.max() > LONG * median > 0:
        longest = words[lengths.argmax()]
        return f"the vector of {longest!r} is {lengths.max() / median:.0f} times the median length"
    return ""


def _some(items: list[str]) -> str:
    listed = "; ".join(items[:3])
    return f"{listed}; and {len(items) - 3} more" if len(items) > 3 else listed
