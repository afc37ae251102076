"""The scores of the explorer, as a self-contained table whose script is `explorer.js`."""

import json
from importlib.resources import files
from typing import Any

import pandas as pd

from relin.kit import summarise
from relin.relations import Relation
from relin.report import measures as catalogue
from relin.report.study import Study
from relin.study import relation_name

SHOWN_PAIRS = 5
RANKED_BY = ["heldout", "error"]


def scores(study: Study, exact_limit: int) -> pd.DataFrame:
    """Every measure; "exact" only on relations with at most this many entangled pairs."""
    cells = study.run([measure for measure in catalogue.TITLES if measure != "exact"])
    sizes = cells.groupby("relation", sort=False)["entangled"].max()
    if not (small := list(sizes.index[sizes <= int(exact_limit)])):
        return cells
    exact = study.run("exact", relations=study.relations.select(small))
    return pd.concat([cells, exact], ignore_index=True)


def markup(cells: pd.DataFrame, study: Study) -> str:
    """HTML for `page.widget`, from the rows of `scores`."""
    series = cells.drop_duplicates("series")
    models, noise = series[~series["is_control"]], series[series["control"] == "noise"]
    noise_by_width = dict(zip(noise["dim"], noise["series"], strict=True))
    data = {
        "note": study.note,
        "measures": study.measures["title"].to_dict(),
        "models": list(models["series"]),
        "controls": list(series.loc[series["is_control"], "series"]),
        "noiseOf": {row.series: noise_by_width.get(row.dim) for row in models.itertuples()},
        "relations": [
            _entry(study.relations[name], rows, study)
            for name, rows in cells.groupby("relation", sort=False)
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


def _entry(relation: Relation, rows: pd.DataFrame, study: Study) -> dict[str, Any]:
    scores: dict[str, dict[str, list[float | None]]] = {}
    for row in summarise(rows).itertuples():
        numbers = [None if pd.isna(x) else x for x in (row.value, row.low, row.high)]
        scores.setdefault(row.series, {})[row.measure] = numbers
    entangled = rows["entangled"].max()
    return {
        "name": relation_name(relation.name, relation.title),
        "group": relation.group,
        "shape": relation.shape,
        "entangled": None if pd.isna(entangled) else int(entangled),
        "unrelated": relation.n_unrelated,
        "pairs": relation.pairs,
        "scores": scores,
        "extremes": _extremes(relation, rows[~rows["is_control"]], study),
    }


def _extremes(relation: Relation, rows: pd.DataFrame, study: Study) -> list[dict[str, Any]]:
    """The easiest and hardest pairs in each model, where the pairs differ."""
    pairs, found = [f"{head} – {tail}" for head, tail in relation.pairs], []
    for measure in RANKED_BY:
        lowest_first = study.measures.loc[measure, "better"] == "lower"
        for row in rows[rows["measure"] == measure].dropna(subset="value").itertuples():
            values = pd.Series(row.pair_values, pairs).dropna().round(3)
            ranked = values.sort_values(ascending=lowest_first, kind="stable")
            if ranked.nunique() > 1:
                easiest = list(ranked.head(SHOWN_PAIRS).items())
                hardest = list(ranked[::-1].head(SHOWN_PAIRS).items())
                found.append(
                    {
                        "model": row.series,
                        "measure": measure,
                        "easiest": easiest,
                        "hardest": hardest,
                    }
                )
    return found
