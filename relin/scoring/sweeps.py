"""Score models × layers × relations × seeds, as one tidy table: `sweep`, `score` and `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from relin import costs
from relin.costs import Cost, DryRun
from relin.embeddings import Embedder, Model, label_of
from relin.embeddings.embedder import checked_texts
from relin.embeddings.extraction import Layer
from relin.embeddings.models import READING
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, TextRefused
from relin.measures.embedded import interval
from relin.measures.measure import Measure, Measures, OneMeasure, Settings, measures_of
from relin.options import Options, among, option, takes
from relin.relations import RelationSet, Source, load_relations
from relin.runner import OneSeed, Seeds, Workers, complete
from relin.scoring import tables
from relin.scoring.controls import Control, Controls, controls_of
from relin.scoring.subjects import Subject, load_models, lookups
from relin.scoring.tables import DETAILS, LINKS, as_scores, beside_controls, labels
from relin.scoring.tasks import Plan, ScoreTask


@dataclass(frozen=True, kw_only=True)
class Grid(Options):
    """What to score."""

    layers: Sequence[Layer] | Layer = option(
        (),
        """The transformers' layers: indices into the hidden states, "all" for every index, or """
        'the tables of tokens "input" and "output". One forward pass gives them all. By default '
        "the last.",
        flags=("--layer",),
        repeatable=True,
        commas=True,
    )
    controls: Controls = option(
        ("noise",),
        """Of "noise" of the model's width, the model's vectors "shuffled" among the relation's """
        """words, the words' "spelling", random vectors for the model's "tokens", and its """
        'network "untrained", with random weights. In Python, your own function or `Control` may '
        "stand among them. The flag also takes none.",
        flags=("--control",),
        repeatable=True,
        commas=True,
    )
    control_seeds: int = option(
        3,
        "How many times noise and shuffled are drawn. Spelling and tokens are run once for each "
        "seed, on the model's own folds.",
        least=1,
        metavar="N",
    )
    candidates: Sequence[str] = option(
        (),
        "Words that 3cosadd and lrcos rank besides the relation's own. The flag takes a file with "
        "one on each line.",
        metavar="FILE",
    )


#: The options that `sweep`, `score` and `compare` share.
SCORING = (*Grid.declared(), *Settings.declared(), *Workers.declared(), *READING)


@takes(Seeds, SCORING, DryRun)
def sweep(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures = ("error",),
    *,
    details: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Score relations, with one row for each relation, model, layer, control, seed and measure.

    Finished scores are cached, so an interrupted sweep resumes. If some fail, the others are
    finished first, and then `SweepError` is raised with their table.

    Args:
        relations: Anything that `load_relations` takes.
        models: Anything that `load_embedder` takes, or several. The options of `load_embedder`
            go to the transformers among them.
        measures: Of error, exact, heldout, cosine, offset, ocs, pcs, 3cosadd and lrcos, or "all".
            Your own function or `Measure` may stand among them.
        details: Add the columns pair_values and resamples, which hold lists.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> table = relin.sweep(capitals, "random:8", "cosine", seeds=[0, 1], control_seeds=1)
        >>> table[["control", "seed"]].values.tolist()
        [['', 0], ['noise', 0], ['', 1]]
    """
    if options.pop("dry_run", False):
        return _dry_run(relations, models, options)
    rows, failures = scored_rows(relations, models, measures, **options)
    return complete(rows.drop(columns=LINKS if details else LINKS + DETAILS), failures)


@takes(OneSeed, SCORING, DryRun)
def score(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures = ("error",),
    *,
    held_out_controls: Controls = (),
    details: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Score relations, with a row for each relation, model and measure, and controls in columns.

    Each control has two columns, such as `noise` and `noise_sd`: its mean and its standard
    deviation over the draws. Beside a held-out score, `spelling` and `tokens` also have the paired
    95% interval of the model's lead, as `over_spelling_low` and `over_spelling_high`.

    Args:
        relations: As in `sweep`.
        models: As in `sweep`.
        measures: As in `sweep`.
        held_out_controls: More controls, for the held-out measures alone.
        details: As in `sweep`.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> table = relin.score(capitals, "random:300")
        >>> table[["measure", "value", "noise"]].values.tolist()
        [['error', 0.0, 0.0]]
    """
    if options.get("dry_run"):
        return _dry_run(relations, models, options)
    rows, failures = scored_rows(
        relations, models, measures, held_out_controls=held_out_controls, **_one_seed(options)
    )
    return complete(beside_controls(rows).drop(columns=[] if details else DETAILS), failures)


@takes(OneSeed, [each for each in SCORING if each.name != "controls"])
def compare(
    relations: Source,
    first: Model,
    second: Model,
    measure: OneMeasure = "heldout",
    **options: Any,
) -> pd.DataFrame:
    """Compare two models on a held-out measure: `first` less `second`, with a paired 95% interval.

    It reads words as the paper and `score` do: by default alone, with no space before them, in the
    last layer. The column `reading` says how. `diagnose` reads them otherwise, and can give quite
    another answer; `compare_hits` compares its verdicts.

    Both models meet the same folds, and are compared head by head. There is a row for each
    relation, then one for each group's mean, whose `relation` is empty.

    Args:
        relations: As in `sweep`.
        first: A model.
        second: Another.
        measure: heldout, cosine, offset, or one from `Measure.from_predictor`.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> row = relin.compare(capitals, "random:8", "random:16").iloc[0]
        >>> print(row["low"] < 0 < row["high"])
        True
    """
    chosen, *others = measures_of(measure)
    if others or not chosen.holds_out:
        raise RelinError(f"Expected a held-out measure, such as heldout, got {measure!r:.80}.")
    rows = sweep(
        relations, [first, second], chosen, controls=(), details=True, **_one_seed(options)
    )
    names = labels(rows)
    if names.nunique() != 2:
        raise RelinError(f"Expected two different models, got {', '.join(names.unique())}.")
    one, other = (rows[names == name] for name in names.unique())
    return difference(one, other).assign(
        measure=chosen.name,
        first=names.unique()[0],
        second=names.unique()[1],
        reading="; ".join(dict.fromkeys(_reading(rows.iloc[0]) for rows in (one, other))),
    )


def _reading(row: pd.Series) -> str:
    """How a model of a sweep read the words."""
    if pd.isna(row["layer"]):
        return "the vectors as they are given"
    layer = "the last layer" if row["layer"] == -1 else f"layer {row['layer']}"
    return f"{layer}, {row['options'] or 'each word alone and with no space before it'}"


def difference(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Subtract `other` from `one`, by relation and by group, with a paired 95% interval.

    Each is a table with its details, and with one held-out score or one verdict for a relation. Of
    a verdict it takes the AUC. A group's row is the mean, and has an empty `relation`.

    Example:
        >>> study = relin.kit.Study("extension", "random:8,random:16", "E01")
        >>> one, other = (rows for _, rows in study.diagnose(jobs=1).groupby("model"))
        >>> relin.kit.difference(one, other)["relation"].tolist()
        ['E01', '']
    """
    one, other = as_scores(one), as_scores(other)
    for table in (one, other):
        if "resamples" not in table or table.dropna(subset="value")["resamples"].isna().any():
            raise RelinError("Expected held-out scores or verdicts, made with details=True.")
        if table["relation"].duplicated().any():
            raise RelinError("Expected one row for each relation: choose one model and measure.")
    both = one.merge(other, on=["relation", "group"], suffixes=("", "_other"))
    parts = [(row["relation"], row["group"], both.loc[[n]]) for n, row in both.iterrows()]
    parts += [("", group, rows) for group, rows in both.groupby("group", sort=False)]
    result = []
    for relation, group, rows in parts:
        scored = rows.dropna(subset=["value", "value_other"])
        if scored.empty:
            note = rows["note"].iloc[0] or rows["note_other"].iloc[0]
            result.append((relation, group, np.nan, np.nan, np.nan, note))
            continue
        draws = np.stack(scored["resamples"]) - np.stack(scored["resamples_other"])
        mean = (scored["value"] - scored["value_other"]).mean()
        result.append((relation, group, mean, *interval(draws.mean(axis=0)), ""))
    return pd.DataFrame(result, columns=["relation", "group", "difference", "low", "high", "note"])


@takes(Seeds, SCORING)
def scored_rows(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures,
    *,
    held_out_controls: Controls = (),
    **options: Any,
) -> tuple[pd.DataFrame, list[str]]:
    """The rows of a sweep with all their columns, and a message for each score that failed."""
    grid, settings, seeds = Grid.of(options), Settings.of(options), Seeds.of(options).seeds
    relations, chosen = load_relations(relations), measures_of(measures)
    controls, held_out = controls_of(grid.controls), [m for m in chosen if m.holds_out]
    extra = [c for c in controls_of(held_out_controls) if held_out and c not in controls]
    candidates = sorted(set(checked_texts(grid.candidates)))
    if not any(measure.ranks_candidates for measure in chosen):
        candidates = []

    plan = Plan(relations, Workers.of(options))
    tasks, extra_tasks = list[ScoreTask](), list[ScoreTask]()
    embedders = load_models(models, grid.layers, **among(options, READING))
    _announce(relations, embedders, candidates, dry_run=False)
    for lookup, own_seeds in lookups(embedders, list(seeds)):
        subjects = plan.subjects(
            lookup, controls + extra, candidates, dominance=not settings.standardise
        )
        # A control that is not paired is drawn once for a model, however many seeds that has.
        unpaired_seeds = range(grid.control_seeds if seeds[0] in own_seeds else 0)
        first = subjects[0][0] if subjects else None
        draws = _draws([None, *plan.possible(controls, first)], own_seeds, unpaired_seeds)
        tasks += _tasks(subjects, draws, chosen, settings)
        draws = _draws(plan.possible(extra, first), own_seeds, unpaired_seeds)
        extra_tasks += _tasks(subjects, draws, held_out, settings)
    rows = [tables.row_of(*done) for done in plan.run(tasks + extra_tasks).items()]
    return tables.table_of(rows, relations, DETAILS + LINKS), plan.failures


def _dry_run(relations: Source, models: Any, options: Mapping[str, Any]) -> pd.DataFrame:
    grid = Grid.of(options)
    embedders = load_models(models, grid.layers, **among(options, READING))
    return _announce(load_relations(relations), embedders, checked_texts(grid.candidates), True)


def _announce(
    relations: RelationSet, embedders: Sequence[Embedder], candidates: list[str], dry_run: bool
) -> pd.DataFrame:
    """The cost of the vectors. That of a linear program cannot be told before it is solved."""
    texts = [word for relation in relations.values() for word in relation.words] + candidates
    expected: dict[str, Cost] = {}
    for embedder in embedders:
        if (name := str(replace(label_of(embedder), layer=None))) not in expected:
            seconds = disk = 0.0
            with suppress(TextRefused):  # the run reports it, for its own relation alone
                if isinstance(embedder, Transformer):  # whose first layer brings the others
                    seconds, disk = embedder.cost(texts)
            memory = costs.used_memory() + min(disk, costs.BATCH_BYTES)
            expected[name] = Cost(name, seconds, memory, disk, "The measures take more time.")
    remedy = "Ask for fewer layers (--layer), relations (--relation) or heads (--sample)."
    return costs.announce(list(expected.values()), remedy, dry_run)


def _draws(
    controls: Sequence[Control | None], own_seeds: Sequence[int], unpaired_seeds: Sequence[int]
) -> list[tuple[Control | None, int]]:
    """Each control with each of its seeds. None is the model itself."""
    return [
        (control, seed)
        for control in controls
        for seed in (own_seeds if control is None or control.paired else unpaired_seeds)
    ]


def _tasks(
    subjects: Sequence[tuple[Subject, Subject]],
    draws: Sequence[tuple[Control | None, int]],
    measures: Sequence[Measure],
    settings: Settings,
) -> Iterator[ScoreTask]:
    for (plain, widened), (control, seed), measure in product(subjects, draws, measures):
        subject = widened if measure.ranks_candidates else plain
        yield ScoreTask(subject, measure, seed, settings, control, draw=seed)


def _one_seed(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `score` as those of a sweep."""
    return among(options, SCORING) | {"seeds": [OneSeed.of(options).seed]}
