"""The table of scores with its controls, and paired comparisons of two models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import Label, Model
from relin.errors import RelinError, one_of
from relin.measures import heldout
from relin.measures.catalogue import UPPER_BOUND
from relin.relations import Source
from relin.scoring.sweeps import SweepError, sweep


def score(
    relations: Source,
    models: Model | Sequence[Model],
    measures: str | Sequence[str] = ("error",),
    *,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """One row for each relation, model and measure, with its controls beside it.

    Each control has two columns, such as `noise` and `noise_sd`: its mean and its standard
    deviation over the draws. The arguments are those of `sweep`, with one `seed`.
    """
    if "seeds" in options:
        raise RelinError("`score` takes one `seed`. For several, use `sweep`.")
    try:
        return beside_controls(sweep(relations, models, measures, seeds=[seed], **options))
    except SweepError as error:
        raise SweepError(error.failures, beside_controls(error.table)) from None


def labels(table: pd.DataFrame) -> pd.Series:
    """Each row's model, with its layer and options where they are not the defaults."""
    columns = zip(table["model"], table["layer"], table["options"], strict=True)
    names = [str(Label(model, "", layer, options)) for model, layer, options in columns]
    return pd.Series(names, index=table.index, dtype=str)


def beside_controls(cells: pd.DataFrame) -> pd.DataFrame:
    """Fold the control rows of a sweep into columns."""
    keys = pd.MultiIndex.from_arrays([cells["relation"], labels(cells), cells["measure"]])
    own = (cells["control"] == "").to_numpy()
    table = cells[own].drop(columns="control").reset_index(drop=True)
    for control in reversed(cells["control"][~own].unique()):
        chosen = (cells["control"] == control).to_numpy()
        draws = pd.Series(cells["value"][chosen].to_numpy(), keys[chosen]).groupby(level=[0, 1, 2])
        for column, values in [(f"{control}_sd", draws.std()), (control, draws.mean())]:
            after = list(table.columns).index("high") + 1
            table.insert(after, column, values.reindex(keys[own]).to_numpy())
    loose = keys[~own & cells["note"].astype(str).str.startswith(UPPER_BOUND).to_numpy()]
    for row in np.flatnonzero(keys[own].isin(list(loose))):
        notes = [table.loc[row, "note"], f"a control is {UPPER_BOUND}"]
        table.loc[row, "note"] = "; ".join(filter(None, notes))
    return table


def compare(
    relations: Source,
    first: Model,
    second: Model,
    measure: str = "heldout",
    *,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """`first` less `second` on heldout, cosine or offset, with a paired 95% interval.

    Both models meet the same folds and the same bootstrap draws of heads. There is a row for each
    relation, then one for each group's mean, whose `relation` is empty. `options` go to `sweep`.
    """
    measure = one_of("held-out measure", measure, heldout.MEASURES)
    cells = sweep(
        relations, [first, second], measure, seeds=[seed], controls=(), details=True, **options
    )
    names = labels(cells)
    if names.nunique() != 2:
        raise RelinError(f"Expected two different models, got {', '.join(names.unique())}.")
    one, other = (cells[names == name] for name in names.unique())
    return difference(one, other).assign(
        measure=measure, first=names.unique()[0], second=names.unique()[1]
    )


def difference(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Paired differences between two sets of held-out rows that hold their resamples."""
    both = one.merge(other, on=["relation", "group"], suffixes=("", "_other"))
    parts = [(row["relation"], row["group"], both.loc[[n]]) for n, row in both.iterrows()]
    parts += [("", group, rows) for group, rows in both.groupby("group", sort=False)]
    result = []
    for relation, group, rows in parts:
        scored = rows.dropna(subset=["value", "value_other"])
        if scored.empty:
            result.append((relation, group, np.nan, np.nan, np.nan, rows["note"].iloc[0]))
            continue
        draws = np.stack(scored["resamples"]) - np.stack(scored["resamples_other"])
        mean = (scored["value"] - scored["value_other"]).mean()
        result.append((relation, group, mean, *heldout.interval(draws.mean(axis=0)), ""))
    return pd.DataFrame(result, columns=["relation", "group", "difference", "low", "high", "note"])
