"""`diagnose`: read a model fairly, climb the ladder in it and its controls, and give a verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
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
from relin.embeddings.extraction import Layer
from relin.embeddings.models import READING
from relin.embeddings.transformer import Transformer
from relin.measures.heldout import Estimate
from relin.measures.ladder import RUNGS, estimate_of, ladder_measure
from relin.measures.measure import Settings
from relin.options import Options, among, listed, option, takes
from relin.relations import RelationSet, Source, load_relations
from relin.relations.sources import AS_WRITTEN
from relin.runner import OneSeed, Record, Workers, complete
from relin.scoring.subjects import Labeller, Lookup, Subject, with_options
from relin.scoring.sweeps import Controls, controls_of
from relin.scoring.tables import LINKS, beside_controls, row_of
from relin.scoring.tasks import Plan, ScoreTask
from relin.verdicts import rules

ABOUT = ["relation", "title", "group", "model", "verdict", "layer", "auc", "low", "high"]
LADDER = [f"{rung}{end}" for rung in RUNGS for end in ("", "_low", "_high", "_top1", "_rr")]

ORIGIN = ["heads", "heads_needed", "note", "unknown", "dim", "options", "settings", "seed"]
ORIGIN += ["revision", "source", "checksum"]
VERDICT_DETAILS = ["by_layer", "pairs", "pair_values", "resamples"]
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


@takes(OneSeed, Diagnosis, Settings.declared("folds", "standardise"), Workers, READING)
def diagnose(
    relations: Source, models: Model | Sequence[Model], *, details: bool = False, **options: Any
) -> pd.DataFrame:
    """Give each relation in each model a `verdict`, in a row with the evidence for it.

    A transformer reads each word as it is written, after a space and its start token, and the
    layer is chosen on training heads alone. Any option that you give overrides that.

    Args:
        relations: Anything that `load_relations` takes. Past 1,000 heads, a sample is scored.
        models: Anything that `load_embedder` takes, or several. The options of `load_embedder`
            go to the transformers among them.
        details: Add `by_layer`, each rung's AUC by layer; the `pairs` and their `pair_values`;
            and `resamples` of the AUC.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> relin.diagnose(capitals, "random:8")["verdict"][0]
        'undetected'
    """
    run = _Run(load_relations(relations), options, details)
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


class _Run:
    """One call of `diagnose`."""

    def __init__(self, relations: RelationSet, options: Mapping[str, Any], details: bool) -> None:
        self.asked, self.settings = Diagnosis.of(options), Settings.of(options)
        self.seed, self.details = OneSeed.of(options).seed, details
        self.controls = controls_of(
            [*ALWAYS, *listed(self.asked.controls)], taken=[*ABOUT, *LADDER, *ORIGIN, *UNFOLDED]
        )
        self.whole = relations.as_written() if self.asked.as_written else relations
        sampled = (relation.sample(MOST_HEADS) for relation in self.whole.values())
        self.plan = Plan(RelationSet(sampled, self.whole.name), Workers.of(options))
        self._labeller = Labeller()
        self._source: Record = {"source": self.whole.name, "checksum": self.whole.checksum[:12]}

    def rows(self, embedders: list[Embedder]) -> list[Record]:
        """For one model, each relation's row and a row for each draw of its controls."""
        model = Layers(embedders)
        label = self._labeller.label(model.first)
        if label is None:
            return []
        label, first = replace(label, layer=None), model.first
        if isinstance(first, Noise):
            first = Noise(first.dim, first.seed + self.seed)
        lookup = Lookup(first, label)
        # Where there is a choice of layers, one that a few dimensions dominate is not chosen.
        dominance = len(embedders) == 1 and not self.settings.standardise
        subjects = [s for s, _ in self.plan.subjects(lookup, self.controls, dominance=dominance)]
        stacked = lookup if len(embedders) == 1 else Lookup(model, label)
        stacked.fetch(word for subject in subjects for word in subject.words)

        cases = {subject: self._tasks(subject, stacked, len(embedders)) for subject in subjects}
        records = self.plan.run([task for tasks in cases.values() for task in tasks])
        rows = []
        for subject, tasks in cases.items():
            if all(task in records for task in tasks):
                rows += self._relation_rows(subject, model.layers, {t: records[t] for t in tasks})
        return rows

    def table(self, rows: list[Record]) -> pd.DataFrame:
        """The table of verdicts, with the controls as columns."""
        own = [*ABOUT, *LADDER, "direction"]
        columns = [*own, *ORIGIN, *VERDICT_DETAILS, *UNFOLDED]
        table = beside_controls(pd.DataFrame(rows, columns=columns, dtype=object), _lead)
        for name in (control.name for control in self.controls):
            own += [name, f"over_{name}_low", f"over_{name}_high"]
        table = table.reindex(columns=[*own, *ORIGIN, *(VERDICT_DETAILS if self.details else [])])
        return table.astype({"heads_needed": "Int64"}).infer_objects().assign(layer=table["layer"])

    def _tasks(self, subject: Subject, stacked: Lookup, layers: int) -> list[ScoreTask]:
        """The model's ladder, and then that of each draw of each control, on the same folds."""
        seed, settings = self.seed, self.settings
        own = Subject(subject.relation, stacked)
        tasks = [ScoreTask(own, ladder_measure(layers), seed, settings)]
        for control in [] if subject.mismatch else self.controls:
            count = self.asked.control_seeds if control.name == "tokens" else 1
            for draw in range(FIRST_DRAW + seed * count, FIRST_DRAW + (seed + 1) * count):
                tasks.append(ScoreTask(subject, ladder_measure(1), seed, settings, control, draw))
        return tasks

    def _relation_rows(
        self, subject: Subject, layers: list[Any], records: dict[ScoreTask, Record]
    ) -> list[Record]:
        (own_task, own), *draws = records.items()
        heads, all_heads = len(subject.relation.heads), len(self.whole[subject.relation.name].heads)
        origin = self._source | {"heads": heads}
        row = row_of(replace(own_task, subject=subject), origin)
        if own["note"]:  # too few heads, or too few that the model knows
            needed = rules.heads_needed(0, None)
            unscored = {"verdict": "too few", "note": own["note"]}
            return [row | unscored | {"heads_needed": needed if heads < needed else None}]

        by_control: dict[str, list[Record]] = {}
        control_rows = []
        for task, record in draws:
            linear = estimate_of(record["rungs"]["linear"]["auc"])
            drawn = {"draw": task.draw, "value": linear.value, "estimate": linear, "paired": True}
            control_rows.append(row_of(task, origin) | drawn)
            by_control.setdefault(str(control_rows[-1]["control"]), []).append(record)
        row["note"] = f"a sample of its {all_heads:,} heads" if all_heads > MOST_HEADS else ""
        tokens, noise = by_control["tokens"], by_control["noise"][0]
        evidence = rules.Evidence(
            _mean_rungs([own]),
            _direction(own),
            _mean_rungs(tokens) if _shares_tokens(subject) else None,
            _direction(noise),
        )
        row |= _judged(subject, layers, own, evidence)
        if self.details:
            learns = RUNGS[row["shown"]].learns
            row["resamples"] = (
                row["estimate"].resamples(subject.embedded(), self.seed, learns).tolist()
            )
        return [row, *control_rows]


def _judged(
    subject: Subject, layers: Sequence[Any], own: Record, evidence: rules.Evidence
) -> Record:
    """The verdict, and the figures of the model's own ladder."""
    rungs, verdict = evidence.rungs, rules.verdict(evidence)
    # With no form to name, the rung that came nearest is the one to show.
    shown = verdict if verdict in RUNGS else max(rungs, key=lambda rung: rungs[rung].value)
    auc, heads = rungs[shown], len(subject.relation.heads)
    needed = rules.heads_needed(heads, rungs["linear"])
    row: Record = {
        "verdict": verdict,
        "layer": layers[own["rungs"][shown]["layer"]],
        "auc": auc.value,
        "shown": shown,
        "estimate": auc,
        "direction": evidence.direction.value if evidence.direction else np.nan,
        "heads_needed": needed if verdict == "undetected" and heads < needed else None,
        "by_layer": {r: dict(zip(layers, own["rungs"][r]["by_layer"], strict=True)) for r in RUNGS},
        "pairs": subject.relation.pairs,
        "pair_values": own["rungs"][shown]["by_pair"],
    }
    row["low"], row["high"] = auc.bounds()
    for rung, estimate in rungs.items():
        row[rung] = estimate.value
        row[f"{rung}_low"], row[f"{rung}_high"] = estimate.bounds()
        row[f"{rung}_top1"] = own["rungs"][rung]["top1"]
        row[f"{rung}_rr"] = own["rungs"][rung]["reciprocal_rank"]
    return row


def _lead(own: Record, draws: list[Record]) -> tuple[float, float]:
    """The paired 95% interval of a verdict's AUC less a control's linear rung."""
    if own["verdict"] == "too few":
        return np.nan, np.nan
    return (own["estimate"] - Estimate.mean([draw["estimate"] for draw in draws])).bounds(least=-1)


class Layers:
    """Some layers of one model as one embedder, whose vector has theirs end to end."""

    def __init__(self, embedders: Sequence[Embedder]) -> None:
        self.embedders, self.first = embedders, embedders[0]
        self.layers = [label_of(embedder).layer for embedder in embedders]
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


def _mean_rungs(draws: list[Record]) -> dict[str, Estimate]:
    """Each rung's AUC, averaged over some draws."""
    return {
        rung: Estimate.mean([estimate_of(draw["rungs"][rung]["auc"]) for draw in draws])
        for rung in RUNGS
    }


def _direction(record: Record) -> Estimate | None:
    return estimate_of(record["direction"]) if record["direction"] else None


def _shares_tokens(subject: Subject) -> bool:
    """Whether any two words share a token. If not, the tokens control is only noise."""
    uses = Counter(token for word in subject.tokens for token in set(word))
    return max(uses.values()) > 1
