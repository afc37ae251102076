"""What the paper's error measures: controls, the exact optimum, dimension and size."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from relin.relations import RelationSet
from relin.report import measures as catalogue
from relin.report import series
from relin.report.page import Finding
from relin.report.parameters import as_list
from relin.report.series import count, span
from relin.report.study import Study
from relin.scoring.tables import labels


def finding(cells: pd.DataFrame) -> Finding:
    """Each model against noise of its own width, relation by relation."""
    cells = cells[cells["measure"] == "error"]
    noise = cells[cells["control"] == "noise"].groupby(["relation", "dim"])["value"].mean()
    own = series.own(cells).join(noise.rename("noise"), on=["relation", "dim"])
    zero, rest = own[own["value"] == 0], own[own["value"] > 0]
    shared, beaten = (zero["noise"] == 0).sum(), (rest["noise"] < rest["value"]).sum()
    text = (
        f"In {count(len(own), 'case')} of a model and a relation, noise of the model’s width "
        f"shares {shared} of the {count(len(zero), 'zero')}, and has the lower error in {beaten} "
        f"of the other {len(rest)}."
    )
    if shared == len(zero) and beaten > len(rest) / 2:
        return Finding("Random vectors do as well on the paper’s error", text)
    return Finding("The paper’s error beside random vectors", text)


def against_shuffles(cells: pd.DataFrame) -> str:
    """How often a model is better, and worse, than every shuffle of its own vectors."""
    cells = cells.assign(label=labels(cells))
    draws = cells[cells["control"] == "shuffled"].groupby(["relation", "label"])["value"]
    own = series.own(cells).join(draws.agg(["min", "max", "size"]), on=["relation", "label"])
    own = own[own["max"] > 0]
    if own.empty:
        return ""
    return (
        f"Shuffling keeps a model’s geometry, and so is the closer control. Of {len(own)} cases "
        f"in which a shuffle has an error, the model is below every shuffle in "
        f"{(own['value'] < own['min']).sum()} and above every one in "
        f"{(own['value'] > own['max']).sum()}. Chance alone would give about "
        f"{(1 / (own['size'] + 1)).sum():.0f} of each."
    )


def guaranteed(cells: pd.DataFrame) -> str:
    own = series.own(cells, "error")
    forced = (own["note"] == catalogue.GUARANTEED).sum()
    return (
        f"Here the vectors are independent in {own['independent'].sum()} of {len(own)} cases of a "
        f"model and a relation, and the graph guaranteed {forced} of the "
        f"{count((own['value'] == 0).sum(), 'zero')}."
    )


def entangled(cells: pd.DataFrame, study: Study, most: int) -> RelationSet:
    """The relations with some entangled pairs, but at most this many; else the least entangled."""
    sizes = cells.groupby("relation", sort=False)["entangled"].first()
    sizes = sizes[sizes > 0] if sizes.any() else sizes
    return study.relations.select(list(sizes.index[sizes <= max(most, sizes.min())]))


def exact_sentence(cells: pd.DataFrame) -> str:
    table = series.by_relation(cells[cells["independent"]])
    if table.empty or not (series.own(table)["value"] > 0).any():
        return "In none of these relations has a model both an error and independent vectors."
    spread = table.groupby(["measure", "relation"])["value"].agg(
        lambda v: 1 - v.min() / v.max() if v.max() else 0
    )
    own = series.wide(
        series.own(table).assign(key=lambda t: t["relation"] + t["series"]), "key", "measure"
    )
    return (
        f"On {count(table['relation'].nunique(), 'relation')} with independent vectors, models "
        f"and noise differ by at most {spread['exact'].max():.1%} in the exact error, and by up to "
        f"{spread['error'].max():.0%} in the LP’s. The models’ LP errors are "
        f"{span(own['error'] / own['exact'], 1)} times their exact ones."
    )


def by_dimension(
    study: Study, relations: RelationSet, dimensions: Sequence[int] | str
) -> pd.DataFrame:
    """The mean error of noise at each width, with the models at theirs."""
    widths = [f"random:{int(dim)}" for dim in as_list(dimensions)]
    noise = study.run(relations=relations, models=widths, seeds=range(3), controls=())
    models = study.run(relations=relations, controls=())
    return series.means(pd.concat([models, noise.assign(series="Noise", is_control=True)]), "dim")


def by_size(study: Study, relations: RelationSet, shares: Sequence[float]) -> pd.DataFrame:
    """The mean error when each relation is cut to a share of its heads, by its mean of pairs."""
    parts = []
    for share in shares:
        cut = [r.sample(int(np.ceil(share * len(r.heads)))) for r in relations.values()]
        if all(relation.n_unrelated for relation in cut):
            cells = study.run(relations=RelationSet(cut, relations.name), controls="noise")
            parts.append(cells.assign(pairs=np.mean([len(relation.pairs) for relation in cut])))
    return series.means(pd.concat(parts), "pairs")


def trend(table: pd.DataFrame, x: str, unit: str) -> str:
    """From where to where the controls' error goes along `x`."""
    controls = table[table["is_control"]].sort_values(x).groupby("series", sort=False)
    return " ".join(
        f"{name} scores {part['value'].iloc[0]:.2f} at {part[x].iloc[0]:.0f} {unit} and "
        f"{part['value'].iloc[-1]:.2f} at {part[x].iloc[-1]:.0f}."
        for name, part in controls
    )
