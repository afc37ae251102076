"""Write data/results/lre.csv and lre-errors.csv: python tools/publish_lre.py

It takes about 20 minutes on one core.
"""

import pandas as pd

import relin
from relin.storage import DATA

#: At about three fifths and three quarters of each depth. A lower layer costs more.
LAYERS = {"openai-community/gpt2": [7, 9], "HuggingFaceTB/SmolLM2-135M-Instruct": [18, 22]}


def main() -> None:
    relations = relin.load_relations("extended-bats")
    maps = [relin.lre(relations, model, layers=own, best=True) for model, own in LAYERS.items()]
    errors = relin.score(relations, list(LAYERS), "error", controls=[])
    for name, table in [("lre", pd.concat(maps)), ("lre-errors", errors)]:
        relin.to_csv(table.dropna(axis=1, how="all").round(6), DATA / "results" / f"{name}.csv")


if __name__ == "__main__":
    main()
