"""The paper's error and the exact one, with what a reader must know about each value."""

import time
from dataclasses import asdict
from typing import NamedTuple

from relin.errors import RelinError
from relin.measures import exact, graph, lp
from relin.measures.certificate import Solution, check
from relin.measures.embedded import Embedded, Undefined
from relin.measures.result import Result
from relin.measures.span import Span

LP_GAP = 1e-6  #: an LP whose bounds are further apart than this says so
UPPER_BOUND = "only an upper bound"
BADLY_CONDITIONED = "the vectors are badly conditioned"
GUARANTEED = "guaranteed zero: no pair is entangled and the vectors are independent"


class Optimum(NamedTuple):
    solution: Solution
    structure: graph.Structure
    note: str

    def result(self) -> Result:
        found = self.solution
        return Result(
            found.error,
            low=found.lower_bound,
            high=found.error,
            note=self.note,
            pair_values=found.pair_errors,
            columns=asdict(self.structure),
        )


def restricted(data: Embedded, directions: str) -> Optimum:
    """The paper's linear program."""
    span = _span(data, leading=directions == "leading")
    return _noted(lp.solve(span), span, LP_GAP, BADLY_CONDITIONED)


def unrestricted(data: Embedded, gap: float, time_limit: float) -> Optimum:
    """The paper's equation 3."""
    span = _span(data, leading=False)
    deadline = time.monotonic() + time_limit
    solution = exact.solve(span, gap=gap, time_limit=time_limit)
    cause = "the time limit was reached" if time.monotonic() >= deadline else BADLY_CONDITIONED
    return _noted(solution, span, gap + LP_GAP, cause)


def lp_error(data: Embedded, directions: str) -> Result:
    return restricted(data, directions).result()


def exact_error(data: Embedded, gap: float, time_limit: float) -> Result:
    return unrestricted(data, gap, time_limit).result()


def _span(data: Embedded, leading: bool) -> Span:
    """A problem with no solution is a failure, where other measures only lack a value."""
    try:
        return Span(data, leading=leading)
    except Undefined as cause:
        raise RelinError(str(cause)) from None


def _noted(solution: Solution, span: Span, gap: float, cause: str) -> Optimum:
    check(solution, span.data)
    structure = graph.structure(span)
    if solution.lower_bound < (1 - gap) * solution.error:
        return Optimum(solution, structure, f"{UPPER_BOUND}: {cause}")
    guaranteed = structure.guaranteed_zero and solution.error == 0
    return Optimum(solution, structure, GUARANTEED if guaranteed else "")
