"""One relation, pair by pair."""

import numpy as np
import pandas as pd

from relin.relations import Relation
from relin.report import replication, series
from relin.report.page import Finding
from relin.report.series import join


def values(cells: pd.DataFrame, relation: Relation, measure: str = "error") -> pd.DataFrame:
    """Each pair's value in each series. A control's is its mean over the draws."""
    chosen = cells[(cells["relation"] == relation.name) & (cells["measure"] == measure)]
    columns = {
        name: np.stack(part["pair_values"]).mean(axis=0)
        for name, part in chosen.dropna(subset="value").groupby("series", sort=False)
    }
    return pd.DataFrame(columns, pd.Index([f"{h} – {t}" for h, t in relation.pairs], name="pair"))


def extremes(cells: pd.DataFrame, relation: Relation, count: int = 8) -> pd.DataFrame:
    """The pairs with the least and the greatest error, by the models' mean."""
    table = values(cells, relation)
    order = np.argsort(table[series.own(cells)["series"].unique()].mean(axis=1), kind="stable")
    table = table.iloc[order]
    return table if len(table) <= 2 * count else pd.concat([table[:count], table[-count:]])


def of_head(cells: pd.DataFrame, relation: Relation, head: str) -> pd.DataFrame:
    """One head's pairs, with the number of heads that each tail has."""
    shared = pd.Series([tail for _, tail in relation.pairs])
    table = values(cells, relation)
    table.insert(0, "heads with this tail", shared.map(shared.value_counts()).to_numpy())
    table = table[[pair[0] == head for pair in relation.pairs]]
    return table.sort_values(table.columns[1])


def against_noise(cells: pd.DataFrame, relation: Relation) -> pd.DataFrame:
    """Each pair's `error` in each model, and its error in `noise` of that model's width."""
    table = values(cells, relation)
    parts = [
        pd.DataFrame({"error": table[name], "noise": table[f"Noise, {dim}-d"], "series": name})
        for name, dim in series.own(cells)[["series", "dim"]].drop_duplicates().to_numpy()
    ]
    return pd.concat(parts, ignore_index=True).assign(is_control=False)


def finding(cells: pd.DataFrame, relation: Relation) -> Finding:
    errors = series.means(cells[cells["measure"] == "error"]).set_index("series")
    models, controls = (errors["value"][errors["is_control"] == flag] for flag in (False, True))
    title = relation.title[0].upper() + relation.title[1:]
    heading = (
        f"{title}: an error of {series.span(models)}, against {series.span(controls)} for noise"
    )
    text = (
        f"This relation is {relation.shape}, with {len(relation.pairs):,} related pairs. Of its "
        f"{relation.n_unrelated:,} unrelated pairs, {cells['entangled'].max():,} are entangled. "
        f"The error is {join(f'{value:.3f} in {name}' for name, value in models.items())}."
    )
    if relation.group in series.GROUPS and relation.name in (paper := replication.paper()).index:
        quoted = (f"{paper.loc[relation.name, m]:.4f} for {m}" for m in series.NAMES.values())
        text += f" On its own extension of BATS, the paper prints {join(quoted)}."
    return Finding(heading, text)


def likeness(cells: pd.DataFrame, relation: Relation) -> str:
    """How well noise predicts which pairs are hard."""
    found = [
        f"{part['error'].corr(part['noise'], method='spearman'):.2f} for {name}"
        for name, part in against_noise(cells, relation).groupby("series", sort=False)
        if part["error"].round(9).nunique() > 1 and part["noise"].round(9).nunique() > 1
    ]
    if not found:
        return "All pairs have the same error in the models or in noise, so there is no order."
    return f"The rank correlation between a pair’s error and its error in noise is {join(found)}."


def head_sentence(cells: pd.DataFrame, relation: Relation, head: str) -> str:
    if head not in relation.heads:
        return f"The head ‘{head}’ is not in this relation, so its pairs are not shown."
    table = of_head(cells, relation, head).iloc[:, 1:]
    return " ".join(
        f"In {name} the hardest of these is {table[name].idxmax()} ({table[name].max():.2f}) and "
        f"the easiest {table[name].idxmin()} ({table[name].min():.2f})."
        for name in table
    )
