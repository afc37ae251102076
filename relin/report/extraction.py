"""How the scores depend on where and how a transformer's vector is taken."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from relin.report import measures as catalogue
from relin.report import plots, series
from relin.report.page import Finding
from relin.report.parameters import as_list
from relin.report.study import Study

MEASURES = ["heldout", "error"]
SPACES = {False: "bare word", True: "leading space"}
NO_TRANSFORMER = Finding(
    "Layers: not run", "None of the models that could be had is a transformer."
)


def transformers(study: Study) -> list[Any]:
    return study.transformers


def _run(study: Study, **options: Any) -> pd.DataFrame:
    options = study.extraction | options
    cells = study.run(MEASURES, models=transformers(study), controls=(), **options)
    return cells.assign(series=cells["model"].replace(series.NAMES))


def by_layer(study: Study, layers: Any) -> pd.DataFrame:
    """The mean scores at each layer, with and without a leading space."""
    parts = []
    for space, name in SPACES.items():
        cells = _run(study, layers=as_list(layers), leading_space=space)
        parts.append(series.means(cells, "layer").assign(input=name))
    return pd.concat(parts, ignore_index=True)


def by_pooling(study: Study, poolings: Any) -> pd.DataFrame:
    cells = pd.concat(_run(study, pooling=name).assign(pooling=name) for name in as_list(poolings))
    return series.means(cells, "pooling")


def spelled(summary: pd.DataFrame, index: str) -> pd.DataFrame:
    column = summary["series"] + ", " + summary["measure"].map(catalogue.TITLES)
    return series.spelled(summary.assign(column=column), index, "column")


def best(summary: pd.DataFrame) -> pd.DataFrame:
    """The best and the worst layer of each model and input, by held-out AUC."""
    rows = {}
    scored = summary[summary["measure"] == "heldout"].dropna(subset="value")
    for (model, given), part in scored.groupby(["series", "input"], sort=False):
        top, bottom = part.loc[part["value"].idxmax()], part.loc[part["value"].idxmin()]
        rows[f"{model}, {given}"] = [
            str(top["layer"]),
            top["value"],
            str(bottom["layer"]),
            bottom["value"],
        ]
    columns = ["best layer", "its AUC", "worst layer", "its AUC "]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def covered(study: Study) -> str:
    names = (series.name_of(r.name, r.title) for r in study.relations.values())
    return f"This run covers {series.join(names)}."


def finding(summary: pd.DataFrame, study: Study) -> Finding:
    auc, error = (summary[summary["measure"] == m].dropna(subset="value") for m in MEASURES)
    where = series.count(len(study.relations), "relation")
    text = f"Across layers and a leading space, on {where}, the LP error runs from "
    text += series.span(error["value"])
    if auc.empty:
        return Finding("The error, layer by layer", f"{text}.")
    top = auc.loc[auc["value"].idxmax()]
    text += (
        f" and the held-out AUC from {series.span(auc['value'])}, which {top['series']} reaches at "
        f"layer {top['layer']} with a {top['input']}."
    )
    moved = (auc.groupby("series")["low"].max() > auc.groupby("series")["high"].min()).all()
    return Finding(
        "How a vector is taken changes the held-out score" if moved else "Scores by layer", text
    )


def plot(summary: pd.DataFrame) -> Figure:
    fig, axes = plots.canvas(1, 2, height=3.4)
    summary = summary.assign(layer=pd.to_numeric(summary["layer"], errors="coerce"))
    colours, look = plots.looks(summary), {}
    for (model, given), part in summary.dropna(subset="layer").groupby(
        ["series", "input"], sort=False
    ):
        style: dict[str, Any] = colours[model] | {
            "linestyle": "-" if given == SPACES[False] else "--"
        }
        look[f"{model}, {given}"] = style = style | (
            {"marker": ""} if given == SPACES[True] else {}
        )
        for ax, measure in zip(axes, MEASURES, strict=True):
            plots.line(ax, part[part["measure"] == measure], "layer", **style)
            ax.set(xlabel="Layer", ylabel=plots.axis_label(measure))
    axes[0].axhline(0.5, color=plots.GREY, linestyle=":")
    axes[1].set_ylim(bottom=0)
    return plots.legend(fig, look)
