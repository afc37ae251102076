"""Write the files readings*.csv of data/results: python tools/publish_readings.py

They hold the hits from three readings of a head to the unembedding. It takes about 35 minutes
on one core.
"""

import numpy as np
import pandas as pd

import relin
from relin.decoding.maps import LanguageModel
from relin.storage import DATA

#: Of SmolLM2's 31 hidden states, every third.
LAYERS = {
    "openai-community/gpt2": range(13),
    "HuggingFaceTB/SmolLM2-135M-Instruct": range(0, 31, 3),
}
READINGS = {
    "head alone": {},
    "head in its prompt": {"template": "prompt", "pooling": "last"},
    "prompt's last token": {"template": "prompt", "pooling": "prompt_end"},
}
DECOYS_PROMPT = "The city of {} is the capital of"  #: They have none of their own.
KEPT = ["model", "reading", "relation", "title", "group", "verdict", "layer", "hits", "hits_low"]
KEPT += ["hits_high", "linear_hits", "classifier_hits", "blind_hits", "tokens_hits"]
KEPT += ["irrelevant_hits", "over_irrelevant_hits_low", "heads_asked", "accuracy"]
KEPT += ["options", "revision", "source", "checksum"]


def accuracy(model: LanguageModel, relation: relin.Relation, heads: list[str]) -> float:
    """How often the model's likeliest token after the bare prompt starts one of a head's tails."""
    decoder = model.decoder
    answers = decoder.answers(decoder.read(relation.prompts[0], heads, []).final)
    first = decoder.first_tokens(relation.words)
    right = {(head, first[tail]) for head, tail in relation.pairs if first[tail] != first[head]}
    return float(np.mean([pair in right for pair in zip(heads, answers.tolist(), strict=True)]))


def read(
    relations: relin.RelationSet, model: str, reading: str, jobs: int = -1, details: bool = True
) -> pd.DataFrame:
    """The verdicts of one reading. With their details, they have every layer's hits."""
    head, tail = READINGS[reading], {"layer": "output"}
    table = relin.diagnose(
        relations, model, layers=LAYERS[model], details=details, jobs=jobs, head=head, tail=tail
    )
    return table.assign(reading=reading)


def by_layer(verdicts: pd.DataFrame) -> pd.DataFrame:
    """A row for each reading and layer, with the linear rule's hits."""
    readings = verdicts.groupby(["model", "reading"], sort=False)
    rows = pd.concat(relin.by_layer(own).assign(reading=name) for (_, name), own in readings)
    return rows.query("rule == 'linear'")[["model", "reading", "relation", "layer", "hits"]]


def main() -> None:
    relations = relin.load_relations("extended-bats", as_written=True)
    decoys = relin.load_relations("decoys", prompt=DECOYS_PROMPT)
    tables, of_decoys = [], []
    for name in LAYERS:
        table = pd.concat([read(relations, name, each) for each in READINGS], ignore_index=True)
        model = LanguageModel.named(name)
        own = {
            row.relation: accuracy(model, relations[row.relation], [g["head"] for g in row.guesses])
            for row in table.dropna(subset="hits").drop_duplicates("relation").itertuples()
        }
        tables.append(table.assign(accuracy=table["relation"].map(own)))
        of_decoys.append(read(decoys, name, "prompt's last token", details=False))
    verdicts = pd.concat([*tables, *of_decoys])[KEPT]
    for name, table in [("readings", verdicts), ("readings-by-layer", by_layer(pd.concat(tables)))]:
        relin.to_csv(table.round(6), DATA / "results" / f"{name}.csv")


if __name__ == "__main__":
    main()
