"""The table of scores with its controls, and paired comparisons of two models."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import Model
from relin.errors import RelinError
from relin.measures.result import interval
from relin.relations import Source, load_relations
from relin.scoring.choices import Controls, Measures, OneMeasure, controls_of, measures_of
from relin.scoring.sweeps import SweepError, sweep
from relin.scoring.tables import DETAILS, beside_controls, labels


def score(
    relations: Source,
    models: Model | Sequence[Model],
    measures: Measures = ("error",),
    *,
    seed: int = 0,
    held_out_controls: Controls = (),
    **options: Any,
) -> pd.DataFrame:
    """One row for each relation, model and measure, with its controls beside it.

    Each control has two columns, such as `noise` and `noise_sd`: its mean and its standard
    deviation over the draws. Beside a held-out score, `spelling` and `tokens` also have the paired
    95% interval of the model's lead, as `over_spelling_low` and `over_spelling_high`.

    The arguments are those of `sweep`, with one `seed`. `held_out_controls` are more controls, for
    the held-out measures alone.
    """
    if "seeds" in options:
        raise RelinError("`score` takes one `seed`. For several, use `sweep`.")
    controls = controls_of(options.pop("controls", "noise"))
    extra = [control for control in controls_of(held_out_controls) if control not in controls]
    held_out = [measure for measure in measures_of(measures) if measure.holds_out]
    hidden = [] if options.pop("details", False) else DETAILS

    def folded(rows: pd.DataFrame) -> pd.DataFrame:
        paired = [control.name for control in controls + extra if control.paired]
        return beside_controls(rows, paired).drop(columns=hidden)

    run = partial(sweep, load_relations(relations), models, seeds=[seed], details=True, **options)
    parts = []
    try:
        parts.append(run(measures=measures, controls=controls))
        if extra and held_out:
            parts.append(run(measures=held_out, controls=extra))
    except SweepError as error:
        raise SweepError(error.failures, folded(joined([*parts, error.table]))) from None
    return folded(joined(parts))


def joined(sweeps: list[pd.DataFrame]) -> pd.DataFrame:
    """The first sweep, with the controls' rows of the others."""
    more = [rows[rows["control"] != ""] for rows in sweeps[1:]]
    return pd.concat([sweeps[0], *more], ignore_index=True)


def compare(
    relations: Source,
    first: Model,
    second: Model,
    measure: OneMeasure = "heldout",
    *,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """`first` less `second` on a held-out measure, with a paired 95% interval.

    The measure is heldout, cosine, offset, or one from `Measure.from_predictor`. Both models meet
    the same folds, and are compared head by head. There is a row for each relation, then one
    for each group's mean, whose `relation` is empty. `options` go to `sweep`.
    """
    chosen, *others = measures_of(measure)
    if others or not chosen.holds_out:
        raise RelinError(f"Expected a held-out measure, such as heldout, got {measure!r:.80}.")
    rows = sweep(
        relations, [first, second], chosen, seeds=[seed], controls=(), details=True, **options
    )
    names = labels(rows)
    if names.nunique() != 2:
        raise RelinError(f"Expected two different models, got {', '.join(names.unique())}.")
    one, other = (rows[names == name] for name in names.unique())
    return difference(one, other).assign(
        measure=chosen.name, first=names.unique()[0], second=names.unique()[1]
    )


def difference(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """`one` less `other`, with a paired 95% interval, for each relation and each group's mean.

    Each is a table with one held-out score for a relation, and its resamples. A group's row has
    an empty `relation`.
    """
    for table in (one, other):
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
