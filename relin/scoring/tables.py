"""The tidy table: its columns, its controls as rows or as columns, and its text for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import Label
from relin.measures.embedded import interval
from relin.measures.heldout import LEFT_OUT
from relin.measures.measure import MEASURES, Measure, Settings
from relin.measures.optimum import GUARANTEED, UPPER_BOUND
from relin.options import as_text
from relin.relations import RelationSet
from relin.scoring.columns import COLUMNS, LINKS
from relin.scoring.controls import CONTROLS
from relin.scoring.scores import Record, Score
from relin.storage import digest

TYPES = {
    **dict.fromkeys(["components", "entangled", "rank", "candidates"], "Int64"),
    **dict.fromkeys(["value", "low", "high"], "float"),
    "independent": "boolean",
}


def row_of(score: Score, record: Record, settings: Settings) -> dict[str, Any]:
    """Return a score's result, with all that says where it came from."""
    subject, relation = score.subject, score.subject.relation
    ranked = score.measure.ranks_candidates and not np.isnan(record["value"])
    about = {
        "relation": relation.name,
        "title": relation.title,
        "group": relation.group,
        "control": score.control.name if score.control else "",
        "seed": score.seed,
        "measure": score.measure.name,
        "related": len(relation.pairs),
        "unrelated": relation.n_unrelated,
        "candidates": int(subject.known.sum()) if ranked else None,
        "unknown": subject.unknown,
        "dim": subject.lookup.dim,
        "settings": as_text(score.measure.changed(settings)),
        "ties": _ties(score),
        "paired": score.control is not None and score.control.paired,
    }
    return record | asdict(subject.lookup.label) | about


def _ties(score: Score) -> str:
    """Return digests of what a control reads. A model's row has those of every kind of control."""
    words, lookup = score.subject.word_digest, score.subject.lookup
    dim, label = lookup.dim, str(lookup.label)
    read = {"words": [words], "width": [words, dim], "model": [words, dim, label]}
    chosen = [read.get(score.reads, read["model"])] if score.control else read.values()
    return " ".join(digest(each)[:12] for each in chosen)


def table_of(
    rows: list[dict[str, Any]], relations: RelationSet, more: Sequence[str]
) -> pd.DataFrame:
    """Return the rows as a table with the usual columns, and then those in `more`."""
    source = {"source": relations.name, "checksum": relations.checksum[:12]}
    table = pd.DataFrame([row | source for row in rows], columns=[*COLUMNS, *more], dtype=object)
    # A layer is a number, "input" or None, which no narrower type holds.
    return table.astype(TYPES).infer_objects().assign(layer=table["layer"])


def labels(table: pd.DataFrame) -> pd.Series:
    """Name each row's model, with its layer and options where they are not the defaults."""
    columns = zip(table["model"], table["layer"], table["options"], strict=True)
    names = [str(Label(model, "", layer, options)) for model, layer, options in columns]
    return pd.Series(names, index=table.index, dtype=str)


def leaves_out(rows: pd.DataFrame) -> pd.Series:
    """Return whether each row's model may have had words or pairs left out, as its controls do."""
    return (rows["unknown"] > 0) | rows["note"].str.contains(LEFT_OUT)


def paired_lead(own: Record, draws: list[Record]) -> tuple[float, float]:
    """Return the 95% interval of a held-out score's lead over a control on the same folds."""
    theirs: list[Any] = [draw.get("resamples") for draw in draws if draw["seed"] == own["seed"]]
    if not theirs or not all(isinstance(each, list) for each in [own.get("resamples"), *theirs]):
        return np.nan, np.nan
    return interval(np.subtract(own["resamples"], np.mean(theirs, axis=0)))


def beside_controls(rows: pd.DataFrame, lead: bool = True) -> pd.DataFrame:
    """Return the models' rows, each with its controls' draws folded into columns.

    A control gets its mean and its standard deviation. With `lead`, a paired one also gets the
    interval of the model's lead over it.
    """
    if "ties" not in rows:  # then each control's row belongs to the model that it names
        rows = rows.assign(ties=labels(rows).map(digest), paired=False)
    is_model = rows["control"] == ""
    table = rows[is_model].drop(columns=["control", *LINKS]).reset_index(drop=True).copy()
    models = rows[is_model].to_dict("records")
    position = list(table.columns).index("note") if "note" in table else table.shape[1]
    loose = np.zeros(len(table), dtype=bool)
    for name, control in rows[~is_model].groupby("control", sort=False):
        draws = _draws_of(models, control.to_dict("records"))
        values = [pd.Series([draw["value"] for draw in own], dtype=float) for own in draws]
        columns: dict[str, Any] = {
            name: np.array([own.mean() for own in values]),
            f"{name}_sd": np.array([own.std() for own in values]),
        }
        if lead and control["paired"].all():
            bounds = np.reshape(list(map(paired_lead, models, draws)), (-1, 2))
            columns[f"over_{name}_low"], columns[f"over_{name}_high"] = bounds.T
        for column, numbers in columns.items():
            table.insert(position, column, numbers)
            position += 1
        loose |= np.array([any(map(_is_loose, own)) for own in draws], dtype=bool)
    for row in np.flatnonzero(loose):
        notes = [table.loc[row, "note"], f"a control is {UPPER_BOUND}"]
        table.loc[row, "note"] = "; ".join(filter(None, notes))
    return table


def _draws_of(models: list[Record], control: list[Record]) -> list[list[Record]]:
    """Find for each model's row the rows of a control that belong beside it, one for a draw."""

    def places(row: Record) -> list[tuple[str, ...]]:
        score = [str(row.get(name)) for name in ("source", "relation", "measure", "settings")]
        return [(*score, tie) for tie in row["ties"].split()]

    by_place: dict[tuple[str, ...], dict[Any, Record]] = {}
    for row in control:
        for place in places(row):
            by_place.setdefault(place, {})[row.get("seed")] = row
    return [
        [d for place in places(row) for d in by_place.get(place, {}).values()] for row in models
    ]


def _is_loose(draw: Record) -> bool:
    return str(draw.get("note")).startswith(UPPER_BOUND)


def to_text(scores: pd.DataFrame) -> str:
    """Lay out each measure: the relations by model with their controls, then groups' means."""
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
            if not leaves_out(own).any():  # else the control is this model's alone
                title = titles.get(CONTROLS[control].reads, title)
            shown[title] = (control, own[control].map(_number) + spread)
            if measure.holds_out and f"over_{control}_low" in own:
                lead = own[[f"over_{control}_low", f"over_{control}_high"]].apply(_bounds, axis=1)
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


def _bounds(bounds: pd.Series) -> str:
    low, high = bounds
    return "–" if pd.isna(low) else f"[{low:+.3f}, {high:+.3f}]"


def _value(row: pd.Series) -> str:
    if row["measure"] == "error" and row["note"] in ("", GUARANTEED):
        return _number(row["value"]) + ("*" if row["note"] else " ")
    if row["note"] == GUARANTEED:
        return _number(row["value"]) + "*"
    interval = "" if pd.isna(row["low"]) else f" [{row['low']:.3f}, {row['high']:.3f}]"
    return _number(row["value"]) + interval
