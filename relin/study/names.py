"""What tables and figures call each model, control and relation."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from relin.embeddings.names import BOOK_NAMES
from relin.errors import RelinError, UnknownName
from relin.relations import bats
from relin.scoring.controls import Control
from relin.scoring.tables import labels

GROUPS = list(bats.GROUPS.values())


def short_names(given: Any, models: Mapping[str, str]) -> dict[str, str]:
    """The short name of each value of the column `model` that has one.

    `given` is the user's mapping, and `models` has that value for each model as it was asked for.
    """
    if not isinstance(given, Mapping):
        raise RelinError(f"Expected names such as '{{my/model: Mine}}', got {given!r}.")
    names = dict(BOOK_NAMES)
    for key, name in given.items():
        model = models.get(str(key), str(key))
        if model not in [*models.values(), *BOOK_NAMES]:
            raise UnknownName("model among the names", key, models)
        names[model] = str(name)
    for model, name in names.items():
        others = [names.get(other, other) for other in {*names, *models.values()} - {model}]
        if name in others and name != BOOK_NAMES.get(model):
            raise RelinError(f"The short name {name!r} of {model} is another model's.")
    return names


def named(
    rows: pd.DataFrame, names: Mapping[str, str], controls: Sequence[Control]
) -> pd.DataFrame:
    """Add `series`, `is_control` and `name`. Models come first, and groups in the paper's order."""
    series = labels(rows.assign(model=rows["model"].replace(names)))
    widths = rows["dim"].astype(str) + "-d"
    for control in controls:
        by_input = {"words": control.title, "width": f"{control.title}, " + widths}
        own = by_input.get(control.reads, series + f", {control.title}")
        series = series.mask(rows["control"] == control.name, own)
    rows = rows.assign(
        series=series,
        is_control=rows["control"] != "",
        name=list(map(relation_name, rows["relation"], rows["title"])),
        place=[GROUPS.index(g) if g in GROUPS else len(GROUPS) for g in rows["group"]],
    )
    return rows.sort_values(["is_control", "place"], kind="stable").drop(columns="place")


def relation_name(relation: str, title: str) -> str:
    return relation if relation == title else f"{title} ({relation})"
