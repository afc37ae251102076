"""Every measure by name, each computed to a record of plain JSON values."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from relin.errors import RelinError, one_of
from relin.measures import analogies, exact, graph, heldout, lp, offsets
from relin.measures.embedded import Embedded, Undefined
from relin.measures.span import Solution, Span

Record = dict[str, Any]

TITLES = {
    "error": "LP error",
    "exact": "Exact error",
    "heldout": "Held-out AUC",
    "cosine": "Cosine AUC",
    "offset": "Offset AUC",
    "ocs": "OCS",
    "pcs": "PCS",
    "3cosadd": "3CosAdd",
    "lrcos": "LRCos",
}
ERRORS = ("error", "exact")  #: lower is better; for the others, higher
RETRIEVAL = ("3cosadd", "lrcos")  #: these rank candidates
SEEDED = ("heldout", "pcs")
LP_GAP = 1e-6  #: an LP whose bounds are further apart than this says so
UPPER_BOUND = "only an upper bound"
GUARANTEED = "guaranteed zero: no pair is entangled and the vectors are independent"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `fit` for the meaning of each field."""

    directions: str = "all"
    gap: float = exact.GAP
    time_limit: float = exact.TIME_LIMIT

    def __post_init__(self) -> None:
        vars(self).update(directions=one_of("directions", self.directions, ["all", "leading"]))
        if not 0 < self.gap < 1 or not self.time_limit >= 0:
            raise RelinError(
                "Expected a gap between 0 and 1 and a time limit of 0 seconds or more, got "
                f"{self.gap} and {self.time_limit}."
            )

    def of(self, family: str) -> Record:
        """Those that change this family's result, where they differ from the defaults."""
        names = {"error": ["directions"], "exact": ["gap", "time_limit"]}.get(family, [])
        return {n: getattr(self, n) for n in names if getattr(self, n) != getattr(Settings, n)}


def family_of(measure: str) -> str:
    """The measure that this one is computed together with."""
    return "heldout" if measure in heldout.MEASURES else measure


def solve(family: str, data: Embedded, settings: Settings) -> tuple[Solution, graph.Structure, str]:
    """The solution of "error" or "exact", the relation's structure, and a note on the result."""
    if family == "error":
        span = Span(data, leading=settings.directions == "leading")
        solution, gap, cause = lp.solve(span), LP_GAP, "the vectors are badly conditioned"
    else:
        span = Span(data)
        solution = exact.solve(span, gap=settings.gap, time_limit=settings.time_limit)
        gap, cause = settings.gap + LP_GAP, "the time limit was reached"
    structure = graph.structure(span)
    if solution.lower_bound < (1 - gap) * solution.error:
        return solution, structure, f"{UPPER_BOUND}: {cause}"
    guaranteed = structure.guaranteed_zero and solution.error == 0
    return solution, structure, GUARANTEED if guaranteed else ""


def compute(family: str, data: Embedded, seed: int, settings: Settings) -> dict[str, Record]:
    """A record for each measure of the family. An error that is undefined is raised."""
    if family in ERRORS:
        solution, structure, note = solve(family, data, settings)
        bounds = {"value": solution.error, "low": solution.lower_bound, "high": solution.error}
        details = {"pair_values": solution.pair_errors.tolist(), **asdict(structure)}
        return {family: {**bounds, "note": note, **details}}
    try:
        if family == "heldout":
            return {name: _record(found) for name, found in heldout.evaluate(data, seed).items()}
        if family in RETRIEVAL:
            value = (analogies.lrcos if family == "lrcos" else analogies.three_cos_add)(data)
            return {family: {"value": value, "candidates": int(data.known.sum())}}
        return {
            family: {"value": offsets.pcs(data, seed) if family == "pcs" else offsets.ocs(data)}
        }
    except Undefined as reason:
        names = [name for name in TITLES if family_of(name) == family]
        return {name: {"value": np.nan, "note": str(reason)} for name in names}


def _record(estimate: heldout.Estimate) -> Record:
    low, high = heldout.interval(estimate.resamples)
    return {
        "value": float(estimate.value),
        "low": low,
        "high": high,
        "resamples": estimate.resamples.round(6).tolist(),
        "pair_values": estimate.pair_values.round(6).tolist(),
    }
