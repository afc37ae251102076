"""A verdict for each relation in each model."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from relin.embeddings import Embedder, Model, Noise
from relin.embeddings.extraction import Layer
from relin.errors import RelinError, UnknownName
from relin.measures.climbing import ladder_measure
from relin.measures.embedded import Embedded
from relin.measures.settings import Settings
from relin.parsing import listed
from relin.relations import RelationSet, Source, load_relations
from relin.scoring import checks, workers
from relin.scoring.choices import Controls, controls_of
from relin.scoring.controls import Control
from relin.scoring.fingerprint import code_digest
from relin.scoring.models import EMBEDDER_OPTIONS, Labeller, with_options
from relin.scoring.subjects import Subject, failure, subjects_of
from relin.scoring.sweeps import SweepError
from relin.scoring.tasks import Failure, Outcome, Task
from relin.scoring.vectors import Lookup
from relin.verdicts import reading, rows

MOST_HEADS = 1000  #: the kernel's cost grows with the cube, and more would add little
ALWAYS = ["spelling", "tokens", "noise"]
FIRST_DRAW = 2**32  #: the controls' seeds start here, beyond those of "random:DIM"


class _Case(NamedTuple):
    """A relation in a model: the task of its ladder, and those of each control's draws."""

    own: Task
    controls: dict[str, list[Task]]
    subject: Subject  #: in the first layer


def diagnose(
    relations: Source,
    models: Model | Sequence[Model],
    *,
    seed: int = 0,
    layers: Sequence[Layer] | Layer = (),
    as_written: bool = True,
    controls: Controls = (),
    control_seeds: int = 3,
    folds: int = Settings.folds,
    standardise: bool = Settings.standardise,
    jobs: int = 1,
    scheduler: str | None = None,
    details: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """One row for each relation and model, with its `verdict` and the evidence for it.

    A transformer reads each word as it is written, after a space and its start token, and the
    layer is chosen on training heads alone. Any option that you give overrides that.

    Args:
        relations: Anything that `load_relations` takes. Past 1,000 heads, a sample is scored.
        models: Anything that `load_embedder` takes, or several.
        seed: Draws the folds, the controls and the vectors of "random:DIM".
        layers: The layers to choose among. By default every hidden state.
        as_written: Capitalise the names in relin's own sets. Your words stay as you typed them.
        controls: More controls to show beside spelling, tokens and noise.
        control_seeds: How many draws of the tokens control are averaged.
        folds: As in `sweep`.
        standardise: As in `sweep`.
        jobs: As in `sweep`.
        scheduler: As in `sweep`.
        details: Add `by_layer`, each rung's AUC by layer; the `pairs`; and their `pair_values`.
        options: Options of `load_embedder`, for the transformers among the models.
    """
    if unknown := [name for name in options if name not in EMBEDDER_OPTIONS]:
        known = [*inspect.signature(diagnose).parameters, *EMBEDDER_OPTIONS]
        raise UnknownName("option", unknown[0], known)
    if jobs == 0 or control_seeds < 1 or seed < 0:
        raise RelinError(
            "Expected jobs other than 0, at least 1 control seed, and a seed of 0 or more; got "
            f"{jobs}, {control_seeds} and {seed}."
        )
    loaded = load_relations(relations)
    loaded = loaded.as_written() if as_written else loaded
    chosen = controls_of([*ALWAYS, *listed(controls)])
    run = _Run(loaded, chosen, control_seeds, seed, Settings(folds=folds, standardise=standardise))
    readings = [
        reading.read(model, layers, options) if has_options else reading.read(model, (), {})
        for model, has_options in with_options(listed(models))
    ]
    for embedders in readings:  # one at a time, since all layers of a model take much memory
        run.add(embedders, jobs, scheduler)
    columns = rows.columns([control.name for control in chosen])
    table = pd.DataFrame(run.rows, columns=columns + rows.DETAILS if details else columns)
    layer = pd.Series([row.get("layer") for row in run.rows], dtype=object)
    table = table.astype({"heads_needed": "Int64"}).assign(layer=layer)
    if run.failures:
        raise SweepError(run.failures, table)
    return table


class _Run:
    def __init__(
        self,
        relations: RelationSet,
        controls: list[Control],
        draws: int,
        seed: int,
        settings: Settings,
    ) -> None:
        self.whole, self.seed, self.settings, self.code = relations, seed, settings, code_digest()
        sampled = (relation.sample(MOST_HEADS) for relation in relations.values())
        self.relations = RelationSet(sampled, relations.name)
        for relation in self.relations.values():
            relation.check_size()
        self.draws = {c.name: _draws(c, draws if c.name == "tokens" else 1) for c in controls}
        self.rows: list[dict[str, Any]] = []
        self.failures: list[str] = []
        self._labeller = Labeller()

    def add(self, embedders: list[Embedder], jobs: int, scheduler: str | None) -> None:
        model = reading.Layers(embedders)
        label = self._labeller.label(model.first)
        if label is None:
            return
        label, first = replace(label, layer=None), model.first
        if isinstance(first, Noise):
            first = Noise(first.dim, first.seed + self.seed)
        lookup = Lookup(first, label)
        subjects, refused = subjects_of(lookup, self.relations)
        self.failures += refused
        scored = [subject.relation for subject, _ in subjects]
        words = [word for relation in scored for word in relation.words]
        lookup.tokens(words)
        # Where there is a choice of layers, one that a few dimensions dominate is not chosen.
        checks.Checker(self.settings.standardise or len(embedders) > 1).warn_of(lookup, scored)
        stacked = lookup if len(embedders) == 1 else Lookup(model, label)
        stacked.fetch(words)

        cases = [self._case(subject, stacked, len(embedders)) for subject, _ in subjects]
        tasks = [task for case in cases if not case.subject.mismatch for task in _tasks(case)]
        outcomes = workers.finish(tasks, jobs=jobs, scheduler=scheduler)
        for case in cases:
            self._enter(case, model.layers, outcomes)

    def _case(self, subject: Subject, stacked: Lookup, layers: int) -> _Case:
        rest = (self.seed, self.settings, self.code)
        own = Task(Subject(subject.relation, stacked), None, ladder_measure(layers), *rest)
        controls = {
            name: [Task(subject, draw, ladder_measure(1), *rest) for draw in draws]
            for name, draws in self.draws.items()
        }
        return _Case(own, controls, subject)

    def _enter(self, case: _Case, layers: list[Any], outcomes: dict[str, Any]) -> None:
        subject, relation = case.subject, case.subject.relation
        found: list[Outcome] = [] if subject.mismatch else [outcomes[t.key] for t in _tasks(case)]
        if failed := [outcome for outcome in found if isinstance(outcome, Failure)]:
            self.failures.append(str(failure(relation, subject.label, failed[0].cause)))
            return
        heads = len(self.whole[relation.name].heads)
        changed = case.own.measure.changed(self.settings)
        row = vars(subject.label) | {
            "relation": relation.name,
            "title": relation.title,
            "group": relation.group,
            "heads": len(relation.heads),
            "note": f"a sample of its {heads:,} heads" if heads > MOST_HEADS else "",
            "unknown": subject.unknown,
            "dim": subject.dim,
            "settings": ", ".join(f"{name}={value}" for name, value in changed.items()),
            "seed": self.seed,
            "source": self.whole.name,
            "checksum": self.whole.checksum[:12],
        }
        if reason := subject.mismatch or outcomes[case.own.key]["note"]:
            self.rows.append(row | rows.unscored(subject, reason))
            return
        controls = {name: [outcomes[t.key] for t in tasks] for name, tasks in case.controls.items()}
        self.rows.append(row | rows.scored(subject, layers, outcomes[case.own.key], controls))


def _tasks(case: _Case) -> list[Task]:
    return [case.own, *(task for draws in case.controls.values() for task in draws)]


def _draws(control: Control, count: int) -> list[Control]:
    """Draws of a control that all meet the folds of the seed."""

    def draw(number: int) -> Control:
        def function(data: Embedded, seed: int) -> Any:
            return control.draw(data, FIRST_DRAW + seed * count + number).vectors

        return replace(control, function=function, name=f"{control.name} {number + 1} of {count}")

    return [draw(number) for number in range(count)] if control.seeded else [control]
