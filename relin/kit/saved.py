"""Take any table of results as a study gives it, though it came from a function or from a CSV."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import pandas as pd

from relin.errors import RelinError
from relin.scoring.columns import DETAILS
from relin.scoring.tables import labels
from relin.study import relation_name
from relin.verdicts.table import VERDICT_DETAILS

Results: TypeAlias = pd.DataFrame | str | os.PathLike
TEXTS = ["relation", "title", "group", "model", "options", "control", "note", "series", "name"]
#: The apostrophe that a CSV has before a text that a spreadsheet would take for a formula.
GUARD = r"^'(?= *[=+@-])"


def restored(results: Results) -> pd.DataFrame:
    """Read a table if it is a path, and restore the empty texts that a CSV gives as missing."""
    table = results
    if not isinstance(table, pd.DataFrame):
        texts = dict.fromkeys(TEXTS, str)  # a relation may be named 7, or null
        table = pd.read_csv(table, dtype=texts, keep_default_na=False, na_values=[""])
        table = table.replace(GUARD, "", regex=True)
    # A CSV holds lists only as their text.
    lists = table.filter([*DETAILS, *VERDICT_DETAILS])
    table = table.drop(columns=[name for name in lists if str in map(type, lists[name])])
    gappy = [name for name in TEXTS if name in table and table[name].hasnans]
    return table.assign(**{name: table[name].astype("string").fillna("") for name in gappy})


def as_study_table(results: Results, within: Sequence[str] = ()) -> pd.DataFrame:
    """Give a table of results the columns `series`, `is_control` and `name`, if it lacks them.

    Two readings of a relation in one model are two series, unless the columns `within` part them.
    """
    table = restored(results)
    is_verdicts = "verdict" in table and "value" not in table
    if "series" not in table:
        require(table, ["model", "layer", "options"])
        # A verdict's layer is a finding, and differs between the relations of one series.
        layers = pd.Series(map(_layer, table["layer"]), table.index, dtype=object)
        table["series"] = table["model"] if is_verdicts else labels(table.assign(layer=layers))
        if "control" in table:
            table["series"] += (", " + table["control"]).where(table["control"] != "", "")
    places = table.filter(["relation", "series", "seed", *within])
    if is_verdicts and "options" in table and places.duplicated().any():
        table["series"] += (" (" + table["options"] + ")").where(table["options"] != "", "")
    if "is_control" not in table:
        table["is_control"] = table["control"] != "" if "control" in table else False
    if "name" not in table and {"relation", "title"} <= set(table):
        table["name"] = list(map(relation_name, table["relation"], table["title"]))
    return table


def require(table: pd.DataFrame, columns: list[str]) -> None:
    """Refuse a table that lacks one of these columns."""
    if missing := [name for name in columns if name not in table]:
        raise RelinError(
            f"The table has no column {missing[0]!r}. Expected results of relin with "
            f"{', '.join(columns)}, and got the columns {', '.join(map(str, table.columns[:8]))}."
        )


def _layer(value: object) -> object:
    """A layer as a label holds it. A CSV gives 8 as 8.0 or "8", and None as a missing number."""
    with suppress(ValueError):
        return int(float(str(value)))
    return value if isinstance(value, str) and value else None
