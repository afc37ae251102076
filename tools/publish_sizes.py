"""Write the files sizes*.csv of data/results: python tools/publish_sizes.py [PART ...]

They hold what happens with hundreds of heads: learning curves, decoys of 1,000 heads, and planted
curves. It takes about 40 minutes on two cores.
"""

import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import relin
from relin.embeddings import label_of
from relin.storage import DATA

#: Each with the layers that its decoys may choose among: the first, and a quarter and half way up.
MODELS = {"roberta": [0, 3, 6], "modernbert": [0, 5, 11], "openai-community/gpt2": [0, 3, 6]}
SIZES, DECOY_HEADS = (50, 100, 200, 400, 800), 1000
#: A test has the heads that training can spare, within these. A small one would hide a rise.
TEST_HEADS, SPARED = (300, 1000), 900
WAVES = {"gentle curve": 0.5, "steep curve": 1}  #: their frequencies
WORDNET = relin.load_relations("wordnet")
NOUNS, VERBS = (list(WORDNET[f"{kind}-hypernym"].heads) for kind in ("noun", "verb"))
ADJECTIVES = list(WORDNET["adjective-noun"].heads)
KEPT = ["model", "relation", "group", "heads", "heads_asked", "verdict", "layer", "hits"]
KEPT += [f"{rule}_hits" for rule in ("similarity", "offset", "linear", "nonlinear", "classifier")]
KEPT += ["blind_hits", "tokens_hits", "options", "revision"]


def renamed(name: str, classes: dict[str, str]) -> relin.Relation:
    """Each head's tail is a random noun that stands for its class."""
    names = sorted(set(classes.values()))
    nouns = random.Random(0).sample(sorted(set(NOUNS) - set(classes)), len(names))
    noun_of = dict(zip(names, nouns, strict=True))
    return relin.Relation(name, [(h, noun_of[own]) for h, own in classes.items()], group="Decoy")


def lookups() -> list[relin.Relation]:
    rng, words = random.Random(0), sorted({*VERBS, *ADJECTIVES})
    by_letter = rng.sample([word for word in words if word[0] in "scpdr"], 1200)
    classes = {"verb": VERBS, "adjective": ADJECTIVES, "noun": NOUNS}
    by_class = {word: name for name, own in classes.items() for word in rng.sample(own, 400)}
    return [
        renamed("lookup-letter", {word: word[0] for word in by_letter}),
        renamed("lookup-class", by_class),
    ]


def large_decoys() -> list[relin.Relation]:
    rng = random.Random(0)
    nouns, verbs = rng.sample(NOUNS, DECOY_HEADS), rng.sample(VERBS, DECOY_HEADS)
    main = dict(reversed(WORDNET["verb-noun"].sample(DECOY_HEADS).pairs))
    by_ending = sorted(rng.sample(ADJECTIVES, len(ADJECTIVES)), key=lambda word: word[::-1][:3])
    lists = {
        "two-classes": zip(verbs, nouns, strict=True),
        "shuffled-forms": zip(main, rng.sample(list(main.values()), len(main)), strict=True),
        "same-ending": zip(by_ending, by_ending[1:], strict=False),
        "made-up-prefix": ((noun, f"zog{noun}") for noun in nouns),
    }
    found = [relin.Relation(name, pairs, group="Decoy") for name, pairs in lists.items()]
    found.append(renamed("renamed", dict(reversed(WORDNET["verb-hypernym"].sample(1000).pairs))))
    return [each.sample(DECOY_HEADS) for each in [*found, *lookups()]]


def decoys() -> Iterator[pd.DataFrame]:
    for model, layers in MODELS.items():
        yield relin.diagnose(large_decoys(), model, layers=layers, control_seeds=1)[KEPT]


def learning_curve(relation: relin.Relation, model: str) -> Iterator[pd.DataFrame]:
    """The hits on one test. `rising` is what a verdict on the training heads alone says."""
    test, rest = relation.split(int(np.clip(len(relation.heads) - SPARED, *TEST_HEADS)), seed=1)
    asked = set(test.heads)  # which a verdict does not fit as tails either
    rest = replace(rest, pairs=tuple(pair for pair in rest.pairs if pair[1] not in asked))
    order = random.Random(1).sample(rest.heads, len(rest.heads))
    sizes = [size for size in SIZES if size <= len(order)]
    for size in sizes:
        heads = set(order[:size])
        training = replace(rest, pairs=tuple(pair for pair in rest.pairs if pair[0] in heads))
        is_last = size == sizes[-1]
        options: dict[str, Any] = {"layer": "input", "control_seeds": 1}
        row = relin.diagnose(training, model, test=test, curves=is_last, details=True, **options)
        low, high = row["bounds"][0]["linear"]
        parts = ["one_token_share", "one_token_hits"]
        row = row[[*KEPT, *parts]].assign(linear_low=low, linear_high=high)
        if not is_last:
            row = row.join(relin.diagnose(training, model, **options)[["rising", "gain"]])
        yield row


def learning() -> Iterator[pd.DataFrame]:
    for model in MODELS:
        for relation in [*WORDNET.values(), *lookups()]:
            yield from learning_curve(relation, model)


def planted() -> Iterator[pd.DataFrame]:
    """Real heads, each plus a step that is a wave of its place along three random directions."""
    for model in MODELS:
        table = relin.load_embedder(model, layer="input", leading_space=True)
        for (name, frequency), size in product(WAVES.items(), (100, 300, 1000)):
            rng = np.random.default_rng(size)
            heads = table.embed(random.Random(0).sample(NOUNS, size))
            heads = heads - heads.mean(axis=0)
            places = heads @ rng.standard_normal((heads.shape[1], 3))
            places *= frequency / places.std(axis=0)
            waves = np.cos(places @ rng.standard_normal((3, heads.shape[1])))
            tails = heads + 4 * heads.std() * (waves - waves.mean(axis=0)) / waves.std()
            pairs = [(f"head {n}", f"tail {n}") for n in range(size)]
            relation = relin.Relation(name, pairs, group="Planted")
            vectors = [*relation.heads, *relation.tails], np.vstack([heads, tails])
            row = relin.diagnose(relation, vectors, curves=True, control_seeds=1)[KEPT]
            yield row.assign(model=model, layer="input", revision=label_of(table).revision)


PARTS: dict[str, Callable[[], Iterator[pd.DataFrame]]] = {
    part.__name__: part for part in (learning, decoys, planted)
}


def main() -> None:
    for name in sys.argv[1:] or PARTS:
        table = pd.concat(PARTS[name]()).dropna(axis=1, how="all")
        relin.to_csv(table.round(6), DATA / "results" / f"sizes-{name}.csv")


if __name__ == "__main__":
    main()
