"""Warn of vectors whose scores may not mean what they seem to."""

from collections.abc import Sequence

import numpy as np

from relin.embeddings import Label
from relin.embeddings.transformer import Transformer
from relin.errors import warn
from relin.scoring.vectors import Lookup, RelationInModel

MANY_UNKNOWN = 0.1
#: So many dimensions dominate if they hold this share of the variance.
FEW_DIMENSIONS, MOST_VARIANCE = 3, 0.5
#: A vector dominates if it is this many times the median length.
LONG = 10
#: With fewer dimensions or words than this, a few of them hold most of the variance by chance.
ENOUGH = 20


def warn_of_vectors(models: Sequence[Sequence[RelationInModel]], standardise: bool) -> None:
    """Warn of each kind of trouble once for a model, in however many relations and layers."""
    messages: dict[tuple[str, str], str] = {}
    labels: dict[str, Label] = {}  #: by the digest of some of their vectors
    for found in filter(None, models):
        lookup, label = found[0].lookup, found[0].lookup.label
        earlier = labels.setdefault(found[0].vector_digest, label) if label.revision else label
        troubles = {
            "unknown": _unknown(lookup, found),
            "twins": _twins(lookup, found),
            "dominance": "" if standardise else _dominant(lookup, found),
            "copy": "" if earlier.model == label.model else same_vectors(label, earlier),
        }
        for kind, message in troubles.items():
            if message:
                messages.setdefault((label.model, kind), message)
    for message in messages.values():
        warn(message)


def _unknown(lookup: Lookup, found: Sequence[RelationInModel]) -> str:
    shares = [
        f"{each.unknown:.0%} of {each.relation.name} (such as {each.words[each.known.argmin()]!r})"
        for each in found
        if MANY_UNKNOWN < each.unknown < 1  # where it knows none, nothing is scored
    ]
    if not shares:
        return ""
    is_transformer = isinstance(lookup.embedder, Transformer)
    rule = "read them as its unknown token" if is_transformer else "give them random vectors"
    return (
        f"{lookup.label} has unknown words: {_some(shares)}. The paper's errors {rule}; relin's "
        "other measures leave them out."
    )


def _twins(lookup: Lookup, found: Sequence[RelationInModel]) -> str:
    twins = [
        f"{each.words[first]!r} and {each.words[row]!r} in {each.relation.name}"
        for each in found
        for row, first in enumerate(lookup.first_spellings(each.words))
        if first != row and each.known[row]
    ]
    return f"{lookup.label} gives the same vector to {_some(twins)}." if twins else ""


def _dominant(lookup: Lookup, found: Sequence[RelationInModel]) -> str:
    words = sorted({each.words[row] for each in found for row in np.flatnonzero(each.known)})
    return dominance(lookup.label, words, lookup.rows(words)) if words else ""


def dominance(label: Label, words: Sequence[str], vectors: np.ndarray) -> str:
    """What to say if a few dimensions or words dominate these vectors, or else nothing."""
    if len(words) < ENOUGH:
        return ""
    vectors = vectors.astype(float)
    variances, lengths = np.sort(vectors.var(axis=0)), np.linalg.norm(vectors, axis=1)
    few, total, median = variances[-FEW_DIMENSIONS:].sum(), variances.sum(), np.median(lengths)
    if len(variances) >= ENOUGH and few > MOST_VARIANCE * total:
        share = few / total
        cause = f"{FEW_DIMENSIONS} of {len(variances)} dimensions hold {share:.0%} of the variance"
    elif lengths.max() > LONG * median > 0:
        longest = words[lengths.argmax()]
        cause = f"the vector of {longest!r} is {lengths.max() / median:.0f} times the median length"
    else:
        return ""
    return (
        f"In {label} {cause}, which can hide a relation. To weigh all dimensions alike, "
        "pass --standardise (standardise=True in Python)."
    )


def same_vectors(label: Label | str, earlier: Label | str) -> str:
    """What to say of two models that gave the same vectors."""
    return (
        f"{label} gives the same vectors as {earlier}, so their rows are one result and not two. "
        "Are they two names for the same weights?"
    )


def _some(items: list[str]) -> str:
    listed = "; ".join(items[:3])
    return f"{listed}; and {len(items) - 3} more" if len(items) > 3 else listed
