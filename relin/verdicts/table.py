"""A verdict as a row, and the table of such rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from relin.errors import warn
from relin.relations import RelationSet
from relin.scoring.checks import same_vectors
from relin.scoring.controls import Control
from relin.verdicts.ladder import Hits
from relin.verdicts.rules import FORMS, RULES, Evidence
from relin.verdicts.search import SearchedLayer, TaskWithCandidates
from relin.verdicts.spaces import Space
from relin.verdicts.task import unseen_tails

Row = dict[str, Any]

ANSWER = ["relation", "title", "group", "model", "verdict", "layer", "hits", "hits_low"]
ANSWER += ["hits_high", "stability", "runner_up", "rising", "gain"]
PARTS = ["explained", "unseen_hits", "unseen_share", "one_token_hits", "one_token_share"]
KNOWN = ["known_hits", "known_share"]  #: only where a decoder read the heads in a prompt
SIZES = ["heads", "heads_asked", "candidates", "easy", "unknown"]
ORIGIN = ["note", "options", "settings", "seed", "revision", "source", "checksum"]
BY_LAYER = ["hits_by_layer", "bounds_by_layer"]
VERDICT_DETAILS = ["guesses", "projection", "pairs", "bounds", *BY_LAYER]
TYPES = {"heads_asked": "Int64", "candidates": "Int64", "easy": "boolean", "rising": "boolean"}
#: No control and no rule of the user's may have these names, which columns have.
TAKEN = [*RULES, "blind", "unseen", "one_token", "known"]


@dataclass(frozen=True)
class Verdict:
    """One relation's verdict in one model, with all that it rests on."""

    name: str  #: one of `VERDICTS`
    resampled: dict[str, float]  #: the share of resamples of the heads that give each verdict
    evidence: Evidence
    hits: dict[str, Hits]  #: by rule
    gains: np.ndarray  #: (heads,) a matrix's hits, less those with half the training heads
    layers: Sequence[SearchedLayer]
    by_layer: dict[str, list[float]]  #: each rule's hits in each layer, if those were asked for
    tokens: Sequence[int]  #: the number of tokens of each head's main tail

    @property
    def rule(self) -> str:
        """The rule whose hits and layer stand beside it: its own, or else the best."""
        if self.name in RULES:
            return self.name
        return max(self.evidence.forms, key=lambda rule: self.hits[rule].right.sum())


def verdict_columns(question: TaskWithCandidates, verdict: Verdict, layers: Sequence[Any]) -> Row:
    """Return the verdict, its layer and its hits as one row."""
    evidence, rule = verdict.evidence, verdict.rule
    found, unseen = verdict.hits[rule], unseen_tails(question.task)
    row: Row = {f"{name}_hits": float(own.mean()) for name, own in evidence.hits.items()}
    own_rules = [name for name in verdict.hits if name not in RULES]
    for other in evidence.hits.keys() - {*FORMS[1:], *own_rules}:
        row[f"over_{other}_hits_low"] = max(evidence.lead(rule, other)[1].item(), -1)
    for name in own_rules:
        row[f"{name}_hits_low"], row[f"{name}_hits_high"] = evidence.bounds(
            name, row[f"{name}_hits"]
        )
        for other in evidence.hits.keys() - set(own_rules):
            row[f"{name}_over_{other}_hits_low"] = max(evidence.lead(name, other)[1].item(), -1)
    row["hits"] = row[f"{rule}_hits"]
    row["hits_low"], row["hits_high"] = evidence.bounds(rule, row["hits"])
    return row | {
        "verdict": verdict.name,
        "layer": layers[found.layer],
        "stability": verdict.resampled.get(verdict.name, 0.0),
        "runner_up": next((name for name in verdict.resampled if name != verdict.name), ""),
        "rising": evidence.is_rising(verdict.gains),
        "gain": verdict.gains.mean(),
        "explained": evidence.explained().item() if "offset" in verdict.hits else np.nan,
        "unseen_hits": found.right[unseen].mean() if unseen.any() else np.nan,
        "unseen_share": unseen.mean(),
        "heads_asked": len(question.task.asked),
        "candidates": len(verdict.layers[found.layer].candidates),
        "easy": question.candidates.easy,
    }


def details(question: TaskWithCandidates, verdict: Verdict, layers: Sequence[Any]) -> Row:
    """Return the columns that hold lists and mappings, and the hits on tails of one token."""
    task, bounds, rules = question.task, verdict.evidence.bounds, verdict.hits.items()
    asked = task.pairs[np.isin(task.pairs[:, 0], task.asked)].tolist()
    guesses = _guesses(question, verdict, dict(asked))
    row = _part("one_token", guesses, [guess["tokens"] == 1 for guess in guesses]) | {
        "guesses": guesses,
        "pairs": tuple((task.heads[head], task.words[tail]) for head, tail in asked),
        "bounds": {rule: bounds(rule, found.right.mean()) for rule, found in rules},
    }
    if not (by_layer := verdict.by_layer.items()):
        return row
    return row | {
        "hits_by_layer": {rule: dict(zip(layers, own, strict=True)) for rule, own in by_layer},
        "bounds_by_layer": {rule: [bounds(rule, hits) for hits in own] for rule, own in by_layer},
    }


def with_known(row: Row, known: Sequence[bool]) -> Row:
    """Add to a row whether the model itself gives each head's tail."""
    guesses = [guess | {"known": own} for guess, own in zip(row["guesses"], known, strict=True)]
    return row | _part("known", guesses, known) | {"guesses": guesses}


def _part(name: str, guesses: Sequence[Row], is_in: Sequence[bool]) -> Row:
    """The share of the heads that are in some part, and their hits."""
    hits = [guess["hits"] for guess in compress(guesses, is_in)]
    return {f"{name}_share": np.mean(is_in), f"{name}_hits": np.mean(hits) if hits else np.nan}


def _guesses(question: TaskWithCandidates, verdict: Verdict, heads: Iterable[int]) -> list[Row]:
    """These heads' answers. If any round got one wrong, it is that round's."""
    task, found = question.task, verdict.hits[verdict.rule]
    unseen, guesses = unseen_tails(task), []
    for head in heads:
        place = np.searchsorted(task.asked, head)
        shown = found.right[:, place].argmin(), place
        guess = verdict.layers[found.layers[shown]].candidates[found.answers[shown]]
        guesses.append(
            {
                "head": task.heads[head],
                "tail": task.words[task.main_tails[head]],
                "guess": guess,
                "right": bool(found.right[shown]),
                "hits": float(found.right[:, place].mean()),
                "unseen": bool(unseen[shown]),
                "tokens": verdict.tokens[head],
            }
            | {f"{name}_hits": float(own[place]) for name, own in verdict.evidence.hits.items()}
        )
    return guesses


def labelled(spaces: Iterable[Space]) -> list[tuple[str, Space]]:
    """Name each distinct model. Different ones with one name are numbered."""
    named: list[tuple[str, Space]] = []
    for space in spaces:
        alike = [other for _, other in named if str(other.label) == str(space.label)]
        if not any(_is_repeat(space, other) for other in alike):
            named.append((space.label.model + f" #{len(alike) + 1}" * bool(alike), space))
    return named


def _is_repeat(one: Space, other: Space) -> bool:
    ids = [list(map(id, [*space.heads, *space.tails])) for space in (one, other)]
    return one.key == other.key if one.key else ids[0] == ids[1]


def of_rows(
    rows: list[Row],
    source: RelationSet,
    tests: RelationSet | None,
    origin: Mapping[str, Any],
    controls: Sequence[Control],
    own_rules: Iterable[str],
    with_details: bool,
) -> pd.DataFrame:
    """Join the rows into a table, in which each says where it came from."""
    baselines = ["classifier", "blind", *(control.name for control in controls)]
    baselines += ["irrelevant"] * any("irrelevant_hits" in row for row in rows)
    columns = [*ANSWER, *(f"{name}_hits" for name in [*FORMS, *baselines])]
    columns += [*(f"over_{name}_hits_low" for name in ["similarity", *baselines])]
    for name in own_rules:
        columns += [f"{name}_hits", f"{name}_hits_low", f"{name}_hits_high"]
        columns += [f"{name}_over_{other}_hits_low" for other in [*FORMS, *baselines]]
    columns += [*PARTS, *KNOWN * any(KNOWN[0] in row for row in rows), *SIZES, *ORIGIN]
    origin = {**origin, "source": source.name, "checksum": source.checksum[:12]}
    if tests:
        columns.insert(columns.index("model"), "test")
        columns += ["test_source", "test_checksum"]
        origin |= {"test_source": tests.name, "test_checksum": tests.checksum[:12]}
    if with_details:
        columns += VERDICT_DETAILS
    table = pd.DataFrame([row | origin for row in rows], columns=columns, dtype=object)
    # A layer is a number, "input" or None, which no narrower type holds.
    return table.astype(TYPES).infer_objects().assign(layer=table["layer"])


def warn_of_copies(verdicts: pd.DataFrame) -> None:
    """Warn of two models whose steps agree to the last digit, as two names for one model's do."""
    named = verdicts[verdicts["revision"] != ""].dropna(subset="explained")
    groups = named.groupby(["relation", "explained"])["model"].unique()
    for first, second, *_ in dict.fromkeys(tuple(models) for models in groups if len(models) > 1):
        warn(same_vectors(second, first))
