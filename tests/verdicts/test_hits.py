"""The hits, against a plain count, and the candidates that they are counted among."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge as ScikitRidge

import relin
from helpers import one_to_one, random_relation, random_vectors
from planted import SHAPES, planted
from relin.measures import hits
from relin.measures.heldout import splits
from relin.measures.hits import Quiz, Retrieval, search, searched
from relin.measures.ridge import COSINE, Variant
from relin.scoring.subjects import Lookup, Subject


def embedded(relation, vectors, candidates=()):
    return Subject(relation, Lookup(relin.load_embedder(vectors)), candidates).embedded()


@pytest.mark.parametrize("dim", [6, 120])
def test_ranks_and_the_blind_guess_equal_a_count(dim, monkeypatch):
    """The wider vectors are searched in a narrower basis. Heads are tails too, in either case."""
    monkeypatch.setattr(hits, "BLOCK", 5000)
    extra = [("h1", "h1"), ("h2", "h3"), ("h4", "H5"), ("h6", "H6")]
    relation = relin.Relation("r", [*random_relation(2, 25, 9).pairs, *extra])
    others = [f"w{n}" for n in range(60)]
    rng = np.random.default_rng(0)
    vectors = {word: rng.normal(0.5, size=dim) for word in [*relation.words, *others]}
    vectors |= {"H5": vectors["h5"] + 0.01, "H6": vectors["h6"] + 0.01}
    data = embedded(relation, vectors, others)
    found = search(data, 0, 5, False, others[:30]).columns

    unit = data.vectors - np.mean([vectors[word] for word in others[:30]], axis=0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    pairs = data.pairs[data.pairs[:, 0] != data.pairs[:, 1]]
    heads, blind = sorted(set(pairs[:, 0])), []
    for turn in (0, 1):
        for training, held in splits(pairs, 5, turn):
            seen = pairs[training]
            x = unit[np.unique(seen[:, 0])]
            y = np.array([unit[seen[seen[:, 0] == h, 1]].mean(0) for h in np.unique(seen[:, 0])])
            rules = {
                COSINE: unit,
                Variant(1.0, stretch=2): unit + 2 * (y - x).mean(axis=0),
                Variant(0.0, 1): ScikitRidge(1).fit(x, y).predict(unit),
                Variant(1.0, 1): unit + ScikitRidge(1).fit(x, y - x).predict(unit),
            }
            for head in set(pairs[held, 0]):
                right, row = set(pairs[pairs[:, 0] == head, 1]), heads.index(head)
                known = pairs[np.isin(pairs[:, 1], seen[:, 1]), 1]
                blind.append(pd.Series(known).mode().min() in right)
                for variant, guesses in rules.items():
                    order = [
                        word
                        for word in np.argsort(-unit @ guesses[head])
                        if word in right or data.words[word].lower() != data.words[head]
                    ]
                    rank = 1 + [word in right for word in order].index(True)
                    assert found["ranks"][turn][searched(False).index(variant)][row] == rank
                    assert turn or found["guesses"][searched(False).index(variant)][row] == order[0]
    assert Quiz(data, 5, 0).blind().mean() == pytest.approx(np.mean(blind))


def test_the_blind_guess_is_no_worse_than_chance():
    relation = relin.Relation("r", SHAPES["many-to-one"](100))
    assert Quiz(embedded(relation, random_vectors(relation, 4)), 5, 0).blind().mean() == 0.25


def test_explained_is_what_the_mean_step_takes_off_the_held_out_steps():
    relation, vectors = planted("offset", size=40)
    data = embedded(relation, vectors)
    unit = data.vectors - data.vectors.mean(axis=0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    steps = unit[data.pairs[:, 1]] - unit[data.pairs[:, 0]]
    left = sum(
        ((steps[held] - steps[training].mean(axis=0)) ** 2).sum()
        for turn in (0, 1)
        for training, held in splits(data.pairs, 5, turn)
    )
    explained = relin.diagnose(relation, vectors)["explained"][0]
    assert explained == pytest.approx(1 - left / 2 / (steps**2).sum(), abs=1e-4)


def test_the_layer_that_holds_the_relation_is_chosen():
    relation, vectors = planted("linear", size=60, dim=8, noise=0.1)
    layers = [random_vectors(relation, 8), vectors, random_vectors(relation, 8, 1)]
    searches = [search(embedded(relation, each), 0, 5, False, ()).columns for each in layers]
    found = Retrieval(Quiz(embedded(relation, vectors), 5, 0), searches).rung("linear")
    assert (found.layer, set(found.layers.flat)) == (1, {1})
    assert found.hits.mean() == found.by_layer[1] > 0.9 > 0.1 > max(found.by_layer[::2])


def test_choosing_a_layer_earns_little_on_noise():
    """With four tails, chance is 0.25. The best layer on the test heads is far above that."""
    relation, chosen, best = relin.Relation("r", SHAPES["many-to-one"](60)), [], []
    for seed in range(8):
        layers = [embedded(relation, random_vectors(relation, 32, [seed, n])) for n in range(13)]
        searches = [search(layer, seed, 5, False, ()).columns for layer in layers]
        found = Retrieval(Quiz(layers[0], 5, seed), searches).rung("linear")
        chosen.append(found.hits.mean()), best.append(max(found.by_layer))
    assert np.mean(chosen) < 0.3 < np.mean(best)


def test_a_pairs_reverse_has_no_say_in_its_layer():
    """Each layer holds one pair of twins, and none holds another, so nothing can be foreseen."""
    relation, searches = relin.Relation("r", SHAPES["symmetric"](20)), []
    for layer in range(10):
        vectors = dict(zip(relation.heads, np.eye(20), strict=True))
        vectors[f"w{2 * layer}"] = vectors[f"w{2 * layer}"] + vectors[f"w{2 * layer + 1}"]
        searches.append(search(embedded(relation, vectors), 0, 5, False, ()).columns)
    found = Retrieval(Quiz(embedded(relation, vectors), 5, 0), searches).rung("similarity")
    assert min(found.by_layer) == pytest.approx(0.1) and found.hits.mean() == 0


def with_decoys_for_tails():
    """A perfect offset, and for each tail a word that lies nearer to every guess than it does."""
    relation, vectors = planted("offset", size=60, noise=0.5)
    step = np.mean([vectors[tail] - vectors[head] for head, tail in relation.pairs], axis=0)
    return relation, vectors, {f"near {h}": vectors[h] + step for h in relation.heads}


def test_neighbours_in_the_vocabulary_are_candidates():
    relation, vectors, near = with_decoys_for_tails()
    far = random_vectors(one_to_one(3000), 24)
    alone, plain, crowded = (
        relin.diagnose(relation, table).iloc[0]
        for table in (vectors, vectors | far, vectors | far | near)
    )
    assert (alone["easy"], alone["candidates"], plain["easy"]) == (True, 120, False)
    assert plain["offset_hits"] > 0.8 > 0.2 > crowded["offset_hits"]
    assert 600 < crowded["candidates"] < 2000
    texts = relin.describe(pd.DataFrame([alone, plain]))
    assert ["test was easy" in text for text in texts] == [True, False]


def test_the_users_candidates_are_added_but_for_other_spellings_of_a_tail():
    relation, vectors, near = with_decoys_for_tails()
    table = relin.load_embedder(
        vectors | near | {t.upper(): vectors[t] + 1e-3 for t in relation.tails}
    )
    table.vocabulary = None
    assert relin.diagnose(relation, table, candidates=list(near))["offset_hits"][0] < 0.2
    row = relin.diagnose(relation, table, candidates=[t.upper() for t in relation.tails]).iloc[0]
    assert row["candidates"] == 120 and row["offset_hits"] > 0.8


def test_a_broken_row_elsewhere_in_a_table_is_no_candidate():
    relation, vectors = planted("offset", size=30)
    broken = {"nan": np.full(24, np.nan), "short": np.ones(3), " ": np.ones(24), 7: np.ones(24)}
    assert relin.diagnose(relation, vectors | broken)["candidates"][0] == 60


def test_sentences_have_no_vocabulary(tiny):
    row = relin.diagnose(relin.load_relations("sentences").select("negation").sample(12), tiny)
    assert (row["easy"][0], row["candidates"][0]) == (True, 24)


def test_every_heads_guess_adds_up_to_the_hits():
    shared = [(f"a{n}", f"t{n % 2}") for n in range(20)]
    relation = relin.Relation("r", [*one_to_one(40).pairs[2:], *shared, ("same", "same")])
    vectors = random_vectors(relation, 16)
    vectors |= {
        h: vectors[t] + (0.1 if h[0] == "a" else 1.2) * vectors[h] for h, t in relation.pairs
    }
    row = relin.diagnose(relation, vectors, details=True).iloc[0]
    guesses = pd.DataFrame(row["guesses"])
    assert list(zip(guesses["head"], guesses["tail"], strict=True)) == list(relation.pairs[:-1])
    assert list(guesses["right"]) == list(guesses["guess"] == guesses["tail"])
    assert 0.3 < guesses["hits"].mean() == pytest.approx(row["hits"]) and row["hits"] < 0.95
    assert list(guesses["unseen"]) == [True] * 38 + [False] * 20
    assert row["unseen_hits"] == pytest.approx(guesses["hits"][:38].mean())
    assert (row["unseen_share"], row["heads_asked"], row["heads"]) == (38 / 58, 58, 59)


@pytest.mark.slow
def test_the_candidates_give_the_hits_of_the_whole_vocabulary(bats, hub):
    """Ten neighbours would give these synonyms 0.07 too much at the last layer."""
    model, synonyms = "openai-community/gpt2", relin.load_relations().select("L08")
    asked = {"layers": [1, 6, 12], "control_seeds": 1, "details": True}
    few, whole = (
        relin.diagnose(synonyms, model, candidates=more, **asked).iloc[0]
        for more in ([], hub(model).vocabulary())
    )
    assert few["candidates"] < whole["candidates"] / 2
    for rung in ["similarity", "offset", "linear"]:
        assert few["hits_by_layer"][rung] == pytest.approx(whole["hits_by_layer"][rung], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta", "openai-community/gpt2"])
def test_a_transformers_vocabulary_is_its_whole_words(hub, model):
    words = set(hub(model).vocabulary())
    assert {"France", "walked", "1999"} < words and 30_000 < len(words) < 35_000
    assert words.isdisjoint(["ization", "<s>", ",", " France"])
