"""The command `relin lre`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from relin import export, outputs
from relin.decoding.sweeps import lre
from relin.decoding.trials import CONTROLS
from relin.options import READER
from relin.parsing import as_list
from relin.progress import say
from relin.relations import load_relations
from relin.scoring import SweepError


def run(options: dict[str, Any]) -> int:
    source, csv = options.pop("source"), options.pop("csv", None)
    models = [model for text in options.pop("model") for model in as_list(text)]
    if csv not in (None, "-"):
        outputs.check(Path(csv), source, models)
    reading = {name: options.pop(name) for name in READER if name in options}
    relations = load_relations(source, **reading).select(options.pop("relation", []))
    if "sample" in options:
        relations = relations.sample(options.pop("sample"))
    if "layer" in options:
        options["layers"] = [layer for text in options.pop("layer") for layer in as_list(text)]
    if "seed" in options:
        options["seeds"] = options.pop("seed")
    try:
        table, failures = lre(relations, models, **options), []
    except SweepError as error:
        table, failures = error.table, error.failures
    if csv == "-":
        sys.stdout.write(export.to_csv(table))
    elif len(table):
        print(to_text(table))
        if csv is not None:
            export.to_csv(table, csv)
    for failure in failures:
        say(f"error: {failure}")
    return 1 if failures else 0


def to_text(table: pd.DataFrame) -> str:
    """For each relation, its accuracy and then a line for each layer."""
    parts = table.groupby(["model", "relation", "seed"], sort=False)
    return "\n\n".join("\n".join(_section(rows)) for _, rows in parts)


def _section(rows: pd.DataFrame) -> Iterator[str]:
    first = rows.iloc[0]
    name = " ".join(dict.fromkeys([first["relation"], first["title"]]))
    seed = f"seed={first['seed']}" if first["seed"] else ""
    details = filter(None, [first["model"], first["options"], first["settings"], seed])
    yield f"{name} in {', '.join(details)}: {first['prompt']!r}"
    rows = rows.assign(
        column=rows["control"].replace("", None).fillna(rows["measure"]),
        text=[_text(row) for _, row in rows.iterrows()],
    )
    grid = rows.pivot(index="layer", columns="column", values="text").loc[rows["layer"].unique()]
    if first["heads"]:
        accuracy, majority = grid[["accuracy", "majority"]].iloc[0]
        yield f"accuracy {accuracy} on {first['heads']} heads, majority {majority}"
    mapped = [c or measure for measure in ("faithfulness", "causality") for c in CONTROLS[measure]]
    if rows.loc[rows["measure"] != "accuracy", "value"].notna().any():
        yield grid[mapped].rename_axis(columns=None).reset_index().to_string(index=False)
    said = set()
    for measure, notes in zip(rows["measure"], rows["note"], strict=True):
        for note in notes.split("; "):
            line = f"best {measure}: {note}" if note.startswith("at layer") else note
            if line and line not in said:
                said.add(line)
                yield line


def _text(row: pd.Series) -> str:
    if pd.isna(row["value"]):
        return "–"
    interval = "" if row["control"] else f" [{row['low']:.2f}, {row['high']:.2f}]"
    return f"{row['value']:.2f}{interval}"
