"""Write the files lre*.csv of data/results: python tools/publish_lre.py

It takes about 40 minutes on one core.
"""

from typing import Any

import pandas as pd

import relin
from relin.storage import DATA

#: At about three fifths and three quarters of each depth. A lower layer costs more.
LAYERS = {"openai-community/gpt2": [7, 9], "HuggingFaceTB/SmolLM2-135M-Instruct": [18, 22]}
#: The default, and the plain tangent. Neither suits every relation.
BETAS = [2.25, 1.0]
#: Each is tried with the next one's map too. Neighbours are unlike but for the two tenses.
REDRAWN, DRAWS = ["E01", "I01", "E02", "I07", "I06"], 5
#: As Hernandez et al. judge an answer.
AS_PUBLISHED: dict[str, Any] = {"first_token": True}


def over_draws(relations: relin.RelationSet) -> pd.DataFrame:
    """A few relations in GPT-2, over draws of the examples, and with another relation's map."""
    chosen = relin.RelationSet([relations[name] for name in REDRAWN], relations.name)
    return relin.lre(
        chosen, "openai-community/gpt2", layers=7, draws=DRAWS, other_map=True, **AS_PUBLISHED
    )


def save(name: str, table: pd.DataFrame) -> None:
    relin.to_csv(table.dropna(axis=1, how="all").round(6), DATA / "results" / f"{name}.csv")


def main() -> None:
    relations = relin.load_relations("extended-bats")
    maps = [
        relin.lre(
            relations, model, layers=layers, best=True, beta=beta, draws=1, **AS_PUBLISHED
        ).assign(beta=beta)
        for model, layers in LAYERS.items()
        for beta in BETAS
    ]
    save("lre", pd.concat(maps))
    save("lre-errors", relin.score(relations, list(LAYERS), "error", controls=[]))
    save("lre-draws", over_draws(relations))


if __name__ == "__main__":
    main()
