"""The scores of the explorer, and its HTML."""

import pandas as pd

from relin.kit import explorer
from relin.report import measures as catalogue
from relin.report.study import Study


def scores(study: Study, exact_limit: int) -> pd.DataFrame:
    """Every measure; "exact" only on relations with at most this many entangled pairs."""
    cells = study.run([measure for measure in catalogue.TITLES if measure != "exact"])
    sizes = cells.groupby("relation", sort=False)["entangled"].max()
    if not (small := list(sizes.index[sizes <= int(exact_limit)])):
        return cells
    exact = study.run("exact", relations=study.relations.select(small))
    return pd.concat([cells, exact], ignore_index=True)


def markup(cells: pd.DataFrame, study: Study) -> str:
    return explorer(cells, study)
