"""Score models × layers × relations × seeds, as one tidy table: `sweep`, `score` and `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from relin import costs
from relin.costs import Cost, DryRun
from relin.embeddings import Embedder, Model, label_of
from relin.embeddings.checkpoint import DeviceMap
from relin.embeddings.embedder import checked_texts
from relin.embeddings.models import READING, load_models
from relin.embeddings.reading import Layer
from relin.embeddings.transformer import Transformer
from relin.errors import RelinError, complete
from relin.measures.embedded import interval
from relin.measures.measure import Measures, OneMeasure, Settings, measures_of
from relin.measures.optimum import GAP, TIME_LIMIT
from relin.options import OneSeed, Options, Seeds, among, option, takes
from relin.parallel import Workers
from relin.relations import RelationSet, Source, load_relations
from relin.scoring.checks import warn_of_vectors
from relin.scoring.columns import DETAILS, LINKS
from relin.scoring.controls import Control, Controls, controls_of
from relin.scoring.scores import Score, compute
from relin.scoring.tables import beside_controls, labels, row_of, table_of
from relin.scoring.vectors import (
    Lookup,
    RelationInModel,
    failure,
    look_up,
    lookups,
    on_common_pairs,
)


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
        'network "untrained", with random weights. In Python, your own function or Control may '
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
    seeds: Sequence[int] = (0,),
    layers: Sequence[Layer] | Layer = (),
    controls: Controls = ("noise",),
    control_seeds: int = 3,
    candidates: Sequence[str] = (),
    directions: str = "all",
    gap: float = GAP,
    time_limit: float = TIME_LIMIT,
    folds: int = 5,
    standardise: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    layer: Layer | None = None,
    pooling: str | None = None,
    leading_space: bool | None = None,
    special_tokens: str | None = None,
    template: str | None = None,
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
    dry_run: bool = False,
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
    options = among(locals(), SCORING)
    if dry_run:
        return _dry_run(relations, models, options)
    rows, failures = scored_rows(relations, models, measures, seeds=seeds, **options)
    return complete(rows.drop(columns=LINKS if details else LINKS + DETAILS), failures)


@takes(OneSeed, SCORING, DryRun)
def score(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures = ("error",),
    *,
    held_out_controls: Controls = (),
    details: bool = False,
    seed: int = 0,
    layers: Sequence[Layer] | Layer = (),
    controls: Controls = ("noise",),
    control_seeds: int = 3,
    candidates: Sequence[str] = (),
    directions: str = "all",
    gap: float = GAP,
    time_limit: float = TIME_LIMIT,
    folds: int = 5,
    standardise: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    layer: Layer | None = None,
    pooling: str | None = None,
    leading_space: bool | None = None,
    special_tokens: str | None = None,
    template: str | None = None,
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
    dry_run: bool = False,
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
    options = among(locals(), SCORING)
    options.update(seeds=[OneSeed(seed=seed).seed])
    if dry_run:
        return _dry_run(relations, models, options)
    rows, failures = scored_rows(
        relations, models, measures, held_out_controls=held_out_controls, **options
    )
    return complete(beside_controls(rows).drop(columns=[] if details else DETAILS), failures)


@takes(OneSeed, [each for each in SCORING if each.name != "controls"])
def compare(
    relations: Source,
    first: Model,
    second: Model,
    measure: OneMeasure = "heldout",
    *,
    seed: int = 0,
    layers: Sequence[Layer] | Layer = (),
    control_seeds: int = 3,
    candidates: Sequence[str] = (),
    directions: str = "all",
    gap: float = GAP,
    time_limit: float = TIME_LIMIT,
    folds: int = 5,
    standardise: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    layer: Layer | None = None,
    pooling: str | None = None,
    leading_space: bool | None = None,
    special_tokens: str | None = None,
    template: str | None = None,
    revision: str | None = None,
    dtype: str = "float32",
    device: str | None = None,
    device_map: DeviceMap | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Compare two models on a held-out measure: `first` less `second`, with a paired 95% interval.

    It reads words as the paper and `score` do: by default alone, with no space before them, in the
    last layer. The column `reading` says how. `diagnose` reads them otherwise, and can give quite
    another answer; `compare_hits` compares its verdicts.

    Both models meet the same folds of the pairs that both know, and are compared head by head.
    There is a row for each relation, then one for each group's mean, whose `relation` is empty.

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
    options = among(locals(), SCORING)
    options.update(seeds=[OneSeed(seed=seed).seed], controls=())
    chosen, *others = measures_of(measure)
    if others or not chosen.holds_out:
        raise RelinError(f"Expected a held-out measure, such as heldout, got {measure!r:.80}.")
    rows, failures = scored_rows(relations, [first, second], chosen, common_pairs=True, **options)
    rows = complete(rows.drop(columns=LINKS), failures)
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
    """Say how a model of a sweep read the words."""
    if pd.isna(row["layer"]):
        return "the vectors as they are given"
    layer = "the last layer" if row["layer"] == -1 else f"layer {row['layer']}"
    return f"{layer}, {row['options'] or 'each word alone and with no space before it'}"


def difference(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Subtract `other` from `one`, by relation and by group, with a paired 95% interval.

    Each is a table with its details, and with one held-out score for a relation. A group's row is
    the mean, and has an empty `relation`.

    Example:
        >>> study = relin.kit.Study("extension", "random:8,random:16", "E01")
        >>> one, other = (rows for _, rows in study.score("cosine", jobs=1).groupby("model"))
        >>> relin.kit.difference(one, other)["relation"].tolist()
        ['E01', '']
    """
    for table in (one, other):
        if "resamples" not in table or table.dropna(subset="value")["resamples"].isna().any():
            raise RelinError("Expected held-out scores, made with details=True.")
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
        notes = dict.fromkeys(scored[["note", "note_other"]].iloc[0] if relation else [])
        note = "; ".join(filter(None, notes))
        result.append((relation, group, mean, *interval(draws.mean(axis=0)), note))
    return pd.DataFrame(result, columns=["relation", "group", "difference", "low", "high", "note"])


@takes(Seeds, SCORING)
def scored_rows(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures,
    *,
    held_out_controls: Controls = (),
    common_pairs: bool = False,
    **options: Any,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of a sweep with all their columns, and a message for each that failed.

    With `common_pairs`, the held-out measures count only the pairs that they count in every model.
    """
    grid, settings, seeds = Grid.of(options), Settings.of(options), Seeds.of(options).seeds
    workers, relations, chosen = (
        Workers.of(options),
        load_relations(relations),
        measures_of(measures),
    )
    for relation in relations.values():
        relation.check_size()
    controls, held_out = controls_of(grid.controls), [m for m in chosen if m.holds_out]
    extra = [c for c in controls_of(held_out_controls) if held_out and c not in controls]
    candidates = sorted(set(checked_texts(grid.candidates)))
    if not any(measure.ranks_candidates for measure in chosen):
        candidates = []

    embedders = _embedders(models, options)
    _announce(relations, embedders, candidates, dry_run=False)
    runs, failures = list(lookups(embedders, seeds)), list[str]()
    found = [
        _found(relations, lookup, candidates, controls + extra, failures) for lookup, _ in runs
    ]
    warn_of_vectors([[plain for plain, _ in own.values()] for own in found], settings.standardise)
    if common_pairs:
        for name in set(relations).intersection(*found):
            common = on_common_pairs([own[name][0] for own in found])
            for own, subject in zip(found, common, strict=True):
                own[name] = subject, subject

    scores: list[Score] = []
    parts: list[tuple[Sequence, list]] = [([None, *controls], chosen), (extra, held_out)]
    for wanted, own_measures in parts:
        for (lookup, own_seeds), own in zip(runs, found, strict=True):
            # A control that is not paired is drawn once for a model, however many seeds that has.
            unpaired_seeds = range(grid.control_seeds if seeds[0] in own_seeds else 0)
            draws = [
                (control, seed)
                for control in wanted
                if control is None or (own and _is_possible(control, lookup))
                for seed in (own_seeds if control is None or control.paired else unpaired_seeds)
            ]
            scores += [
                Score(widened if measure.ranks_candidates else plain, control, seed, measure)
                for plain, widened in own.values()
                for control, seed in draws
                for measure in own_measures
            ]

    rows = []
    for each, result in zip(scores, compute(scores, settings, workers), strict=True):
        if isinstance(result, RelinError):
            failures.append(str(failure(each.subject.relation, each.subject.lookup.label, result)))
        else:
            rows.append(row_of(each, result, settings))
    return table_of(rows, relations, DETAILS + LINKS), failures


def _embedders(models: Any, options: Mapping[str, Any]) -> list[Embedder]:
    return load_models(models, Grid.of(options).layers, **among(options, READING))


def _found(
    relations: RelationSet,
    lookup: Lookup,
    candidates: Sequence[str],
    controls: Sequence[Control],
    failures: list[str],
) -> dict[str, tuple[RelationInModel, RelationInModel]]:
    """Look up each relation, without and with the candidates. Add to `failures` if that fails."""
    lookup.prefetch([word for relation in relations.values() for word in relation.words])
    found = {}
    for name, relation in relations.items():
        try:
            plain = look_up(relation, lookup)
            found[name] = plain, look_up(relation, lookup, candidates) if candidates else plain
        except RelinError as error:
            failures.append(str(error))
    if any(control.reads == "tokens" for control in controls):  # one batch is faster
        lookup.tokens([word for _, widened in found.values() for word in widened.words])
    return found


def _is_possible(control: Control, lookup: Lookup) -> bool:
    """Return whether a model can have a control, and warn if not. Only a network is untrained."""
    if control.reads == "untrained" and not lookup.untrained:
        control.warn_not_run(lookup.label)
        return False
    return True


def _dry_run(relations: Source, models: Any, options: Mapping[str, Any]) -> pd.DataFrame:
    embedders, candidates = _embedders(models, options), checked_texts(options["candidates"])
    return _announce(load_relations(relations), embedders, candidates, dry_run=True)


def _announce(
    relations: RelationSet, embedders: Sequence[Embedder], candidates: list[str], dry_run: bool
) -> pd.DataFrame:
    """Say what the vectors will take. A linear program's memory is unknown until it is solved."""
    texts = [word for relation in relations.values() for word in relation.words] + candidates
    expected: dict[str, Cost] = {}
    for embedder in embedders:  # A transformer's first layer brings the others.
        if (name := str(replace(label_of(embedder), layer=None))) not in expected:
            disk = embedder.disk_for(texts) if isinstance(embedder, Transformer) else 0
            expected[name] = Cost(name, costs.used_memory() + min(disk, costs.BATCH_BYTES), disk)
    remedy = "Ask for fewer layers (--layer), relations (--relation) or heads (--sample)."
    return costs.announce(list(expected.values()), remedy, dry_run)
