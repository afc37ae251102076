"""Write the files lre*.csv of data/results: python tools/publish_lre.py

It takes about an hour on one core.
"""

import pandas as pd

import relin
from relin.storage import DATA

#: At about three fifths and three quarters of each depth. A lower layer costs more.
LAYERS = {"openai-community/gpt2": [7, 9], "HuggingFaceTB/SmolLM2-135M-Instruct": [18, 22]}
#: Of the examples.
DRAWS = {"openai-community/gpt2": 3, "HuggingFaceTB/SmolLM2-135M-Instruct": 1}
#: The default, and the plain tangent. Neither suits every relation.
BETAS = [2.25, 1.0]


def save(name: str, table: pd.DataFrame) -> None:
    relin.to_csv(table.dropna(axis=1, how="all").round(6), DATA / "results" / f"{name}.csv")


def main() -> None:
    relations = relin.load_relations("extended-bats")
    maps = [
        relin.lre(relations, model, layers=layers, best=True, beta=beta, draws=DRAWS[model]).assign(
            beta=beta
        )
        for model, layers in LAYERS.items()
        for beta in BETAS
    ]
    save("lre", pd.concat(maps))
    save("lre-errors", relin.score(relations, list(LAYERS), "error", controls=[]))


if __name__ == "__main__":
    main()
