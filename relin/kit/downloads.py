"""What a table's two downloads hold: the table as numbers, and the scores behind it."""

import re

import pandas as pd

from relin.kit.saved import restored
from relin.scoring.tables import beside_controls

NUMBER = r"[-+]?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?(?:e[-+]\d\d+|%)?"
#: Such as 9,900 or 12% or 0.402 ±0.003 or 0.892 [0.88, 0.91].
ENTRY = re.compile(
    rf"(?P<value>{NUMBER})(?: ±(?P<sd>{NUMBER})| \[(?P<low>{NUMBER}), (?P<high>{NUMBER})\])?"
)
BLANKS = ("", "–", "not run")


def as_numbers(texts: pd.DataFrame) -> pd.DataFrame:
    """A table as it is shown, with a column of its own for each spread and end of an interval."""
    names = [name or "row" for name in texts.index.names]
    columns = [pd.Series(texts.index.get_level_values(n), name=x) for n, x in enumerate(names)]
    unsaid = {}  # where an empty number would pass for a missing one
    for name, column in texts.reset_index(drop=True).items():
        title = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        entries = {row: ENTRY.fullmatch(text) for row, text in column.items() if text not in BLANKS}
        if not all(entries.values()):
            columns.append(column.rename(title))
            continue
        unsaid[title] = column == "not run"
        for part in ("value", "sd", "low", "high"):
            numbers = {row: _number(e[part]) for row, e in entries.items() if e and e[part]}
            if numbers or part == "value":
                own_title = title if part == "value" else f"{title} {part}"
                columns.append(pd.Series(numbers, column.index, float, own_title))
    if notes := _not_run(texts, unsaid):
        columns.append(pd.Series(notes, name="note"))
    table = pd.concat(columns, axis=1)
    repeats = table.columns.to_series().groupby(level=0).cumcount()
    return table.set_axis([f"{c} {n + 1}" if n else c for c, n in repeats.items()], axis=1)


def _not_run(texts: pd.DataFrame, unsaid: dict[str, pd.Series]) -> list[str]:
    """For each row, which of its numbers were not run. It is empty if all were."""
    rows = [[title for title, own in unsaid.items() if own[row]] for row in range(len(texts))]
    notes = [f"not run: {', '.join(titles)}" if titles else "" for titles in rows]
    return notes if any(notes) else []


def controls_in_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """The models' rows of `Study.sweep`, each with the mean and spread of its controls' draws."""
    if not {"control", "relation", "measure", "value", "source"} <= set(rows):
        return rows
    return beside_controls(restored(rows), lead=False).drop(columns="is_control", errors="ignore")


def _number(text: str) -> float:
    number = float(text.replace(",", "").removesuffix("%"))
    return number / 100 if text.endswith("%") else number
