"""One row of the table of verdicts, from the ladders of a model and of its controls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from relin.measures.climbing import estimate_of
from relin.measures.estimates import Estimate
from relin.measures.rungs import RUNGS
from relin.scoring.subjects import Subject
from relin.scoring.tasks import Record
from relin.verdicts import rules

ABOUT = ["relation", "title", "group", "model", "verdict", "layer", "auc", "low", "high"]
LADDER = [f"{rung}{end}" for rung in RUNGS for end in ("", "_low", "_high", "_top1", "_rr")]
SOURCE = ["heads", "heads_needed", "note", "unknown", "dim", "options", "settings", "seed"]
SOURCE += ["revision", "source", "checksum"]
DETAILS = ["by_layer", "pairs", "pair_values"]


def columns(controls: Sequence[str]) -> list[str]:
    beside = [c for name in controls for c in (name, f"over_{name}_low", f"over_{name}_high")]
    return [*ABOUT, *LADDER, "direction", *beside, *SOURCE]


def unscored(subject: Subject, note: str) -> dict[str, Any]:
    """Too few heads, or too few that the model knows."""
    heads, needed = len(subject.relation.heads), rules.heads_needed(0, None)
    return {"verdict": "too few", "note": note, "heads_needed": needed if heads < needed else None}


def scored(
    subject: Subject, layers: Sequence[Any], own: Record, controls: Mapping[str, list[Record]]
) -> dict[str, Any]:
    """`controls` has the record of each draw of each control."""
    rungs = _mean_rungs([own])
    beside = {name: _mean_rungs(draws) for name, draws in controls.items()}
    direction = estimate_of(own["direction"])
    evidence = rules.Evidence(
        rungs,
        direction,
        beside["tokens"] if _shares_tokens(subject) else None,
        estimate_of(controls["noise"][0]["direction"]),
    )
    verdict = rules.verdict(evidence)
    # With no form to name, the rung that came nearest is the one to show.
    shown = verdict if verdict in RUNGS else max(rungs, key=lambda rung: rungs[rung].value)
    auc, heads = rungs[shown], len(subject.relation.heads)
    row: dict[str, Any] = dict(zip(["auc", "low", "high"], [auc.value, *auc.bounds()], strict=True))
    needed = rules.heads_needed(heads, rungs["linear"])
    row |= {
        "verdict": verdict,
        "layer": layers[own["rungs"][shown]["layer"]],
        "direction": direction.value if direction else np.nan,
        "heads_needed": needed if verdict == "undetected" and heads < needed else None,
        "by_layer": {r: dict(zip(layers, own["rungs"][r]["by_layer"], strict=True)) for r in RUNGS},
        "pairs": subject.relation.pairs,
        "pair_values": own["rungs"][shown]["by_pair"],
    }
    for rung, estimate in rungs.items():
        row[rung] = estimate.value
        row[f"{rung}_low"], row[f"{rung}_high"] = estimate.bounds()
        row[f"{rung}_top1"] = own["rungs"][rung]["top1"]
        row[f"{rung}_rr"] = own["rungs"][rung]["reciprocal_rank"]
    for name, theirs in beside.items():
        row[name] = theirs["linear"].value
        lead = auc - theirs["linear"]
        row[f"over_{name}_low"], row[f"over_{name}_high"] = lead.bounds(least=-1)
    return row


def _mean_rungs(draws: list[Record]) -> dict[str, Estimate]:
    """The mean of draws on the same heads has the mean of their influences."""
    found = {}
    for rung in RUNGS:
        values, influences = zip(*(draw["rungs"][rung]["auc"] for draw in draws), strict=True)
        found[rung] = Estimate(float(np.mean(values)), np.mean(influences, axis=0))
    return found


def _shares_tokens(subject: Subject) -> bool:
    """If no two words do, the tokens control is only noise, which the rungs have beaten already."""
    uses = Counter(token for word in subject.tokens for token in set(word))
    return max(uses.values()) > 1
