"""The tidy table: its columns, and its two shapes, with the controls as rows or as columns."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import Label
from relin.measures.optimum import UPPER_BOUND
from relin.measures.result import interval
from relin.relations import RelationSet
from relin.scoring.tasks import Record, Task

COLUMNS = [
    *["relation", "title", "group", "model", "layer", "options", "control", "seed", "measure"],
    *["value", "low", "high", "note", "related", "unrelated", "components", "entangled", "rank"],
    *["independent", "candidates", "unknown", "dim", "settings", "revision", "source", "checksum"],
]
DETAILS = ["pair_values", "resamples"]
TYPES = {
    **dict.fromkeys(["components", "entangled", "rank", "candidates"], "Int64"),
    **dict.fromkeys(["value", "low", "high"], "float"),
    "independent": "boolean",
}


def row_of(task: Task, record: Record) -> dict[str, Any]:
    subject, relation = task.subject, task.subject.relation
    settings = task.measure.changed(task.settings)
    ranked = task.measure.ranks_candidates and not np.isnan(record["value"])
    about = {
        "relation": relation.name,
        "title": relation.title,
        "group": relation.group,
        "control": task.control.name if task.control else "",
        "seed": task.seed,
        "measure": task.measure.name,
        "related": len(relation.pairs),
        "unrelated": relation.n_unrelated,
        "candidates": int(subject.known.sum()) if ranked else None,
        "unknown": subject.unknown,
        "dim": subject.dim,
        "settings": ", ".join(f"{name}={value}" for name, value in settings.items()),
    }
    return record | asdict(subject.label) | about


def table_of(rows: list[dict[str, Any]], relations: RelationSet, details: bool) -> pd.DataFrame:
    source = {"source": relations.name, "checksum": relations.checksum[:12]}
    columns = COLUMNS + DETAILS if details else COLUMNS
    table = pd.DataFrame([row | source for row in rows], columns=columns, dtype=object)
    # A layer is a number, "input" or None, which no narrower type holds.
    return table.astype(TYPES).infer_objects().assign(layer=table["layer"])


def labels(table: pd.DataFrame) -> pd.Series:
    """Each row's model, with its layer and options where they are not the defaults."""
    columns = zip(table["model"], table["layer"], table["options"], strict=True)
    names = [str(Label(model, "", layer, options)) for model, layer, options in columns]
    return pd.Series(names, index=table.index, dtype=str)


def beside_controls(rows: pd.DataFrame, paired: Sequence[str] = ()) -> pd.DataFrame:
    """Fold the control rows of a sweep into columns.

    The controls that are named in `paired` also get the interval of the model's lead over them.
    """
    keys = ["relation", "label", "measure"]
    rows = rows.assign(label=labels(rows))
    table = rows[rows["control"] == ""].drop(columns="control").reset_index(drop=True)
    order = pd.MultiIndex.from_frame(table[keys])
    controls = rows[rows["control"] != ""]
    position = list(table.columns).index("note")
    for name, draws in controls.groupby("control", sort=False):
        values = draws.groupby(keys)["value"]
        table.insert(position, name, values.mean().reindex(order).to_numpy())
        table.insert(position + 1, f"{name}_sd", values.std().reindex(order).to_numpy())
        position += 2
        if name in paired and "resamples" in rows:
            theirs = draws.set_index(keys)["resamples"].reindex(order)
            leads = list(map(_lead, table["resamples"], theirs))
            table.insert(position, f"over_{name}_low", [low for low, _ in leads])
            table.insert(position + 1, f"over_{name}_high", [high for _, high in leads])
            position += 2
    loose = controls[controls["note"].astype(str).str.startswith(UPPER_BOUND)]
    for row in np.flatnonzero(order.isin(list(loose[keys].itertuples(index=False, name=None)))):
        notes = [table.loc[row, "note"], f"a control is {UPPER_BOUND}"]
        table.loc[row, "note"] = "; ".join(filter(None, notes))
    return table.drop(columns="label")


def _lead(own: Any, theirs: Any) -> tuple[float, float]:
    if not isinstance(own, list) or not isinstance(theirs, list):
        return np.nan, np.nan
    return interval(np.subtract(own, theirs))
