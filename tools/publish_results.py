"""Write data/results and the README's headline table: python tools/publish_results.py [-m MODEL]"""

import argparse
import re

import pandas as pd

import relin
from relin.report import plots, provenance, series
from relin.report.study import Study
from relin.scoring.scores import beside_controls
from relin.scoring.tables import DETAILS
from relin.storage import DATA, PROJECT


def headline(scores: pd.DataFrame) -> str:
    """Markdown: the groups' mean error and held-out AUC, for each model and its noise."""
    lines = [["Mean over 10 relations", *series.GROUPS], ["---", *["--:"] * len(series.GROUPS)]]
    for measure, title in [("error", "Paper's error"), ("heldout", "Held-out AUC")]:
        part, rows = scores[scores["measure"] == measure], {}
        for column in ["value", "noise"]:
            for model, own in part.groupby("model", sort=False):
                name = series.NAMES.get(model, model)
                name = name if column == "value" else f"*{own['dim'].iloc[0]}-d noise*"
                rows[name] = own.groupby("group")[column].mean()[series.GROUPS]
        lines += [[f"{title}, {name}", *row.map("{:.3f}".format)] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", action="append", default=["roberta", "modernbert"])
    study = Study("extended-bats", parser.parse_args().model)
    if study.not_run:
        raise SystemExit(f"Nothing is published unless all of it ran. {study.note}")
    folder = DATA / "results"
    folder.mkdir(exist_ok=True)
    cells = relin.sweep(study.relations, study.embedders, "all", jobs=-1, details=True)
    relin.to_csv(beside_controls(cells.drop(columns=DETAILS)).round(6), folder / "scores.csv")
    about = pd.concat([provenance.inputs(study).iloc[:, 0], provenance.software().iloc[:, 0]])
    relin.to_csv(about.rename_axis("name").reset_index(name="version"), folder / "provenance.csv")
    figure = plots.dots(series.means(series.named(cells)), "group", ["error", "heldout"])
    figure.savefig(folder / "overview.png", dpi=144, facecolor="white")

    readme, table = PROJECT / "README.md", headline(pd.read_csv(folder / "scores.csv"))
    text = re.sub(r"\| Mean over.*\n(\|.*\n)*", table, readme.read_text(encoding="utf-8"))
    readme.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
