"""`diagnose`: read a model fairly, run the ladder in it and its controls, and give a verdict."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from relin.costs import DryRun, announce
from relin.embeddings import Label, Model
from relin.embeddings.embedder import checked_texts
from relin.embeddings.extraction import Layer
from relin.embeddings.models import READING
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, TextRefused
from relin.measures.heldout import Estimate
from relin.measures.hits import hits_measure
from relin.measures.ladder import ladder_measure, ladder_of
from relin.measures.measure import Measure, Settings
from relin.options import Options, among, listed, option, takes
from relin.relations import Relation, RelationSet, Source, load_relations
from relin.relations.sources import AS_WRITTEN
from relin.runner import OneSeed, Record, Workers, complete
from relin.scoring.controls import CONTROLS, Control
from relin.scoring.subjects import Labeller, Subject
from relin.scoring.sweeps import Controls, controls_of
from relin.scoring.tables import LINKS, beside_controls, row_of
from relin.scoring.tasks import RUNNER, Done, Plan, ScoreTask
from relin.storage import recall, remember
from relin.verdicts import forecast, rules
from relin.verdicts.candidates import Candidates, without_repeats
from relin.verdicts.evidence import (
    AUCS,
    HITS,
    SEARCHED_CONTROLS,
    UNTRAINED_HITS,
    VERDICT_DETAILS,
    Judgement,
    Searches,
)
from relin.verdicts.reading import Reading, Sides, Vectors, alone, read_all

ABOUT = ["relation", "title", "group", "model", "verdict", "layer", "auc", "low", "high"]

ORIGIN = ["heads", "heads_needed", "note", "unknown", "dim", "options", "settings", "seed"]
ORIGIN += ["revision", "source", "checksum"]
TYPES = dict.fromkeys(["heads_needed", "heads_asked", "candidates"], "Int64") | {"easy": "boolean"}
#: What a row holds until its controls are folded beside it.
UNFOLDED = ["control", "draw", "value", "estimate", *LINKS]


MOST_HEADS = 1000  #: the kernel's cost grows with the cube, and more would add little
#: Many relations share a candidate, so a layer's are read just once if they fit in so many bytes.
HELD_CANDIDATES = 2**27
ALWAYS = ["spelling", "tokens", "noise"]
FIRST_DRAW = 2**32  #: the controls' seeds start here, beyond those of "random:DIM"


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Options):
    """What to diagnose."""

    layers: Sequence[Layer] | Layer = option(
        (),
        "The layers to choose among. By default every hidden state.",
        flags=("--layer",),
        repeatable=True,
        commas=True,
    )
    as_written: bool = option(True, AS_WRITTEN)
    controls: Controls = option(
        (),
        'More controls to show beside spelling, tokens and noise, such as "shuffled", or the '
        'same network "untrained", which gets hits too.',
        flags=("--control",),
        repeatable=True,
        commas=True,
    )
    control_seeds: int = option(
        3, "How many draws of the tokens control are averaged.", least=1, metavar="N"
    )
    candidates: Sequence[str] = option(
        (),
        "More words that a rule could mistake for a tail. The flag takes a file with one on each "
        "line.",
        metavar="FILE",
    )


@takes(
    OneSeed, Diagnosis, Sides, Settings.declared("folds", "standardise"), Workers, DryRun, READING
)
def diagnose(
    relations: Source, models: Model | Sequence[Model], *, details: bool = False, **options: Any
) -> pd.DataFrame:
    """Give each relation in each model a `verdict`, in a row with the evidence for it.

    The verdict names the plainest rule that finds the right tail for heads that it has not seen,
    among their neighbours in the model's vocabulary. The share that it finds is its `hits`.

    A transformer reads each word as it is written, after a space and its start token, and the
    layer for each fold is chosen on the other heads. Any option that you give overrides that.
    `head` and `tail` override it for one side, and each side is then standardised by itself.
    Between two models there is no similarity and no offset, so those columns are empty.

    Args:
        relations: Anything that `load_relations` takes. Past 1,000 heads, a sample is scored.
        models: Anything that `load_embedder` takes, or several. The options of `load_embedder`
            go to the transformers among them.
        details: Add each head's answer as `guesses`; each rung's `hits_by_layer`, and its AUC
            `by_layer`; the `pairs` and their `pair_values`; and `resamples` of the AUC.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> relin.diagnose(capitals, "random:8")["verdict"][0]
        'undetected'
    """
    run = Diagnoser(load_relations(relations), options, details)
    layers = listed(run.asked.layers)
    common = among(options, READING) | ({"layers": layers} if layers else {})
    readings = read_all(listed(models), common, Sides.of(options))
    dry_run, expected, rows = DryRun.of(options).dry_run, [], []
    for reading in readings:
        expected.append(run.forecast(reading).cost(dry_run))
        if len(readings) > 1:  # so that one model is in memory at a time
            reading.release()
    costs = announce(expected, forecast.REMEDY, dry_run)
    if dry_run:
        return costs
    for reading in readings:
        rows += run.rows(reading)
        if len(readings) > 1:
            reading.release()
    return complete(run.table(rows), run.plan.failures)


@dataclass
class Climbs:
    """The records of a relation's ladder."""

    subject: Subject  #: in the first layer
    own: list[Record] = field(default_factory=list)  #: for each layer
    #: By control and draw: its first task, and its record for each layer that it has.
    draws: dict[tuple[str, int], tuple[ScoreTask, list[Record]]] = field(default_factory=dict)

    def add(self, done: Sequence[Done]) -> None:
        """Enter the next layer's record, and those of any controls."""
        for task, record in done:
            if task.control:
                self.draws.setdefault((task.control.name, task.draw), (task, []))[1].append(record)
            else:
                self.own.append(record)


class Diagnoser:
    """One call of `diagnose`."""

    def __init__(self, relations: RelationSet, options: Mapping[str, Any], details: bool) -> None:
        self.asked, self.settings = Diagnosis.of(options), Settings.of(options)
        self.seed, self.details = OneSeed.of(options).seed, details
        self.controls = controls_of(
            [*ALWAYS, *listed(self.asked.controls)],
            taken=[*ABOUT, *AUCS, *HITS, *ORIGIN, *UNFOLDED],
        )
        self.candidates = checked_texts(self.asked.candidates)
        self.whole = relations.as_written() if self.asked.as_written else relations
        sampled = (relation.sample(MOST_HEADS) for relation in self.whole.values())
        self.plan = Plan(RelationSet(sampled, self.whole.name), Workers.of(options))
        self._labeller = Labeller()
        self._candidates: dict[Reading, Candidates] = {}
        self._source: Record = {"source": self.whole.name, "checksum": self.whole.checksum[:12]}

    def forecast(self, reading: Reading) -> forecast.Forecast:
        """The work that `rows` will do."""
        relations = list(self.plan.relations.values())
        untrained = CONTROLS["untrained"] in self.controls
        candidates = partial(self._candidates_of, reading)
        is_repeat = bool(recall("scores", self._whole_work(reading), reading.label.owner))
        return forecast.Forecast(
            reading, relations, candidates, self.settings, self.plan.workers, untrained, is_repeat
        )

    def rows(self, reading: Reading) -> list[Record]:
        """For one model, each relation's row and a row for each draw of its controls."""
        label = self._labeller.label(reading if reading.heads else reading.tails[0])
        if label is None:
            return []
        label, layers = replace(label, layer=None), reading.layers
        drawn, searches = reading.redrawn(self.seed), {}
        ladders = self._ladders(drawn, label)
        if scored := [each.subject.relation for each in ladders if not each.own[0]["note"]]:
            searches = self._searches(scored, drawn, label, self._candidates_of(reading))
        rows = []
        for climbs in ladders:
            subject, note = climbs.subject, climbs.own[0]["note"]
            origin = self._source | {"heads": len(subject.relation.heads)}
            if note or subject.relation.name in searches:
                row = row_of(ScoreTask(subject, ladder_measure(), self.seed, self.settings), origin)
                rows.append(row | self._judged(climbs, layers, searches.get(subject.relation.name)))
                for task, records in [] if note else climbs.draws.values():
                    rows.append(self._control_row(replace(task, subject=subject), records, origin))
        if owner := reading.label.owner:
            remember("scores", self._whole_work(reading), True, owner)
        return rows

    def table(self, rows: list[Record]) -> pd.DataFrame:
        """The table of verdicts, with the controls as columns."""
        own = [*ABOUT, *AUCS, "direction"]
        hits = HITS + UNTRAINED_HITS * (CONTROLS["untrained"] in self.controls)
        columns = [*own, *ORIGIN, *hits, *VERDICT_DETAILS, *UNFOLDED]
        table = beside_controls(pd.DataFrame(rows, columns=columns, dtype=object), _lead)
        for name in (control.name for control in self.controls):
            own += [name, f"over_{name}_low", f"over_{name}_high"]
        details = VERDICT_DETAILS if self.details else []
        table = table.reindex(columns=[*own, *ORIGIN, *hits, *details])
        return table.astype(TYPES).infer_objects().assign(layer=table["layer"])

    def _whole_work(self, reading: Reading) -> list[Any]:
        """What tells a forecast that a run is a repeat. No score depends on it."""
        asked = [self.settings, self.seed, self.asked.control_seeds, self.candidates]
        asked += [reading.label, reading.layers, [control.name for control in self.controls]]
        return [RUNNER.code(), self._source, repr(asked)]

    def _candidates_of(self, reading: Reading) -> Candidates:
        if reading not in self._candidates:
            self._candidates[reading] = Candidates(reading.tails[0], self.candidates)
        return self._candidates[reading]

    def _ladders(self, reading: Reading, label: Label) -> list[Climbs]:
        """Each relation's ladder, in the model and in its controls, unless a task failed."""
        layers: list[Vectors] = []
        relations = list(self.plan.relations.values())
        for layer in reading.each_layer():
            layers.append(Vectors(layer, label, layers[-1] if layers else None))
            readable = self._subjects(layers[-1], relations, tokens=len(layers) == 1)
            relations = [subject.relation for subject in readable]
        self._warn_of(layers, relations)

        relations = [without_repeats(relation, layers) for relation in relations]
        found = {relation.name: Climbs(layers[0].subject(relation)) for relation in relations}
        controls = self.controls
        for vectors in layers:
            cases = {}
            for subject in map(vectors.subject, relations):
                drawn = [] if subject.mismatch else self.plan.possible(controls, subject)
                cases[subject] = [ScoreTask(subject, ladder_measure(), self.seed, self.settings)]
                cases[subject] += self._control_tasks(subject, ladder_measure("linear"), drawn)
            finished = self._finished(cases)
            for subject, done in finished.items():
                found[subject.relation.name].add(done)
            relations = [subject.relation for subject in finished]
            # Of the controls, only an untrained network has layers.
            controls = [control for control in controls if control.reads == "untrained"]
        return [found[relation.name] for relation in relations]

    def _searches(
        self, relations: list[Relation], reading: Reading, label: Label, candidates: Candidates
    ) -> dict[str, Searches]:
        """Each relation's searches, unless one failed."""
        tails = {relation.name: reading.tail_side(relation) for relation in relations}
        candidates.find(tails.values())
        found = {name: Searches(easy=candidates.are_easy(own)) for name, own in tails.items()}
        controls = [control for control in self.controls if control.name in SEARCHED_CONTROLS]
        untrained = [control for control in self.controls if control is CONTROLS["untrained"]]
        vectors = None
        for layer in reading.each_layer():
            vectors, cases = Vectors(layer, label, vectors, HELD_CANDIDATES), {}
            embedder = layer.tails[0]
            rivals = {r.name: candidates.of(tails[r.name], embedder) for r in relations}
            if isinstance(embedder, Transformer) and embedder is reading.tails[-1]:
                with suppress(TextRefused):  # The last layer has candidates that no other needs.
                    embedder.prefetch(list(dict.fromkeys(chain(*rivals.values()))), alone=True)
            for subject in self._subjects(vectors, relations, rivals, tokens=bool(controls)):
                measure = hits_measure(candidates.background(subject.relation))
                drawn = controls + (untrained if untrained and subject.untrained else [])
                cases[subject] = [ScoreTask(subject, measure, self.seed, self.settings)]
                cases[subject] += self._control_tasks(subject, measure, drawn)
            finished, controls = self._finished(cases), []  # those controls have no layers
            for subject, done in finished.items():
                found[subject.relation.name].add(done)
            relations = [subject.relation for subject in finished]
        return {relation.name: found[relation.name] for relation in relations}

    def _subjects(
        self,
        vectors: Vectors,
        relations: list[Relation],
        rivals: Mapping[str, list[str]] = {},
        tokens: bool = True,
    ) -> list[Subject]:
        """Each relation that can be read, with its candidates."""
        vectors.fetch(relations, (word for words in rivals.values() for word in words), tokens)
        subjects = []
        for relation in relations:
            try:
                subjects.append(vectors.subject(relation, rivals.get(relation.name, ())))
            except RelinError as error:
                self.plan.failures.append(str(error))
        return subjects

    def _warn_of(self, layers: list[Vectors], relations: list[Relation]) -> None:
        warn_of, last = self.plan.checker.warn_of, layers[-1]
        if not last.reading.heads:
            # Where there is a choice of layers, one that a few dimensions dominate is not chosen.
            warn_of(layers[0].tails, relations, len(layers) == 1 and not self.settings.standardise)
            self.plan.checker.warn_of_copy(last.tails, relations)
            return
        # Not the first layer, where a prompt's last token is the same for all heads.
        warn_of(last.tails, [alone(each, each.tails) for each in relations], dominance=False)
        for each in relations:
            warn_of(last.heads(each), [alone(each, each.heads)], dominance=False)

    def _control_tasks(
        self, subject: Subject, measure: Measure, controls: Sequence[Control]
    ) -> list[ScoreTask]:
        """Each draw of each control, on the model's folds."""
        tasks = []
        for control in controls:
            count = self.asked.control_seeds if control.name == "tokens" else 1
            for draw in range(FIRST_DRAW + self.seed * count, FIRST_DRAW + (self.seed + 1) * count):
                tasks.append(ScoreTask(subject, measure, self.seed, self.settings, control, draw))
        return tasks

    def _finished(self, cases: dict[Subject, list[ScoreTask]]) -> dict[Subject, list[Done]]:
        """Run the tasks, and keep the cases in which none failed."""
        records = self.plan.run([task for tasks in cases.values() for task in tasks])
        return {
            subject: [(task, records[task]) for task in tasks]
            for subject, tasks in cases.items()
            if all(task in records for task in tasks)
        }

    def _judged(self, climbs: Climbs, layers: list[Any], searches: Searches | None) -> Record:
        """The verdict's own columns."""
        relation = climbs.subject.relation
        notes = [climbs.own[0]["note"] or (searches.own[0]["note"] if searches else "")]
        has_verdict = not notes[0]
        if (heads := len(self.whole[relation.name].heads)) > MOST_HEADS:
            notes.append(f"a sample of its {heads:,} heads")
        given = self.plan.relations[relation.name]
        if (alike := _self_pairs(relation) - _self_pairs(given)) > 0:
            notes.append(
                f"for {alike:,} heads a tail has the head's own vector, and does not count"
            )
        if repeats := len(given.pairs) - len(relation.pairs):
            notes.append(
                f"left out {repeats:,} of its pairs, which repeat others in another spelling"
            )
        row: Record = {"note": "; ".join(filter(None, notes))}
        if not (searches and has_verdict):  # too few heads, or too few that the model knows
            needed = rules.heads_needed(0, None)
            is_small = len(relation.heads) < needed and "too few" in notes[0]
            return row | {"verdict": "too few", "heads_needed": needed if is_small else None}
        data, folds = climbs.subject.embedded(), self.settings.folds
        ladder = ladder_of(data, climbs.own, folds, self.seed)
        judgement = Judgement(data, ladder, searches, folds, self.seed)
        row |= judgement.columns(layers) | {"estimate": judgement.auc, "judgement": judgement}
        return row | (judgement.details(layers) if self.details else {})

    def _control_row(self, task: ScoreTask, layers: list[Record], origin: Record) -> Record:
        """A draw of a control, with the AUC of its linear rung."""
        data = task.subject.embedded("words")
        linear = ladder_of(data, layers, self.settings.folds, self.seed).rungs["linear"].auc
        drawn = {"draw": task.draw, "value": linear.value, "estimate": linear, "paired": True}
        return row_of(task, origin) | drawn


def _self_pairs(relation: Relation) -> int:
    return sum(head == tail for head, tail in relation.pairs)


def _lead(own: Record, draws: list[Record]) -> tuple[float, float]:
    """The paired 95% interval of a verdict's AUC less a control's linear rung."""
    if own["verdict"] == "too few":
        return np.nan, np.nan
    return (own["estimate"] - Estimate.mean([draw["estimate"] for draw in draws])).bounds(least=-1)
