"""The hits, against a plain count, and the candidates that they are counted among."""

import numpy as np
import pandas as pd
import pytest
from decoders import LIKES, random_decoder
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge as ScikitRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

import relin
from helpers import one_to_one, random_relation, random_vectors
from planted import SHAPES, planted
from relin.embeddings.network import Network
from relin.measures.heldout import splits
from relin.measures.ridge import COSINE, Variant
from relin.verdicts import ladder
from relin.verdicts.task import blind_guess, retrieval_task


def stacked(layers):
    return {word: np.stack([layer[word] for layer in layers]) for word in layers[0]}


def curve(x, y, new, ridge, gamma):
    centre = KernelCenterer().fit(rbf_kernel(x, gamma=gamma))
    model = KernelRidge(alpha=ridge, kernel="precomputed")
    model.fit(centre.transform(rbf_kernel(x, gamma=gamma)), y - y.mean(axis=0))
    return y.mean(axis=0) + model.predict(centre.transform(rbf_kernel(new, x, gamma=gamma)))


@pytest.mark.parametrize("dim", [6, 120])
def test_ranks_answers_and_the_blind_guess_equal_a_count(dim, monkeypatch):
    """Some heads are tails too, in either letter case."""
    monkeypatch.setattr(ladder, "BLOCK", 5000)
    extra = [("h1", "h1"), ("h2", "h3"), ("h4", "H5"), ("h6", "H6"), ("h7", "h8"), ("h8", "h7")]
    relation = relin.Relation("r", [*random_relation(2, 25, 9).pairs, *extra])
    words = [*relation.words, *(f"w{n}" for n in range(60))]
    unit = np.random.default_rng(0).standard_normal((len(words), dim))
    for word in ["H5", "H6"]:
        unit[words.index(word)] = unit[words.index(word.lower())] + 0.1
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    pairs = np.array([(words.index(h), words.index(t)) for h, t in relation.pairs if h != t])
    heads, blind = sorted(set(pairs[:, 0])), []
    task = retrieval_task(
        relation.pairs, relation.words, relation.words, ladder.ladder(curves=True)
    )
    raw = unit * np.random.default_rng(1).uniform(0.5, 2, (len(words), 1))
    found = ladder.rank_tails(task, raw[heads].astype("f4"), raw.astype("f4"))

    for turn in (0, 1):
        for training, held in splits(pairs, 5, turn):
            seen = pairs[training]
            x = unit[np.unique(seen[:, 0])]
            y = np.array([unit[seen[seen[:, 0] == h, 1]].mean(0) for h in np.unique(seen[:, 0])])
            steps = [raw[seen[seen[:, 0] == h, 1]].mean(0) - raw[h] for h in np.unique(seen[:, 0])]
            rules = {
                COSINE: unit,
                ladder.UNSCALED_STEP: raw + np.mean(steps, axis=0),
                Variant(1.0, stretch=2): unit + 2 * (y - x).mean(axis=0),
                Variant(0.0, 1): ScikitRidge(1).fit(x, y).predict(unit),
                Variant(1.0, 1): unit + ScikitRidge(1).fit(x, y - x).predict(unit),
                Variant(1.0, 3, stretch=2): unit + 2 * ScikitRidge(3).fit(x, y - x).predict(unit),
                Variant(1.0, 0.3, 0.5): unit + curve(x, y - x, unit, 0.3, 0.5),
                Variant(0.0, 0.1, 2): curve(x, y, unit, 0.1, 2),
            }
            for head in set(pairs[held, 0]):
                right, row = set(pairs[pairs[:, 0] == head, 1]), heads.index(head)
                known = pairs[np.isin(pairs[:, 1], seen[:, 1]), 1]
                blind.append(pd.Series(known).mode().min() in right)
                for variant, guesses in rules.items():
                    order = [
                        word
                        for word in np.argsort(-unit @ guesses[head])
                        if word in right or words[word].lower() != words[head]
                    ]
                    place = turn, task.variants.index(variant), row
                    assert found.ranks[place] == 1 + [word in right for word in order].index(True)
                    assert found.answers[place] == order[0]
    assert blind_guess(task).mean() == pytest.approx(np.mean(blind))


def test_the_blind_guess_is_no_worse_than_chance():
    relation = relin.Relation("r", SHAPES["many-to-one"](100))
    assert relin.diagnose(relation, "random:4")["blind_hits"][0] == 0.25


def test_explained_is_what_the_mean_step_takes_off_the_held_out_steps():
    relation, vectors = planted("offset", size=40)
    pairs = np.array([list(map(relation.words.index, pair)) for pair in relation.pairs])
    unit = np.array([vectors[word] for word in relation.words])
    unit -= unit.mean(axis=0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    steps = unit[pairs[:, 1]] - unit[pairs[:, 0]]
    left = sum(
        ((steps[held] - steps[training].mean(axis=0)) ** 2).sum()
        for turn in (0, 1)
        for training, held in splits(pairs, 5, turn)
    )
    explained = relin.diagnose(relation, vectors)["explained"][0]
    assert explained == pytest.approx(1 - left / 2 / (steps**2).sum(), abs=1e-4)


def test_the_layer_that_holds_the_relation_is_chosen():
    relation, vectors = planted("linear", size=60, dim=8, noise=0.1)
    layers = [random_vectors(relation, 8), vectors, random_vectors(relation, 8, 1)]
    row = relin.diagnose(relation, stacked(layers), details=True).iloc[0]
    first, second, third = row["hits_by_layer"]["linear"].values()
    assert row["layer"] == 1 and row["linear_hits"] == second > 0.9 > 0.1 > max(first, third)


def test_choosing_a_layer_earns_little_on_noise():
    """With four tails, chance is at most 0.25. The best layer on the test heads is far above."""
    relation, chosen, best = relin.Relation("r", SHAPES["many-to-one"](60)), [], []
    for seed in range(8):
        noise = stacked([random_vectors(relation, 32, [seed, n]) for n in range(13)])
        row = relin.diagnose(relation, noise, seed=seed, details=True, control_seeds=1).iloc[0]
        chosen.append(row["linear_hits"]), best.append(max(row["hits_by_layer"]["linear"].values()))
    assert np.mean(chosen) < 0.3 < np.mean(best)


def test_a_pairs_reverse_has_no_say_in_its_layer():
    """Each layer holds one pair of twins, and none holds another, so nothing can be foreseen."""
    relation, layers = relin.Relation("r", SHAPES["symmetric"](20)), []
    for layer in range(10):
        layers.append(vectors := dict(zip(relation.heads, np.eye(20), strict=True)))
        vectors[f"w{2 * layer}"] = vectors[f"w{2 * layer}"] + vectors[f"w{2 * layer + 1}"]
    row = relin.diagnose(relation, stacked(layers), details=True).iloc[0]
    assert min(row["hits_by_layer"]["similarity"].values()) == pytest.approx(0.1)
    assert row["similarity_hits"] == 0


def test_the_verdict_is_the_same_whether_each_late_layer_is_searched_in_full(tmp_path, monkeypatch):
    random_decoder(tmp_path)
    monkeypatch.setattr("relin.verdicts.candidates.BACKGROUND", 2)
    monkeypatch.setattr("relin.verdicts.candidates.NEIGHBOURS", 0)
    parts = [relin.Relation(str(n), LIKES.pairs[n : n + 12]) for n in range(0, 18, 2)]
    lazy, full = (relin.diagnose(parts, tmp_path, details=True, by_layer=b) for b in (False, True))
    same = lazy.columns.drop(["hits_by_layer", "bounds_by_layer"])
    pd.testing.assert_frame_equal(lazy[same], full[same])
    early, late = (relin.diagnose(parts[0], tmp_path, layer=n)["candidates"][0] for n in (1, 2))
    assert late > 2 * early


@pytest.mark.parametrize("by_layer", [False, True])
def test_a_further_candidate_is_read_once_and_no_deeper_than_needed(
    tmp_path, cache, monkeypatch, by_layer
):
    random_decoder(tmp_path, num_hidden_layers=8)
    monkeypatch.setattr("relin.verdicts.candidates.BACKGROUND", 2)
    monkeypatch.setattr("relin.verdicts.candidates.NEIGHBOURS", 0)
    reads, run = [], Network.run

    def noted(network, texts, reading, layers):
        if len(texts) > 1 and "input" not in layers:
            reads.extend((text, max(layer % 9 for layer in layers)) for text in texts)
        return run(network, texts, reading, layers)

    monkeypatch.setattr(Network, "run", noted)
    relin.diagnose(relin.Relation("a", LIKES.pairs[:12]), tmp_path, details=True, by_layer=by_layer)
    texts, depths = zip(*reads, strict=True)
    assert len(texts) == len(set(texts))
    assert (min(depths) == 8) == by_layer


def with_decoys_for_tails():
    """A perfect offset, and for each tail a word that lies nearer to every guess than it does."""
    relation, vectors = planted("offset", size=60, noise=0.5)
    step = np.mean([vectors[tail] - vectors[head] for head, tail in relation.pairs], axis=0)
    return relation, vectors, {f"near {h}": vectors[h] + step for h in relation.heads}


def test_neighbours_in_the_vocabulary_are_candidates():
    relation, vectors, near = with_decoys_for_tails()
    far = random_vectors(one_to_one(6000), 24)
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
    assert (
        list(guesses["right"])
        == list(guesses["hits"] == 1)
        == list(guesses["guess"] == guesses["tail"])
    )
    assert 0.3 < guesses["hits"].mean() == pytest.approx(row["hits"]) and row["hits"] < 0.95
    assert list(guesses["unseen"]) == [True] * 38 + [False] * 20
    assert row["unseen_hits"] == pytest.approx(guesses["hits"][:38].mean())
    assert (row["unseen_share"], row["heads_asked"], row["heads"]) == (38 / 58, 58, 59)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "name", "layers"),
    [("openai-community/gpt2", "L08", [1, 6, 9, 12]), ("roberta", "D02", [9, 11])],
)
def test_the_candidates_give_the_hits_of_the_whole_vocabulary(bats, hub, model, name, layers):
    """Ten neighbours would give up to 0.07 too much at the late layers."""
    relation = relin.load_relations().select(name)
    asked = {"layers": layers, "control_seeds": 1, "details": True}
    own, expected = (
        relin.diagnose(relation, model, candidates=more, **asked)["hits_by_layer"][0]
        for more in ([], hub(model).vocabulary())
    )
    for rule in ["similarity", "offset", "linear"]:
        assert own[rule] == pytest.approx(expected[rule], abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta", "openai-community/gpt2"])
def test_a_transformers_vocabulary_is_its_whole_words(hub, model):
    words = set(hub(model).vocabulary())
    assert {"France", "walked", "1999"} < words and 30_000 < len(words) < 35_000
    assert words.isdisjoint(["ization", "<s>", ",", " France"])
