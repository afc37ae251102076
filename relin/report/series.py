"""Summaries of a sweep in which each model and each control is one named series."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from relin import study
from relin.embeddings.embedder import PAPER_NAMES
from relin.report import measures as catalogue
from relin.scoring.controls import CONTROLS

NAMES, GROUPS, name_of = PAPER_NAMES, study.GROUPS, study.relation_name


def named(cells: pd.DataFrame) -> pd.DataFrame:
    """Add `series` and `is_control`, and sort the groups as the paper does."""
    rows = study.named(cells, NAMES, list(CONTROLS.values())).drop(columns="name")
    return rows.drop_duplicates(["relation", "series", "measure", "seed"], ignore_index=True)


def means(cells: pd.DataFrame, by: str = "group") -> pd.DataFrame:
    """The macro mean of each series and measure within `by`, with `low` and `high`.

    These are a control's range over its draws, a held-out score's 95% bootstrap interval, and an
    error's certified bounds. Relations without a value are left out.
    """
    rows, keys = [], [by, "series", "is_control", "measure"]
    for key, part in cells.groupby(keys, sort=False):
        part = part.dropna(subset="value")
        draws = part.groupby("seed")["value"].mean()
        if part.empty or key[2]:
            bounds = draws.min(), draws.max()
        elif key[3] in catalogue.HELD_OUT:
            bounds = catalogue.interval(np.stack(part["resamples"]).mean(axis=0))
        else:
            bounds = part["low"].mean(), part["high"].mean()
        rows.append((*key, draws.mean(), *bounds, draws.std()))
    return pd.DataFrame(rows, columns=[*keys, "value", "low", "high", "sd"])


def by_relation(cells: pd.DataFrame) -> pd.DataFrame:
    """`means` for each relation, with its `group` and a `name` to show."""
    about = cells.drop_duplicates("relation").set_index("relation")
    table = means(cells, "relation").join(about[["group", "title"]], on="relation")
    return table.assign(name=list(map(name_of, table["relation"], table["title"])))


def own(cells: pd.DataFrame, measure: str | None = None) -> pd.DataFrame:
    """The models' rows, without the controls."""
    return cells[~cells["is_control"] & ((cells["measure"] == measure) | (measure is None))]


def wide(summary: pd.DataFrame, index: str = "group", columns: str = "series") -> pd.DataFrame:
    """The values as a grid, in order of appearance."""
    grid = summary.pivot(index=index, columns=columns, values="value")
    return grid.loc[summary[index].unique(), summary[columns].unique()]


def spelled(summary: pd.DataFrame, index: str = "group", columns: str = "series") -> pd.DataFrame:
    """The same grid as text: a control ± its standard deviation, an AUC with its interval."""

    def spell(row: pd.Series) -> str:
        if pd.isna(row["value"]):
            return "–"
        if row["is_control"] and not pd.isna(row["sd"]):
            return f"{row['value']:.3f} ±{row['sd']:.3f}"
        if row["measure"] in catalogue.HELD_OUT and not row["is_control"]:
            return f"{row['value']:.3f} [{row['low']:.2f}, {row['high']:.2f}]"
        return f"{row['value']:.3f}"

    return wide(summary.assign(value=summary.apply(spell, axis=1)), index, columns).fillna(
        "not run"
    )


def by_measure(summary: pd.DataFrame, index: str = "group") -> pd.DataFrame:
    """A row for each value of `index` and series, and a column for each measure."""
    summary = summary.sort_values(index, key=lambda c: pd.factorize(c)[0], kind="stable")
    rows = summary.assign(row=summary[index] + ", " + summary["series"])
    return spelled(rows, "row", "measure").rename(columns=catalogue.TITLES)


def notes(cells: pd.DataFrame) -> str:
    """Why a zero was guaranteed or a value is missing, with the relations that it applies to."""
    noted = own(cells)[lambda rows: rows["note"] != ""].groupby("note", sort=False)["title"]
    return " ".join(f"For {join(titles.unique())}: {note}." for note, titles in noted)


def join(items: Iterable[object]) -> str:
    """a, b and c."""
    *most, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(most)} and {last}" if most else last


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(values: Iterable[float], digits: int = 2) -> str:
    """The range of some numbers, in words."""
    found = pd.Series(list(values), dtype=float)
    return " to ".join(dict.fromkeys(f"{x:.{digits}f}" for x in (found.min(), found.max())))
