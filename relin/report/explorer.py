"""A self-contained, interactive table of all scores. Its script is `explorer.js`."""

import json
from importlib.resources import files
from typing import Any

import pandas as pd

from relin.relations import Relation
from relin.report import measures as catalogue
from relin.report import pairs, series
from relin.report.study import Study

SHOWN_PAIRS = 5


def scores(study: Study, exact_limit: int) -> pd.DataFrame:
    """Every measure; "exact" only on relations with at most this many entangled pairs."""
    cells = study.run([measure for measure in catalogue.TITLES if measure != "exact"])
    sizes = cells.groupby("relation", sort=False)["entangled"].max()
    if not (small := list(sizes.index[sizes <= int(exact_limit)])):
        return cells
    exact = study.run("exact", relations=study.relations.select(small))
    return pd.concat([cells, exact], ignore_index=True)


def markup(cells: pd.DataFrame, study: Study) -> str:
    summary = series.by_relation(cells)
    controls = cells[cells["is_control"]]
    data = {
        "note": study.note,
        "measures": catalogue.TITLES,
        "models": list(series.own(cells)["series"].unique()),
        "controls": list(controls["series"].unique()),
        "noiseOf": dict(
            zip(cells["series"], "Noise, " + cells["dim"].astype(str) + "-d", strict=True)
        ),
        "relations": [
            _entry(study.relations[name], part, cells[cells["relation"] == name])
            for name, part in summary.groupby("relation", sort=False)
        ],
    }
    # No "<" is left in the JSON, so no text can close the script element that holds it.
    payload = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    script = files("relin.report").joinpath("explorer.js").read_text(encoding="utf-8")
    return (
        '<div id="explorer" class="tex2jax_ignore mathjax_ignore"></div>'
        f'<script type="application/json" id="explorer-data">{payload}</script>'
        f"<script>{script}</script>"
    )


def _entry(relation: Relation, summary: pd.DataFrame, cells: pd.DataFrame) -> dict[str, Any]:
    scores: dict[str, dict[str, list[float | None]]] = {}
    for row in summary.itertuples():
        numbers = [None if pd.isna(x) else round(x, 4) for x in (row.value, row.low, row.high)]
        scores.setdefault(row.series, {})[row.measure] = numbers
    return {
        "name": summary["name"].iloc[0],
        "group": relation.group,
        "shape": relation.shape,
        "entangled": int(cells["entangled"].max()),
        "unrelated": relation.n_unrelated,
        "pairs": relation.pairs,
        "scores": scores,
        "extremes": _extremes(relation, series.own(cells)),
    }


def _extremes(relation: Relation, cells: pd.DataFrame) -> list[dict[str, Any]]:
    found = []
    for measure in ["heldout", "error"]:
        for model, values in pairs.values(cells, relation, measure).round(3).items():
            ranked = values.dropna().sort_values(ascending=measure == "error", kind="stable")
            if ranked.nunique() > 1:
                easiest, hardest = (list(r[:SHOWN_PAIRS].items()) for r in (ranked, ranked[::-1]))
                found.append(
                    {"model": model, "measure": measure, "easiest": easiest, "hardest": hardest}
                )
    return found
