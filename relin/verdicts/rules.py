"""From the ladder and its controls to one verdict. Every threshold is here."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from relin.measures.estimates import Estimate
from relin.measures.rungs import RUNGS

VERDICTS = ("too few", "undetected", "tokens", *RUNGS)

CHANCE = 0.5
Z_FOUR_TRIES = 2.5  #: standard errors of a 95% interval that allows for four rungs (Bonferroni)
MARGIN = 0.02  #: a higher rung must lead by this, and by a paired interval
#: Synonyms reach a direction of 0.7 by their frequencies alone, and plain offsets over 0.95.
CLEAR_DIRECTION = 0.85
WEAK_AUC = 0.7  #: below it, a verdict's sentence says that the effect is weak
#: A small relation is told how many heads would find this AUC, four times in five.
MODEST_AUC, Z_POWER = 0.65, 0.84
USUAL_SPREAD = 0.42  #: an AUC's standard error near chance, times the root of the number of heads


class Evidence(NamedTuple):
    rungs: Mapping[str, Estimate]
    direction: Estimate | None
    tokens: Mapping[str, Estimate] | None  #: None if no two words share a token
    direction_in_noise: Estimate | None


def verdict(evidence: Evidence) -> str:
    rungs = evidence.rungs
    detected = [rung for rung, auc in rungs.items() if auc.above(CHANCE, Z_FOUR_TRIES)]
    if not detected:
        return "undetected"
    if not any(_beats_tokens(rung, evidence) for rung in detected):
        return "tokens"
    form = _plainest(rungs)
    return "offset" if form == "similarity" and _has_direction(evidence) else form


def heads_needed(heads: int, auc: Estimate | None) -> int:
    """Roughly, to the next ten. The error falls with the root of the number of heads."""
    spread = max(USUAL_SPREAD, auc.error * math.sqrt(heads) if auc and heads >= 30 else 0)
    needed = ((Z_FOUR_TRIES + Z_POWER) * spread / (MODEST_AUC - CHANCE)) ** 2
    return 10 * math.ceil(needed / 10)


def _beats_tokens(rung: str, evidence: Evidence) -> bool:
    """On the same rung, and on the linear one, which may show more of what the tokens hold."""
    if evidence.tokens is None:
        return True
    return all((evidence.rungs[rung] - evidence.tokens[r]).above(0) for r in (rung, "linear"))


def _plainest(rungs: Mapping[str, Estimate]) -> str:
    """The plainest rung that no higher one beats. One below "linear" must be above chance too."""
    names = list(rungs)
    for position, name in enumerate(names[:-1]):
        leads = [rungs[higher] - rungs[name] for higher in names[position + 1 :]]
        beaten = any(lead.above(0) and lead.value >= MARGIN for lead in leads)
        if not beaten and (name == "linear" or rungs[name].above(CHANCE)):
            return name
    return names[-1]


def _has_direction(evidence: Evidence) -> bool:
    """Where the cosine is near 1, the AUC cannot tell similarity from an offset, but this can."""
    found, in_noise = evidence.direction, evidence.direction_in_noise
    if found is None or in_noise is None:
        return False
    return found.value >= CLEAR_DIRECTION and (found - in_noise).above(0)
