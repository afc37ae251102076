"""From the hits and the AUCs to one verdict, and how stable that verdict is.

Every threshold is here.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from relin.measures.heldout import Estimate
from relin.measures.ladder import RUNGS

FORMS = tuple(RUNGS)  #: the verdicts that name a form
VERDICTS = ("too few", "undetected", "tokens", *FORMS, "associated")

LEAD = 0.05  #: One rule beats another by this many hits, and by a paired interval.
#: The mean step of an offset accounts for at least this share of the steps' squared length.
EXPLAINED = 0.05
#: Where similarity or the offset has the first share of hits, there is little room to show a lead,
#: and the second share explained will do instead.
NO_ROOM, EXPLAINED_ALONE = 0.8, 0.1
#: A rule is far ahead of another if the whole interval of its lead lies above this.
FAR = 0.1
#: With fewer hits a rung is not named, since lists of associated words get a few. A curve needs no
#: such floor: it must beat the rungs that get those.
LEAST_HITS = 0.15
WEAK_HITS = 0.3  #: below it, a verdict's sentence calls the rule weak
STABLE = 0.7  #: below this stability, the sentence names the runner-up too
RESAMPLES = 200

CHANCE = 0.5
Z_FOUR_TRIES = 2.5  #: standard errors of a 95% interval that allows for four rungs (Bonferroni)
#: A small relation is told how many heads would find this AUC, four times in five.
MODEST_AUC, Z_POWER = 0.65, 0.84
USUAL_SPREAD = 0.42  #: an AUC's standard error near chance, times the root of the number of heads


class Evidence(NamedTuple):
    """All that a verdict rests on."""

    hits: Mapping[str, Estimate]  #: of each rung, of the "blind" guess and of the "tokens" control
    explained: Estimate  #: by the offset's mean step
    aucs: Mapping[str, Estimate]  #: of each rung
    differing: int  #: heads whose tails are not the usual ones. An AUC rests on these.

    @property
    def forms(self) -> list[str]:
        """Those that were tried. Between two spaces, the first is the linear one."""
        return [form for form in FORMS if form in self.hits]

    def beats(self, rule: str, *others: str) -> bool:
        leads = (self.hits[rule] - self.hits[other] for other in others)
        return all(round(lead.value, 9) >= LEAD and lead.above(0) for lead in leads)

    def is_far_ahead(self, rule: str) -> bool:
        """Of both answers that need no rule: the blind guess and the nearest word."""
        rivals = self.hits.keys() & {"blind", "similarity"}
        leads = (self.hits[rule] - self.hits[rival] for rival in rivals)
        return self.hits[rule].value >= LEAST_HITS and all(lead.above(FAR) for lead in leads)

    def redrawn(self, counts: np.ndarray) -> "Evidence":
        return Evidence(
            {name: each.redrawn(counts) for name, each in self.hits.items()},
            self.explained.redrawn(counts),
            {name: each.redrawn(counts) for name, each in self.aucs.items()},
            self.differing,
        )


def verdict(evidence: Evidence) -> str:
    """Decide the verdict."""
    forms = evidence.forms
    if evidence.beats("tokens", "blind") and not any(evidence.beats(f, "tokens") for f in forms):
        return "tokens"
    if form := _form(evidence):
        return form
    errors = stdtrit(max(evidence.differing - 1, 1), ndtr(Z_FOUR_TRIES))  # Student's t
    related = any(auc.above(CHANCE, errors) for auc in evidence.aucs.values())
    return "associated" if related else "undetected"


def _form(evidence: Evidence) -> str | None:
    """The highest rung that earns its place, or else a linear one that is far ahead.

    Without the second, a short step that finds most tails would be no offset, and would also keep
    the matrix from being named.
    """
    forms = evidence.forms
    earned = next((rung for rung in reversed(forms) if _earns(evidence, rung)), None)
    if earned in (None, "similarity"):
        linear = (rung for rung in forms if rung in ("offset", "linear"))
        return next(filter(evidence.is_far_ahead, linear), earned)
    return earned


def _earns(evidence: Evidence, rung: str) -> bool:
    """Whether it has enough hits, and beats the blind guess and all the rungs below it."""
    too_few = rung != "nonlinear" and evidence.hits[rung].value < LEAST_HITS
    if too_few or not evidence.beats(rung, "blind"):
        return False
    below = evidence.forms[: evidence.forms.index(rung)]
    return _is_offset(evidence) if rung == "offset" else evidence.beats(rung, *below)


def _is_offset(evidence: Evidence) -> bool:
    """Whether one step helps to find the tails, and is a real part of each pair's own step."""
    hits, explained = evidence.hits, evidence.explained.value
    best = max(hits["similarity"].value, hits["offset"].value)
    if best >= NO_ROOM and explained >= EXPLAINED_ALONE:
        return not evidence.beats("similarity", "offset")
    return explained >= EXPLAINED and evidence.beats("offset", "similarity")


def resampled(evidence: Evidence, seed: int) -> dict[str, float]:
    """The share of resamples of the heads that give each verdict, the commonest first."""
    heads = len(evidence.explained.influence)
    draws = np.random.default_rng(seed).multinomial(heads, np.full(heads, 1 / heads), RESAMPLES)
    counts = Counter(verdict(evidence.redrawn(draw)) for draw in draws)
    return {name: count / RESAMPLES for name, count in counts.most_common()}


def heads_needed(heads: int, auc: Estimate | None) -> int:
    """How many heads it takes to detect a modest effect, rounded up to ten.

    The error falls with the root of the number of heads.
    """
    spread = max(USUAL_SPREAD, auc.error * math.sqrt(heads) if auc and heads >= 30 else 0)
    needed = ((Z_FOUR_TRIES + Z_POWER) * spread / (MODEST_AUC - CHANCE)) ** 2
    return 10 * math.ceil(needed / 10)
