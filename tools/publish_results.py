"""Write data/results and the README's table: python tools/publish_results.py [-m MODEL]"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb

import relin
from relin.embeddings.embedder import BOOK_NAMES
from relin.kit import DATA, GROUPS, Study, formats, palette, sizing, verdict_grid
from relin.scoring.columns import DETAILS
from relin.storage import PROJECT

FOLDER = DATA / "results"
#: They get a verdict only. The chapter on linear maps needs both.
DECODERS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]


def headline(scores: pd.DataFrame, verdicts: pd.DataFrame) -> str:
    """Markdown: each group's mean hits of the linear rule, and its error, beside their controls."""
    errors = scores[(scores["measure"] == "error") & (scores["model"] == "roberta")]
    rows = {}
    for model in [model for model in BOOK_NAMES if model in set(verdicts["model"])]:
        rows[f"Hits, {BOOK_NAMES[model]}"] = verdicts[verdicts["model"] == model], "linear_hits"
    roberta = verdicts[verdicts["model"] == "roberta"]
    rows |= {
        "Hits, *the nearest word in RoBERTa*": (roberta, "similarity_hits"),
        "Hits, *a classifier in RoBERTa*": (roberta, "classifier_hits"),
        "Hits, *always the commonest tail*": (roberta, "blind_hits"),
        "Hits, *spelling alone*": (roberta, "spelling_hits"),
        "Paper's error, RoBERTa": (errors, "value"),
        "Paper's error, *random vectors*": (errors, "noise"),
    }
    lines = [["Mean over 10 relations", *GROUPS], ["---", *["--:"] * len(GROUPS)]]
    for name, (table, column) in rows.items():
        lines.append([name, *table.groupby("group")[column].mean()[GROUPS].map("{:.2f}".format)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw_overview(verdicts: pd.DataFrame) -> None:
    """The book's grid of verdicts as a picture, for the README."""
    grid = verdict_grid(verdicts)
    texts = grid["frame"].map(lambda text: text.rstrip("†").replace("?", ""))
    palette.use()
    fig, ax = plt.subplots(figsize=(2.7 + 1.45 * texts.shape[1], 0.6 + 0.24 * len(texts)))
    ax.imshow([list(map(to_rgb, row)) for row in grid["fills"].to_numpy()], aspect="auto")
    for (row, column), text in np.ndenumerate(texts.to_numpy()):
        ax.text(column, row, text, ha="center", va="center")
    ax.set_xticks(range(texts.shape[1]), texts.columns)
    ax.set_yticks(range(len(texts)), texts.index)
    ax.tick_params(labeltop=True, labelbottom=False, grid_alpha=0)
    sizing.fit(fig)
    (FOLDER / "overview.png").write_bytes(formats.images(fig, ["png"])["png"])


def run_notebook(name: str, models: list[str]) -> dict[str, bytes]:
    """The files that it makes."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "relin", "run", name, "-m", ",".join(models), "-o", folder]
        subprocess.run(command, check=True)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", action="append", default=["roberta", "modernbert"])
    models = parser.parse_args().model
    study = Study("extended-bats", models)
    if study.not_run:
        raise SystemExit(f"Nothing is published unless all of it ran. {study.note}")
    scores = study.score("all").drop(columns=[*DETAILS, "series", "is_control", "name"])
    verdicts = relin.diagnose(study.relations, [*models, *DECODERS], jobs=-1)
    for name, table in [("scores", scores), ("verdicts", verdicts)]:
        relin.to_csv(table.round(6), FOLDER / f"{name}.csv")

    in_book = verdicts[verdicts["model"].isin([*models, DECODERS[0]])]
    draw_overview(in_book.assign(series=in_book["model"].replace(BOOK_NAMES)))
    files = run_notebook("provenance", [*models, *DECODERS])
    rows = [row for n in (1, 2) for row in files[f"provenance-{n}.csv"].splitlines(True)[1:]]
    (FOLDER / "provenance.csv").write_bytes(b"name,version\n" + b"".join(rows))

    published = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("scores", "verdicts"))
    readme, table_text = PROJECT / "README.md", headline(*published)
    text = re.sub(r"\| Mean over.*\n(\|.*\n)*", table_text, readme.read_text(encoding="utf-8"))
    readme.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
