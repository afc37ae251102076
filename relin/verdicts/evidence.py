"""From the finished tasks of a relation in a model, to its verdict and the figures beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from relin.measures.embedded import Embedded
from relin.measures.heldout import Estimate
from relin.measures.hits import Found, Quiz, Retrieval
from relin.measures.ladder import RUNGS, Ladder, rungs_of
from relin.runner import Record
from relin.scoring.tasks import Done
from relin.verdicts import rules

SEARCHED_CONTROLS = ("spelling", "tokens")  #: Those that get hits as well as an AUC.
RIVALS = ("blind", "similarity", *SEARCHED_CONTROLS)  #: The verdict's lead over each is given.

AUCS = [f"{rung}{end}" for rung in RUNGS for end in ("", "_low", "_high", "_top1", "_rr")]
HITS = ["hits", "hits_low", "hits_high", "stability", "runner_up", "blind_hits"]
HITS += [f"{rung}_hits{end}" for rung in RUNGS for end in ("", "_low", "_high")]
HITS += [f"{control}_hits" for control in SEARCHED_CONTROLS]
HITS += [f"over_{rival}_hits_{end}" for rival in RIVALS for end in ("low", "high")]
HITS += ["explained", "unseen_hits", "unseen_share", "heads_asked", "candidates", "easy"]
UNTRAINED_HITS = ["untrained_hits", "over_untrained_hits_low", "over_untrained_hits_high"]
VERDICT_DETAILS = ["by_layer", "pairs", "pair_values", "resamples", "hits_by_layer", "guesses"]
VERDICT_DETAILS += ["bounds_by_layer"]


@dataclass
class Searches:
    """The records of a relation's searches."""

    easy: bool  #: whether the candidates had no vocabulary to come from
    own: list[Record] = field(default_factory=list)  #: for each layer
    words: list[Sequence[str]] = field(default_factory=list)  #: that each layer chose among
    controls: dict[str, list[Record]] = field(default_factory=dict)  #: for each draw
    untrained: list[Record] = field(default_factory=list)  #: for each layer, if it was asked for

    def add(self, done: Sequence[Done]) -> None:
        """Enter the next layer's search, and those of any controls."""
        for task, record in done:
            if task.reads == "untrained":
                self.untrained.append(record)
            elif task.control:
                self.controls.setdefault(task.control.name, []).append(record)
            else:
                self.own.append(record)
                self.words.append(task.subject.words)


class Judgement:
    """One verdict."""

    def __init__(
        self, data: Embedded, ladder: Ladder, searches: Searches, folds: int, seed: int
    ) -> None:
        self._data, self._ladder, self._searches, self._seed = data, ladder, searches, seed
        self._quiz = quiz = Quiz(data, folds, seed)
        retrieval = Retrieval(quiz, searches.own)
        self.found = {rung: retrieval.rung(rung) for rung in rungs_of(data.two_spaces)}
        hits = {rung: found.hits.mean(axis=0) for rung, found in self.found.items()}
        hits["blind"] = quiz.blind()
        for name, draws in searches.controls.items():  # a control may use any rule
            richest = [Retrieval(quiz, [draw]).rung(rules.FORMS[-1]).hits for draw in draws]
            hits[name] = np.mean(richest, axis=(0, 1))
        if searches.untrained:
            untrained = Retrieval(quiz, searches.untrained).rung(rules.FORMS[-1])
            hits["untrained"] = untrained.hits.mean(axis=0)
        explained = quiz.estimate(np.nan, np.zeros(len(quiz.heads)))
        if "offset" in self.found:
            explained = retrieval.explained(self.found["offset"])
        self.evidence = rules.Evidence(
            {name: quiz.share(each) for name, each in hits.items()},
            explained,
            {rung: ladder.rungs[rung].auc for rung in self.found},
            quiz.differing(),
        )
        self.verdict = rules.verdict(self.evidence)
        #: The rungs whose hits and whose AUC stand beside the verdict.
        self.by_hits, self.by_auc = map(self._shown, [self.evidence.hits, self.evidence.aucs])
        self.auc = self.evidence.aucs[self.by_auc]

    def columns(self, layers: Sequence[Any]) -> Record:
        """The verdict, and the figures of the model itself."""
        heads = len(self._data.heads)
        needed = rules.heads_needed(heads, self.evidence.aucs["linear"])
        shares = rules.resampled(self.evidence, self._seed)
        layer = self._ladder.rungs[self.by_auc].layer
        row: Record = {
            "verdict": self.verdict,
            "layer": layers[self.found[self.verdict].layer if self.verdict in RUNGS else layer],
            "stability": shares.pop(self.verdict, 0.0),
            "runner_up": next(iter(shares), ""),
            "heads_needed": needed if self.verdict == "undetected" and heads < needed else None,
        }
        return row | self._aucs() | self._hits()

    def details(self, layers: Sequence[Any]) -> Record:
        """The columns that hold lists."""
        rungs, words = self._ladder.rungs, self._data.words
        resamples = self.auc.resamples(self._data, self._seed, RUNGS[self.by_auc].learns)
        return {
            "by_layer": {r: dict(zip(layers, rungs[r].by_layer, strict=True)) for r in self.found},
            "pairs": tuple((words[head], words[tail]) for head, tail in self._data.pairs),
            "pair_values": rungs[self.by_auc].by_pair.round(6).tolist(),
            "resamples": resamples.tolist(),
            "hits_by_layer": {
                rung: dict(zip(layers, found.by_layer, strict=True))
                for rung, found in self.found.items()
            },
            "bounds_by_layer": {
                "auc": {rung: rungs[rung].bounds_by_layer for rung in self.found},
                "hits": {
                    rung: list(map(self._quiz.bounds, found.by_layer))
                    for rung, found in self.found.items()
                },
            },
            "guesses": self._guesses(self.found[self.by_hits]),
        }

    def _shown(self, scores: Mapping[str, Estimate]) -> str:
        """The verdict's rung. With no form to name, it is the one that came nearest."""
        if self.verdict in RUNGS:
            return self.verdict
        return max(self.found, key=lambda rung: scores[rung].value)

    def _aucs(self) -> Record:
        direction = self._ladder.direction
        row = {"auc": self.auc.value, "direction": direction.value if direction else np.nan}
        row["low"], row["high"] = self.auc.bounds()
        for rung, estimate in self.evidence.aucs.items():
            row[rung] = estimate.value
            row[f"{rung}_low"], row[f"{rung}_high"] = estimate.bounds()
            row[f"{rung}_top1"] = self._ladder.rungs[rung].top1
            row[f"{rung}_rr"] = self._ladder.rungs[rung].reciprocal_rank
        return row

    def _hits(self) -> Record:
        hits, unseen, found = self.evidence.hits, self._quiz.unseen(), self.found[self.by_hits]
        row: Record = {f"{name}_hits": each.value for name, each in hits.items()}
        for rung in self.found:
            row[f"{rung}_hits_low"], row[f"{rung}_hits_high"] = self._quiz.bounds(hits[rung].value)
        for end in ("", "_low", "_high"):
            row[f"hits{end}"] = row[f"{self.by_hits}_hits{end}"]
        for rival in hits.keys() & {*RIVALS, "untrained"}:
            lead = (hits[self.by_hits] - hits[rival]).bounds(least=-1)
            row[f"over_{rival}_hits_low"], row[f"over_{rival}_hits_high"] = lead
        # In two spaces, a head is no candidate.
        unread = len(np.setdiff1d(self._data.heads, self._data.tails)) * self._data.two_spaces
        return row | {
            "explained": self.evidence.explained.value,
            "unseen_hits": found.hits[unseen].mean() if unseen.any() else np.nan,
            "unseen_share": unseen.mean(),
            "heads_asked": len(self._quiz.heads),
            "candidates": len(self._searches.words[found.layer]) - unread,
            "easy": self._searches.easy,
        }

    def _guesses(self, found: Found) -> list[Record]:
        """Each head's answer in the first round, in the relation's order."""
        quiz, words, unseen = self._quiz, self._data.words, self._quiz.unseen()
        main_tails: dict[int, int] = {}
        for head, tail in quiz.pairs.tolist():
            main_tails.setdefault(head, tail)
        rows = np.searchsorted(quiz.heads, list(main_tails))
        return [
            {
                "head": words[head],
                "tail": words[tail],
                "guess": self._searches.words[found.layers[0, row]][found.answers[row]],
                "right": bool(found.hits[0, row]),
                "hits": float(found.hits[:, row].mean()),
                "unseen": bool(unseen[0, row]),
            }
            for row, (head, tail) in zip(rows, main_tails.items(), strict=True)
        ]
