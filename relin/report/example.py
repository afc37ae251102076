"""Relations small enough to work by hand."""

import pandas as pd

from relin.relations import Relation
from relin.report import series
from relin.report.page import Finding
from relin.report.study import Study

FRUIT = Relation("fruit – colour", [("banana", "yellow"), ("pear", "yellow"), ("pear", "green")])
PLURALS = Relation("plurals", [("cat", "cats"), ("dog", "dogs"), ("hen", "hens")])


def fits(study: Study) -> pd.DataFrame:
    summary = series.means(study.run(["error", "exact"]))
    return series.wide(summary, "series", "measure").set_axis(["LP error", "Exact error"], axis=1)


def finding(fits: pd.DataFrame) -> Finding:
    return Finding(
        "Three pairs are enough to force an error",
        f"On the smallest example the best operator leaves {series.span(fits['Exact error'], 3)}, "
        f"and the paper’s linear program finds {series.span(fits['LP error'], 3)}.",
    )
