"""A table of results as CSV, or as text for a terminal."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from relin import outputs
from relin.measures.catalogue import MEASURES
from relin.measures.measure import Measure
from relin.measures.optimum import GUARANTEED
from relin.scoring.controls import CONTROLS
from relin.scoring.tables import labels

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: pd.DataFrame, path: str | os.PathLike | None = None) -> str:
    """The table as CSV, also written to `path` if one is given.

    A text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    safe = table.rename(columns=_inert)
    for column in safe.select_dtypes(exclude=["number", "bool", "boolean"]):
        safe[column] = pd.Series([_inert(v) for v in safe[column]], safe.index, dtype=object)
    text = safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")
    if path is not None:
        outputs.write(Path(path), text.encode())
    return text


def _inert(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def to_text(scores: pd.DataFrame) -> str:
    """For each measure, the relations by model with their controls, then the groups' means."""
    return "\n\n".join(
        "\n".join(_section(MEASURES[str(measure)], rows.assign(label=labels(rows))))
        for measure, rows in scores.groupby("measure", sort=False)
    )


def _section(measure: Measure, rows: pd.DataFrame) -> Iterator[str]:
    settings = "".join(f", {text}" for text in rows["settings"].unique() if text)
    yield f"{measure.title} on {rows['source'].iloc[0]}{settings} ({measure.better} is better)"
    rows = rows.assign(name=(rows["relation"] + " " + rows["title"]))
    rows["name"] = rows["name"].where(rows["relation"] != rows["title"], rows["relation"])
    columns = {}
    for label, own in rows.set_index("name").groupby("label", sort=False):
        shown = {label: ("value", own.apply(_value, axis=1))}
        for control in [name for name in CONTROLS if name in own and own[name].notna().any()]:
            spread = own[f"{control}_sd"].map(lambda sd: "" if pd.isna(sd) else f" ±{sd:.3f}")
            titles = {"words": control, "width": f"{control} {own['dim'].iloc[0]}-d"}
            title = f"{label} {control}"
            if not own["unknown"].any():  # else the control leaves out this model's unknown words
                title = titles.get(CONTROLS[control].reads, title)
            shown[title] = (control, own[control].map(_number) + spread)
            if measure.holds_out and f"over_{control}_low" in own:
                lead = own[[f"over_{control}_low", f"over_{control}_high"]].apply(_lead, axis=1)
                shown[f"{label} over {control}"] = ("", lead)
        for title, (column, texts) in shown.items():
            groups = own.groupby("group", sort=False)
            means = (
                groups[column].mean().map(_number) if column else groups["note"].agg(lambda _: "")
            )
            means = means.rename("{} (mean)".format) if len(own) > 1 else means[:0]
            columns[title] = pd.concat([texts, means])
    yield pd.DataFrame(columns).fillna("failed").rename_axis(None).to_string()
    if (rows["note"] == GUARANTEED).any():
        yield f"* {GUARANTEED}"
    for note, noted in rows[~rows["note"].isin(["", GUARANTEED])].groupby("note"):
        yield f"{', '.join(noted['relation'].unique())}: {note}"
    if rows["candidates"].notna().any():
        counts = dict.fromkeys([rows["candidates"].min(), rows["candidates"].max()])
        yield f"Candidates: {' to '.join(map(str, counts))} words a relation, its own included"
    for label, share in rows.groupby("label", sort=False)["unknown"].mean().items():
        if share:
            yield f"{label} does not know {share:.1%} of a relation's words, on average"


def _number(value: float) -> str:
    return "–" if pd.isna(value) else f"{value:.4f}"


def _lead(bounds: pd.Series) -> str:
    low, high = bounds
    return "–" if pd.isna(low) else f"[{low:+.3f}, {high:+.3f}]"


def _value(row: pd.Series) -> str:
    if row["measure"] == "error" and row["note"] in ("", GUARANTEED):
        return _number(row["value"]) + ("*" if row["note"] else " ")
    if row["note"] == GUARANTEED:
        return _number(row["value"]) + "*"
    interval = "" if pd.isna(row["low"]) else f" [{row['low']:.3f}, {row['high']:.3f}]"
    return _number(row["value"]) + interval
