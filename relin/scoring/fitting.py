"""Fit one relation in one embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from relin.embeddings import Model, load_embedder
from relin.embeddings.base import checked_texts
from relin.errors import RelinError, one_of, warn
from relin.measures import optimum, predictors
from relin.measures.graph import Structure
from relin.measures.measure import standardised
from relin.measures.ridge import Ridge
from relin.measures.scaling import Scaling
from relin.measures.settings import Settings
from relin.relations import Relation
from relin.scoring import checks
from relin.scoring.subjects import Subject, failure
from relin.scoring.vectors import Lookup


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
    gap: float = Settings.gap,
    time_limit: float = Settings.time_limit,
    standardise: bool = False,
) -> Fit:
    """Find the operator that best sends the related pairs to zero, and no others.

    Args:
        relation: The relation.
        embedder: An embedder, a mapping from text to vector, or a model's name.
        method: "lp" is the paper's linear program. "exact" is its equation 3, unrestricted.
        directions: For "lp": "all" 2d singular directions, or only the "leading" d.
        gap: For "exact": stop when the bounds are this close, relative to the error.
        time_limit: For "exact": stop after about this many seconds, with the bounds so far.
        standardise: First give each dimension a mean of 0 and a standard deviation of 1 over the
            relation's words. The operator then applies to those vectors.
    """
    method = one_of("method", method, ["lp", "exact"])
    settings = Settings(
        directions=directions, gap=gap, time_limit=time_limit, standardise=standardise
    )
    if method == "exact" and settings.directions != "all":
        raise RelinError("`directions` applies to method='lp'; 'exact' uses every direction.")
    subject = _subject(relation, embedder, standardise)
    data = standardised(subject.embedded()) if standardise else subject.embedded()
    try:
        with threadpool_limits(1):  # the solvers' products are too small to gain from more
            if method == "lp":
                found, structure, note = optimum.restricted(data, settings.directions)
            else:
                found, structure, note = optimum.unrestricted(data, gap, time_limit)
    except RelinError as cause:
        raise failure(relation, subject.label, cause) from None
    if note.startswith(optimum.UPPER_BOUND):
        warn(str(failure(relation, subject.label, f"the error is {note}")))
    pairs = pd.DataFrame(list(relation.pairs), columns=["head", "tail"])
    return Fit(
        relation=relation.name,
        model=str(subject.label),
        method=method,
        error=found.error,
        lower_bound=found.lower_bound,
        structure=structure,
        unknown=subject.unknown,
        note=note,
        operator=found.operator,
        pair_errors=pairs.assign(error=found.pair_errors),
    )


class Ranker:
    """The operator of the held-out measure, fitted on all of a relation's pairs.

    With h and t centred on `centre`, divided by `scale` and brought to length 1, a pair's distance
    is ‖`operator` [h; t] + `bias`‖. `scale` is all ones unless you ask to `standardise`.
    """

    def __init__(
        self, relation: Relation, embedder: Model, *, seed: int = 0, standardise: bool = False
    ) -> None:
        subject = _subject(relation, embedder, standardise)
        data = subject.embedded()
        self.relation, self._lookup = relation, subject.lookup
        self._scaling = Scaling.fit(data.vectors, data.pairs, standardise)
        prepared = self._scaling.prepare(data.vectors)
        self._form = predictors.best_form(prepared, data.pairs, seed)
        self._ridge = Ridge.fit(prepared, data.pairs)
        self.centre, self.scale = self._scaling.centre, self._scaling.scale
        self.bias = self._predict(np.zeros((1, subject.dim)))[0]

    @property
    def operator(self) -> np.ndarray:
        """(d, 2d): [αI + W, −I]."""
        identity = np.eye(len(self.centre))
        return np.hstack([(self._predict(identity) - self.bias).T, -identity])

    def rank(self, head: str, candidates: Sequence[str] | None = None) -> pd.DataFrame:
        """The candidates, by default the relation's tails, with their distance, nearest first."""
        tails = checked_texts(self.relation.tails if candidates is None else candidates)
        if unknown := [text for text in [head, *tails] if not self._lookup.knows(text)]:
            warn(f"{self._lookup.label} does not know {unknown[0]!r}, so its vector is random.")
        vectors = self._scaling.prepare(self._lookup.rows([head, *tails]))
        distance = np.linalg.norm(self._predict(vectors[:1]) - vectors[1:], axis=1)
        table = pd.DataFrame({"tail": tails, "distance": distance})
        return table.sort_values("distance", kind="stable", ignore_index=True)

    def _predict(self, heads: np.ndarray) -> np.ndarray:
        return self._ridge.predict(heads, [self._form])[0]


def _subject(relation: Relation, embedder: Model, standardise: bool) -> Subject:
    if not isinstance(relation, Relation):
        raise RelinError(f"Expected one Relation, such as relations['E02'], got {relation!r:.80}.")
    relation.check_size()
    subject = Subject(relation, Lookup(load_embedder(embedder)))
    if subject.mismatch:
        raise failure(relation, subject.label, subject.mismatch)
    checks.warn_of(subject.lookup, [relation], standardise=standardise)
    return subject
