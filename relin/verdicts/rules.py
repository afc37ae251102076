"""From each head's hits to one verdict, and how stable that verdict is. Every threshold is here."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from relin.measures.embedded import Z95, wilson
from relin.measures.heldout import UNSEEN
from relin.verdicts.ladder import TIE, Hits, Ranks
from relin.verdicts.task import RetrievalTask, blind_guess, rivals

FORMS = ("similarity", "offset", "linear", "nonlinear")  #: the verdicts that name a rule
RULES = (*FORMS, "classifier")  #: all that relin fits
VERDICTS = ("too few", "undetected", "tokens", *RULES, "associated")

LEAD = 0.05  #: One rule beats another by this many hits, and by a paired interval.
#: With the first share of hits, there is little room to show a lead or to rise. For an offset it
#: is then enough that its step explains the second share of the pairs' own steps.
NO_ROOM, EXPLAINED = 0.8, 0.1
#: With fewer hits a rule is not named, since lists of associated words get a few. A curve needs no
#: such floor: it must beat the rules that get those.
LEAST_HITS = 0.15
WEAK_HITS = 0.3  #: below it, a verdict's sentence calls the rule weak
STABLE = 0.7  #: below this stability, the sentence names the runner-up too
RESAMPLES = 200

#: Heads train each other's matrices, so their hits rise and fall together, and the spread among
#: heads understates the error. These factors widen that of a share, and that of a lead. Both were
#: set on planted matrices.
REFITTING, REFITTING_OF_LEAD = 1.3, 1.5
LEARNERS = frozenset({"linear", "nonlinear", "classifier"})  #: the rules that need them
#: A matrix and the classifier share their fits, so much of that cancels in the lead of one.
REFITTING_BESIDE_CLASSIFIER = 1.2
Z_FOUR_TRIES = 2.5  #: standard errors of a 95% interval that allows for four rules (Bonferroni)
ENOUGH_HEADS = 90  #: With fewer, a weak relation is often undetected.


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on, head by head.

    Its methods give a value for each row of `counts`. The first row counts each head once, and each
    other is a resample of the heads.
    """

    hits: Mapping[str, np.ndarray]  #: (heads,) of each rule, the "blind" guess and each control
    leads: Mapping[str, np.ndarray]  #: (heads,) each rule's, as in `Ranks`
    contests: np.ndarray  #: (heads,) the comparisons that those leads come from
    steps: np.ndarray  #: (2, heads) as in `Ranks`, in the offset's layers
    mutual: np.ndarray  #: (heads,) A pair and its reverse are one piece of evidence.
    one_token: np.ndarray  #: (heads,) whether the main tail is a single token
    differing: int  #: heads whose tails are not the usual ones. The leads rest on these.
    counts: np.ndarray  #: (resamples, heads)
    learners: Set[str] = LEARNERS  #: the rules whose intervals are widened

    @property
    def forms(self) -> list[str]:
        """Those that were tried. Between two spaces, the first is the linear one."""
        return list(self.leads)

    def share(self, name: str) -> np.ndarray:
        """A rule's hits."""
        return self._ratio(self.hits[name], np.ones(len(self.mutual)))[0]

    def bounds(self, name: str, share: float) -> tuple[float, float]:
        """The 95% interval of a rule's hits, if they are this share."""
        heads = len(self.mutual) / (1 + self.mutual.mean())
        return wilson(share, heads / REFITTING**2 if name in self.learners else heads)

    def lead(self, name: str, other: str) -> tuple[np.ndarray, np.ndarray]:
        """One rule's hits less another's, and the lower end of that lead's 95% interval."""
        lead, error = self._ratio(self.hits[name] - self.hits[other], np.ones(len(self.mutual)))
        if other == "classifier" and name in LEARNERS:
            error *= REFITTING_BESIDE_CLASSIFIER
        elif self.learners & {name, other}:
            error *= REFITTING_OF_LEAD
        return lead, lead - Z95 * self._floored(error)

    def explained(self) -> np.ndarray:
        """The share of the held-out steps' squared length that the mean step accounts for."""
        return self._ratio(self.steps[1], np.maximum(self.steps[0], TIE))[0]

    def beats(self, name: str, *others: str) -> np.ndarray:
        leads = [self.lead(name, other) for other in others]
        return np.all([(lead.round(9) >= LEAD) & (low > 0) for lead, low in leads], axis=0)

    def beats_tokens(self, name: str) -> np.ndarray:
        """Whether a rule beats that control, if only by the tails that have no pieces to go by."""
        hits = {rule: self.hits[rule] * self.one_token for rule in (name, "tokens")}
        return self.beats(name, "tokens") | replace(self, hits=hits).beats(name, "tokens")

    def is_rising(self, gains: np.ndarray) -> bool:
        """Whether a matrix's last gain is as large and as sure as a lead, with room left."""
        gain, error = self._ratio(gains, np.ones(len(self.mutual)))
        is_clear = (gain.round(9) >= LEAD) & (gain > Z95 * self._floored(error))
        return bool(is_clear & (self.share("linear") < NO_ROOM))

    def is_related(self, name: str) -> np.ndarray:
        """Whether a rule's guess lies nearer to a head's tail than other heads' guesses do."""
        # Each comparison counts for both its heads, so their spread gives half of the error.
        # Halving the lead makes it a share of comparisons won, less chance.
        lead, error = self._ratio(self.leads[name], self.contests)
        errors = stdtrit(max(self.differing - 1, 1), ndtr(Z_FOUR_TRIES))  # Student's t
        return lead / 2 > errors * self._floored(
            error * (REFITTING if name in self.learners else 1)
        )

    def _ratio(self, parts: np.ndarray, wholes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ratio of two sums over the heads, and its standard error."""
        total = max(wholes.sum(), TIE)
        ratio = parts.sum() / total
        influence = (parts - ratio * wholes) * np.where(self.mutual, np.sqrt(2), 1) / total
        return ratio + (self.counts - 1) @ influence, np.sqrt(self.counts @ influence**2)

    def _floored(self, error: np.ndarray) -> np.ndarray:
        return np.hypot(error, UNSEEN / len(self.mutual))


def weigh(
    task: RetrievalTask,
    by_layer: Sequence[Ranks],
    rules: Mapping[str, Hits],
    controls: Mapping[str, Sequence[Hits]],
    tokens: Sequence[int] = (),
) -> Evidence:
    """Gather each head's results: under each rule, and in each draw of each control.

    `tokens` has the number of tokens of each head's main tail, for the control of that name.
    """
    hits = {name: found.right.mean(axis=0) for name, found in rules.items()}
    hits["blind"] = blind_guess(task).mean(axis=0)
    for name, draws in controls.items():
        hits[name] = np.mean([draw.right for draw in draws], axis=(0, 1))
    heads, contests = task.asked, np.zeros(len(task.heads))
    for fold in task.folds:
        compared = rivals(task, fold)
        contests[fold.held] += compared.sum(axis=0) + compared.sum(axis=1)
    layers = rules.get("offset", rules["linear"]).layers
    steps = np.array([each.steps for each in by_layer])[layers, :, np.c_[: task.rounds], heads]
    return Evidence(
        hits=hits,
        leads={name: found.leads.sum(axis=0) for name, found in rules.items() if name in FORMS},
        contests=contests[heads],
        steps=steps.mean(axis=0).T,
        mutual=task.mutual[heads],
        one_token=np.isin(heads, np.flatnonzero(np.array(tokens) == 1)),
        differing=len(heads) - max(Counter(row.tobytes() for row in task.right[heads]).values()),
        counts=np.ones((1, len(heads))),
        learners=LEARNERS | (rules.keys() - RULES),
    )


def name_verdict(evidence: Evidence, seed: int = 0) -> tuple[str, dict[str, float]]:
    """Return the verdict, and the share of resamples of the heads that give each verdict."""
    heads = len(evidence.mutual)
    draws = np.random.default_rng(seed).multinomial(heads, np.full(heads, 1 / heads), RESAMPLES)
    conditions = _conditions(replace(evidence, counts=np.vstack([np.ones(heads), draws])))
    names, holds = zip(*conditions, strict=True)
    verdict, *resampled = np.select(holds, names, "undetected").tolist()
    return verdict, {name: count / RESAMPLES for name, count in Counter(resampled).most_common()}


def _conditions(evidence: Evidence) -> list[tuple[str, np.ndarray]]:
    """Each verdict with its condition. The first that holds is given."""
    forms, beats, share = evidence.forms, evidence.beats, evidence.share

    def passes(name: str, *baselines: str, least: float = LEAST_HITS) -> np.ndarray:
        """Between two spaces some rules are not tried, and a curve only on request."""
        if name not in evidence.hits:
            return np.zeros(len(evidence.counts), bool)
        others = [other for other in baselines if other in evidence.hits]
        return (share(name) >= least) & beats(name, "blind", *others)

    beats_tokens = np.any(list(map(evidence.beats_tokens, [*forms, "classifier"])), axis=0)
    is_offset = passes("offset", "classifier", "similarity")
    is_linear = passes("linear", "classifier", "similarity")
    is_found = (
        passes("classifier") | passes("linear", "similarity") | passes("offset", "similarity")
    )
    is_classifier = is_found & (share("classifier") >= LEAST_HITS)
    if "offset" in forms:
        is_easy = (share("offset") >= NO_ROOM) & (evidence.explained() >= EXPLAINED)
        is_offset |= is_easy & passes("offset", "classifier") & ~beats("similarity", "offset")
        is_offset &= ~(is_linear & beats("linear", "offset"))
        is_classifier &= ~(passes("similarity") & (share("similarity") >= share("classifier")))
    return [
        ("tokens", beats("tokens", "blind") & ~beats_tokens),
        ("nonlinear", passes("nonlinear", "classifier", *FORMS[:3], least=0)),
        ("offset", is_offset),
        ("linear", is_linear),
        ("classifier", is_classifier),
        ("similarity", passes("similarity")),
        ("associated", np.any(list(map(evidence.is_related, forms)), axis=0)),
    ]
