"""Fit one relation in one embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from relin.embeddings import Model, load_embedder
from relin.embeddings.base import checked_texts
from relin.errors import RelinError, one_of, warn
from relin.measures import catalogue, exact, heldout
from relin.measures.embedded import Embedded, Undefined
from relin.measures.graph import Structure
from relin.relations import Relation
from relin.scoring.vectors import Lookup, failure


@dataclass(frozen=True, eq=False)
class Fit:
    """The result of `fit`. The optimum lies between `lower_bound` and `error`."""

    relation: str
    model: str
    method: str
    error: float  #: The mean squared norm of the related pairs under `operator`.
    lower_bound: float  #: Certified by a dual solution.
    structure: Structure
    unknown: float  #: The share of the relation's words that the model does not know.
    note: str  #: Says when a zero was guaranteed, or the bounds did not meet.
    #: (rows, 2d), for [head; tail]. It gives every unrelated pair a squared norm of at least 1.
    operator: np.ndarray = field(repr=False)
    pair_errors: pd.DataFrame = field(repr=False)  #: The columns head, tail and error.


def fit(
    relation: Relation,
    embedder: Model,
    method: str = "lp",
    *,
    directions: str = "all",
    gap: float = exact.GAP,
    time_limit: float = exact.TIME_LIMIT,
) -> Fit:
    """Find the operator that best sends the related pairs to zero, and no others.

    Args:
        relation: The relation.
        embedder: An embedder, a mapping from text to vector, or a model's name.
        method: "lp" is the paper's linear program. "exact" is its equation 3, unrestricted.
        directions: For "lp": "all" 2d singular directions, or only the "leading" d.
        gap: For "exact": stop when the bounds are this close, relative to the error.
        time_limit: For "exact": stop after about this many seconds, with the bounds so far.
    """
    method = one_of("method", method, ["lp", "exact"])
    settings = catalogue.Settings(directions=directions, gap=gap, time_limit=time_limit)
    if method == "exact" and settings.directions != "all":
        raise RelinError("`directions` applies to method='lp'; 'exact' uses every direction.")
    lookup, data = _embedded(relation, embedder)
    try:
        found, structure, note = catalogue.solve(method.replace("lp", "error"), data, settings)
    except Undefined as cause:
        raise failure(relation, lookup.label, cause) from None
    if note and note != catalogue.GUARANTEED:
        warn(str(failure(relation, lookup.label, f"the error is {note}")))
    pairs = pd.DataFrame(list(relation.pairs), columns=["head", "tail"])
    return Fit(
        relation=relation.name,
        model=str(lookup.label),
        method=method,
        error=found.error,
        lower_bound=found.lower_bound,
        structure=structure,
        unknown=float(1 - data.known.mean()),
        note=note,
        operator=found.operator,
        pair_errors=pairs.assign(error=found.pair_errors),
    )


class Ranker:
    """The operator of the held-out measure, fitted on all of a relation's pairs.

    With h and t centred on `centre` and scaled to length 1, a pair's distance is
    ‖`operator` [h; t] + `bias`‖.
    """

    def __init__(self, relation: Relation, embedder: Model, *, seed: int = 0) -> None:
        self.relation = relation
        self._lookup, data = _embedded(relation, embedder)
        self._fitted = heldout.train(data.vectors, data.pairs, seed)
        self.centre = self._fitted.centre
        self.bias = self._fitted.predict(np.zeros((1, len(self.centre))))[0]

    @property
    def operator(self) -> np.ndarray:
        """(d, 2d): [αI + W, −I]."""
        identity = np.eye(len(self.centre))
        return np.hstack([(self._fitted.predict(identity) - self.bias).T, -identity])

    def rank(self, head: str, candidates: Sequence[str] | None = None) -> pd.DataFrame:
        """The candidates, by default the relation's tails, with their distance, nearest first."""
        tails = checked_texts(self.relation.tails if candidates is None else candidates)
        if unknown := [text for text in [head, *tails] if not self._lookup.knows(text)]:
            warn(f"{self._lookup.label} does not know {unknown[0]!r}, so its vector is random.")
        vectors = self._fitted.prepare(self._lookup.rows([head, *tails]))
        distance = np.linalg.norm(self._fitted.predict(vectors[:1]) - vectors[1:], axis=1)
        table = pd.DataFrame({"tail": tails, "distance": distance})
        return table.sort_values("distance", kind="stable", ignore_index=True)


def _embedded(relation: Relation, embedder: Model) -> tuple[Lookup, Embedded]:
    if not isinstance(relation, Relation):
        raise RelinError(f"Expected one Relation, such as relations['E02'], got {relation!r:.80}.")
    relation.check_size()
    lookup = Lookup(load_embedder(embedder))
    data = lookup.embedded(relation)
    lookup.warn_of([relation])
    return lookup, data
