"""Fit one relation in one embedding."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from relin.embeddings import Model, load_embedder
from relin.errors import RelinError, one_of, warn
from relin.measures import optimum
from relin.measures.measure import Settings, standardised
from relin.measures.optimum import Structure
from relin.options import takes
from relin.relations import Relation
from relin.scoring.checks import warn_of_vectors
from relin.scoring.vectors import Lookup, failure, look_up


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `fit`. The optimum lies between `lower_bound` and `error`."""

    relation: str
    model: str
    method: str
    error: float  #: The mean squared norm of the related pairs under `operator`.
    lower_bound: float  #: Certified by a dual solution.
    structure: Structure  #: The parts of the relation's graph, and what they guarantee.
    unknown: float  #: The share of the relation's words that the model does not know.
    note: str  #: Says when a zero was guaranteed, or the bounds did not meet.
    #: (rows, 2d), for [head; tail]. It gives every unrelated pair a squared norm of at least 1.
    operator: np.ndarray = field(repr=False)
    pair_errors: pd.DataFrame = field(repr=False)  #: The columns head, tail and error.


@takes(Settings.declared("directions", "gap", "time_limit", "standardise"))
def fit(
    relation: Relation,
    embedder: Model,
    method: str = "lp",
    *,
    directions: str = "all",
    gap: float = optimum.GAP,
    time_limit: float = optimum.TIME_LIMIT,
    standardise: bool = False,
) -> Fit:
    """Find the operator that best sends the related pairs to zero, and no others.

    With `standardise`, the operator applies to the standardised vectors.

    Args:
        relation: The relation.
        embedder: An embedder, a mapping from text to vector, or a model's name.
        method: "lp" is the paper's linear program. "exact" is its equation 3, unrestricted.

    Example:
        >>> relation = relin.Relation("r", [("a", "x"), ("b", "y")])
        >>> fitted = relin.fit(relation, "random:8")
        >>> fitted.error, fitted.structure.guaranteed_zero
        (0.0, True)
    """
    method = one_of("method", method, ["lp", "exact"])
    settings = Settings.of(locals())
    if method == "exact" and settings.directions != "all":
        raise RelinError("`directions` applies to method='lp'; 'exact' uses every direction.")
    require_one(relation)
    lookup = Lookup(load_embedder(embedder))
    subject = look_up(relation, lookup)
    if subject.mismatch:
        raise failure(relation, lookup.label, subject.mismatch)
    warn_of_vectors([[subject]], settings.standardise)
    data = standardised(subject.embedded()) if settings.standardise else subject.embedded()
    try:
        with threadpool_limits(1):  # the solvers' products are too small to gain from more
            if method == "lp":
                found, structure, note = optimum.restricted(data, settings.directions)
            else:
                found, structure, note = optimum.unrestricted(
                    data, settings.gap, settings.time_limit
                )
    except RelinError as cause:
        raise failure(relation, lookup.label, cause) from None
    if note.startswith(optimum.UPPER_BOUND):
        warn(str(failure(relation, lookup.label, f"the error is {note}")))
    pairs = pd.DataFrame(list(relation.pairs), columns=["head", "tail"])
    return Fit(
        relation=relation.name,
        model=str(lookup.label),
        method=method,
        error=found.error,
        lower_bound=found.lower_bound,
        structure=structure,
        unknown=subject.unknown,
        note=note,
        operator=found.operator,
        pair_errors=pairs.assign(error=found.pair_errors),
    )


def require_one(relation: Relation) -> None:
    """Refuse anything but one relation that is not too large."""
    if not isinstance(relation, Relation):
        raise RelinError(f"Expected one Relation, such as relations['E02'], got {relation!r:.80}.")
    relation.check_size()
