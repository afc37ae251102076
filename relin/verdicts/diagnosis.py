"""`diagnose`: read a model fairly, run the ladder in it and its controls, and give a verdict."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import (
    Embedder,
    Model,
    Noise,
    is_transformer,
    label_of,
    load_embedder,
    load_layers,
)
from relin.embeddings.embedder import Label, checked_texts
from relin.embeddings.extraction import Layer
from relin.embeddings.models import READING
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, TextRefused
from relin.measures.heldout import Estimate
from relin.measures.hits import hits_measure
from relin.measures.ladder import estimate_of, ladder_measure
from relin.measures.measure import Measure, Settings
from relin.options import Options, among, listed, option, takes
from relin.relations import Relation, RelationSet, Source, load_relations
from relin.relations.sources import AS_WRITTEN
from relin.runner import OneSeed, Record, Workers, complete
from relin.scoring.controls import Control
from relin.scoring.subjects import Labeller, Lookup, Subject, with_options
from relin.scoring.sweeps import Controls, controls_of
from relin.scoring.tables import LINKS, beside_controls, row_of
from relin.scoring.tasks import Done, Plan, ScoreTask
from relin.verdicts import rules
from relin.verdicts.candidates import Candidates, without_repeats
from relin.verdicts.evidence import (
    AUCS,
    HITS,
    SEARCHED_CONTROLS,
    VERDICT_DETAILS,
    Judgement,
    Searches,
)

ABOUT = ["relation", "title", "group", "model", "verdict", "layer", "auc", "low", "high"]

ORIGIN = ["heads", "heads_needed", "note", "unknown", "dim", "options", "settings", "seed"]
ORIGIN += ["revision", "source", "checksum"]
TYPES = dict.fromkeys(["heads_needed", "heads_asked", "candidates"], "Int64") | {"easy": "boolean"}
#: What a row holds until its controls are folded beside it.
UNFOLDED = ["control", "draw", "value", "estimate", *LINKS]


MOST_HEADS = 1000  #: the kernel's cost grows with the cube, and more would add little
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
        'More controls to show beside spelling, tokens and noise, such as "shuffled".',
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


@takes(OneSeed, Diagnosis, Settings.declared("folds", "standardise"), Workers, READING)
def diagnose(
    relations: Source, models: Model | Sequence[Model], *, details: bool = False, **options: Any
) -> pd.DataFrame:
    """Give each relation in each model a `verdict`, in a row with the evidence for it.

    The verdict names the plainest rule that finds the right tail for heads that it has not seen,
    among their neighbours in the model's vocabulary. The share that it finds is its `hits`.

    A transformer reads each word as it is written, after a space and its start token, and the
    layer for each fold is chosen on the other heads. Any option that you give overrides that.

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
    reading = among(options, READING)
    fair = [
        _fair_reading(model, run.asked.layers, reading)
        if has_options
        else _fair_reading(model, (), {})
        for model, has_options in with_options(listed(models))
    ]
    # One model at a time, since all its layers take much memory.
    rows = [row for embedders in fair for row in run.rows(embedders)]
    return complete(run.table(rows), run.plan.failures)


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
        self._source: Record = {"source": self.whole.name, "checksum": self.whole.checksum[:12]}

    def rows(self, embedders: list[Embedder]) -> list[Record]:
        """For one model, each relation's row and a row for each draw of its controls."""
        label = self._labeller.label(embedders[0])
        if label is None:
            return []
        label = replace(label, layer=None)
        layers = [label_of(embedder).layer for embedder in embedders]
        if isinstance(noise := embedders[0], Noise):
            embedders = [Noise(noise.dim, noise.seed + self.seed)]

        ladders = self._ladders(embedders, label)
        scored = [subject.relation for subject, (own, *_) in ladders.items() if not own[1]["note"]]
        searches = self._searches(scored, embedders, label)
        rows = []
        for subject, ((task, ladder), *draws) in ladders.items():
            name = subject.relation.name
            origin = self._source | {"heads": len(subject.relation.heads)}
            if ladder["note"] or name in searches:
                row = row_of(replace(task, subject=subject), origin)
                rows.append(row | self._judged(subject, layers, ladder, searches.get(name)))
                rows += [_control_row(*draw, origin) for draw in draws if not ladder["note"]]
        return rows

    def table(self, rows: list[Record]) -> pd.DataFrame:
        """The table of verdicts, with the controls as columns."""
        own = [*ABOUT, *AUCS, "direction"]
        columns = [*own, *ORIGIN, *HITS, *VERDICT_DETAILS, *UNFOLDED]
        table = beside_controls(pd.DataFrame(rows, columns=columns, dtype=object), _lead)
        for name in (control.name for control in self.controls):
            own += [name, f"over_{name}_low", f"over_{name}_high"]
        details = VERDICT_DETAILS if self.details else []
        table = table.reindex(columns=[*own, *ORIGIN, *HITS, *details])
        return table.astype(TYPES).infer_objects().assign(layer=table["layer"])

    def _ladders(self, embedders: list[Embedder], label: Label) -> dict[Subject, list[Done]]:
        """Each relation's AUCs: in the model, and then in each draw of each control."""
        lookup, layers = Lookup(embedders[0], label), len(embedders)
        # Where there is a choice of layers, one that a few dimensions dominate is not chosen.
        dominance = layers == 1 and not self.settings.standardise
        readable = [s for s, _ in self.plan.subjects(lookup, self.controls, dominance=dominance)]
        stacked = lookup if layers == 1 else Lookup(Layers(embedders), label)
        stacked.fetch(word for subject in readable for word in subject.words)

        cases = {}
        for relation in (without_repeats(each.relation, stacked) for each in readable):
            subject, own = Subject(relation, lookup), Subject(relation, stacked)
            cases[subject] = [ScoreTask(own, ladder_measure(layers), self.seed, self.settings)]
            if not subject.mismatch:
                cases[subject] += self._control_tasks(subject, ladder_measure(1), self.controls)
        return self._finished(cases)

    def _searches(
        self, relations: list[Relation], embedders: list[Embedder], label: Label
    ) -> dict[str, Searches]:
        """Each relation's searches, unless one failed. Memory holds one layer at a time."""
        if not relations:
            return {}
        candidates = Candidates(embedders[0], relations, self.candidates)
        found = {r.name: Searches(easy=candidates.are_easy(r)) for r in relations}
        controls = [control for control in self.controls if control.name in SEARCHED_CONTROLS]
        for embedder in embedders:
            lookup, cases = Lookup(embedder, label), {}
            rivals = {relation.name: candidates.of(relation, embedder) for relation in relations}
            texts = [text for r in relations for text in (*r.words, *rivals[r.name])]
            with suppress(TextRefused):  # it is raised again below, for its own relation alone
                lookup.fetch(texts)
                if embedder is embedders[0]:
                    lookup.tokens(texts)
            for relation in relations:
                try:
                    subject = Subject(relation, lookup, rivals[relation.name])
                except RelinError as error:
                    self.plan.failures.append(str(error))
                    continue
                measure = hits_measure(candidates.background(relation))
                cases[subject] = [ScoreTask(subject, measure, self.seed, self.settings)]
                if embedder is embedders[0]:
                    cases[subject] += self._control_tasks(subject, measure, controls)
            finished = self._finished(cases)
            for subject, done in finished.items():
                found[subject.relation.name].add(done)
            relations = [subject.relation for subject in finished]
        return {relation.name: found[relation.name] for relation in relations}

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

    def _judged(
        self, subject: Subject, layers: list[Any], ladder: Record, searches: Searches | None
    ) -> Record:
        """The verdict's own columns."""
        relation = subject.relation
        notes = [ladder["note"] or (searches.own[0]["note"] if searches else "")]
        has_verdict = not notes[0]
        if (heads := len(self.whole[relation.name].heads)) > MOST_HEADS:
            notes.append(f"a sample of its {heads:,} heads")
        if repeats := len(self.plan.relations[relation.name].pairs) - len(relation.pairs):
            notes.append(
                f"left out {repeats:,} of its pairs, which repeat others in another spelling"
            )
        row: Record = {"note": "; ".join(filter(None, notes))}
        if not (searches and has_verdict):  # too few heads, or too few that the model knows
            needed = rules.heads_needed(0, None)
            is_small = len(relation.heads) < needed
            return row | {"verdict": "too few", "heads_needed": needed if is_small else None}
        judgement = Judgement(subject.embedded(), ladder, searches, self.settings.folds, self.seed)
        row |= judgement.columns(layers) | {"estimate": judgement.auc, "judgement": judgement}
        return row | (judgement.details(layers) if self.details else {})


def _control_row(task: ScoreTask, record: Record, origin: Record) -> Record:
    """A draw of a control, with the AUC of its linear rung."""
    linear = estimate_of(record["rungs"]["linear"]["auc"])
    drawn = {"draw": task.draw, "value": linear.value, "estimate": linear, "paired": True}
    return row_of(task, origin) | drawn


def _lead(own: Record, draws: list[Record]) -> tuple[float, float]:
    """The paired 95% interval of a verdict's AUC less a control's linear rung."""
    if own["verdict"] == "too few":
        return np.nan, np.nan
    return (own["estimate"] - Estimate.mean([draw["estimate"] for draw in draws])).bounds(least=-1)


class Layers:
    """Some layers of one model as one embedder, whose vector has theirs end to end."""

    def __init__(self, embedders: Sequence[Embedder]) -> None:
        self.embedders, self.first = embedders, embedders[0]
        self.label = replace(label_of(self.first), layer=None)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        first = self.first.embed(texts)
        vectors = np.empty((len(texts), len(self.embedders), first.shape[1]), first.dtype)
        for number, embedder in enumerate(self.embedders):
            vectors[:, number] = embedder.embed(texts) if number else first
        return vectors.reshape(len(texts), -1)


def _fair_reading(
    model: Any, layers: Sequence[Layer] | Layer, options: dict[str, Any]
) -> list[Embedder]:
    """The embedders among which to choose. Whatever the user gives overrides the fair reading."""
    layers = listed(layers)
    if not is_transformer(model):
        return load_layers(model, layers, **options)
    as_given = load_embedder(model, **options)
    has_own = isinstance(as_given, Transformer) and as_given.checkpoint.has_own_embedding
    chose = layers or {"layer", "pooling", "leading_space", "template"} & set(options)
    if options.get("pooling") == "own" or (has_own and not chose):
        return [as_given]  # a sentence model's makers have said how to read it
    if "template" not in options:
        options = {"leading_space": True} | options
    return load_layers(model, layers or ([] if "layer" in options else ["all"]), **options)
