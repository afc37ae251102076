"""From the ladder and its controls to one verdict, and that verdict in plain words.

Every threshold is here.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from relin.embeddings.embedder import BOOK_NAMES
from relin.measures.heldout import Estimate
from relin.measures.ladder import RUNGS

FORMS = tuple(RUNGS)  #: the verdicts that name a form
VERDICTS = ("too few", "undetected", "tokens", *FORMS)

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
    """Decide the verdict."""
    rungs = evidence.rungs
    detected = [rung for rung, auc in rungs.items() if auc.above(CHANCE, Z_FOUR_TRIES)]
    if not detected:
        return "undetected"
    if not any(_beats_tokens(rung, evidence) for rung in detected):
        return "tokens"
    form = _plainest(rungs)
    return "offset" if form == "similarity" and _has_direction(evidence) else form


def heads_needed(heads: int, auc: Estimate | None) -> int:
    """How many heads it takes to detect a modest effect, rounded up to ten.

    The error falls with the root of the number of heads.
    """
    spread = max(USUAL_SPREAD, auc.error * math.sqrt(heads) if auc and heads >= 30 else 0)
    needed = ((Z_FOUR_TRIES + Z_POWER) * spread / (MODEST_AUC - CHANCE)) ** 2
    return 10 * math.ceil(needed / 10)


def _beats_tokens(rung: str, evidence: Evidence) -> bool:
    """Whether a rung beats the tokens control, on the same rung and on the linear one."""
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
    """Whether the offset has a clear direction, which the AUC misses if the cosine is near 1."""
    found, in_noise = evidence.direction, evidence.direction_in_noise
    if found is None or in_noise is None:
        return False
    return found.value >= CLEAR_DIRECTION and (found - in_noise).above(0)


PHRASES = {
    "too few": "too few heads to say",
    "undetected": "not detected",
    "tokens": "no better than its tokens alone",
} | {name: rung.phrase for name, rung in RUNGS.items()}


def describe(verdicts: pd.DataFrame) -> pd.Series:
    """Put each row of a table of `diagnose` into a few plain sentences.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> print(relin.describe(relin.diagnose(capitals, "random:8"))[0])
        capital – country in random:8: not detected. Best AUC ...
    """
    return pd.Series([_sentences(row) for _, row in verdicts.iterrows()], verdicts.index, dtype=str)


def to_text(verdicts: pd.DataFrame) -> str:
    """The verdicts for a terminal, each above the ladder that it rests on."""
    blocks = []
    for text, (_, row) in zip(describe(verdicts), verdicts.iterrows(), strict=True):
        blocks.append(text if row["verdict"] == "too few" else f"{text}\n{_ladder(row)}")
    return "\n\n".join(blocks)


def _sentences(row: pd.Series) -> str:
    verdict, model = row["verdict"], row.get("series", BOOK_NAMES.get(row["model"], row["model"]))
    phrase = "no verdict" if row["unknown"] == 1 else PHRASES[verdict]
    text = f"{row['title']} in {model}: {phrase}"
    if verdict in RUNGS and not pd.isna(row["layer"]) and row["layer"] != -1:
        layer = row["layer"]
        text += f", at layer {int(layer) if isinstance(layer, float) else layer}"
    text += "."
    if verdict != "too few":
        text += (
            f" {'AUC' if verdict in RUNGS else 'Best AUC'} {row['auc']:.2f} [{row['low']:.2f}, "
            f"{row['high']:.2f}], against {row['spelling']:.2f} from spelling and "
            f"{row['tokens']:.2f} untrained."
        )
    if verdict in RUNGS and row["auc"] < WEAK_AUC:
        text += " The effect is weak."
    if verdict in RUNGS and row["over_spelling_low"] <= 0:
        text += " It is not shown to beat spelling."
    if isinstance(row["note"], str) and row["note"]:
        text += f" Note: {row['note']}."
    if not pd.isna(row["heads_needed"]):
        text += (
            f" It has {row['heads']} heads; finding a modest effect (an AUC of {MODEST_AUC}) takes "
            f"about {row['heads_needed']:.0f}."
        )
    return text


def _ladder(row: pd.Series) -> str:
    lines = [f"  {'':10}  AUC   95% interval  top-1  reciprocal rank"]
    for rung in RUNGS:
        auc, low, high, top1, rank = (
            row[rung + end] for end in ("", "_low", "_high", "_top1", "_rr")
        )
        lines.append(f"  {rung:10}  {auc:.2f}  [{low:.2f}, {high:.2f}]  {top1:.2f}   {rank:.2f}")
    if not pd.isna(row["direction"]):
        lines.append(f"  The offset points the right way for {row['direction']:.0%} of the pairs.")
    return "\n".join(lines)
