"""Fitting on one relation and testing on another, the user's own rules, and the tidy tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from decoders import LIKES, WORDS, random_decoder, trained_decoder
from sklearn.linear_model import Ridge
from transformers import AutoModelForCausalLM

import relin
from helpers import random_vectors
from planted import planted
from relin.kit import draw_ladder

RULES = ["similarity_hits", "offset_hits", "linear_hits", "classifier_hits"]


def mean_step(heads, tails, new):
    return new + (tails - heads).mean(axis=0)


def ridge(heads, tails, new):
    return Ridge(1).fit(heads, tails).predict(new)


@pytest.mark.parametrize("form", ["offset", "linear"])
def test_a_rule_transfers_to_its_own_relation_and_not_to_another(form):
    (relation, vectors), (other, more) = planted(form, size=140), planted(form, seed=1, size=40)
    new, training = relation.split(40)
    tests = [replace(new, name="new"), other]
    table = relin.diagnose(training, vectors | more, test=tests).set_index("test")
    assert (table.loc["new", "verdict"], table.loc["new", "heads"]) == (form, 100)
    assert table.loc[other.name, "verdict"] not in ("offset", "linear", "nonlinear")
    assert list(table["heads_asked"]) == [40, 40]
    assert f"tested on {other.name}," in relin.describe(table.reset_index())[1]


def test_a_test_gives_the_hits_of_a_plain_fit():
    relation, vectors = planted("linear", size=90, noise=0.8)
    new, training = relation.split(50)
    table = relin.diagnose(training, vectors, test=new, rules={"ridge": ridge}, details=True)
    words = list(vectors)
    unit = np.array(list(vectors.values())) - np.mean(list(vectors.values()), axis=0)
    unit = pd.DataFrame(unit / np.linalg.norm(unit, axis=1, keepdims=True), words)
    sides = (
        unit.loc[list(each)].to_numpy() for each in (training.heads, training.tails, new.heads)
    )
    scores = pd.DataFrame(ridge(*sides) @ unit.to_numpy().T, new.heads, words)
    right = [scores.loc[head].drop(head).idxmax() == tail for head, tail in new.pairs]
    assert 0.1 < table["ridge_hits"][0] == pytest.approx(np.mean(right)) and not all(right)
    assert table["pairs"][0] == new.pairs and list(relin.by_head(table)["head"]) == list(new.heads)


def test_a_tests_heads_are_in_no_training_and_choose_no_layer():
    """One layer has the training pairs' rule. The other has it for the test's pairs alone."""
    relation, vectors = planted("offset", size=80, noise=0.1)
    (new, training), noise = relation.split(60), random_vectors(relation, 24)
    stack = {w: [noise[w], v] if w in training.words else [v, noise[w]] for w, v in vectors.items()}
    mirrored = replace(training, pairs=(*training.pairs, *((t, h) for h, t in new.pairs[:3])))
    sizes = []

    def spy(heads, tails, new_heads):
        sizes.append((len(heads), len(new_heads)))
        return new_heads

    row = relin.diagnose(mirrored, stack, test=new, rules={"spy": spy}).iloc[0]
    assert row["layer"] == 1 and "3 training heads are not fitted" in row["note"]
    assert row["offset_hits"] < 0.1 and max(sizes) == (20, 60)
    assert relin.diagnose(new, stack)[["layer", "hits"]].values.tolist() == [[0, 1]]


def test_a_head_that_is_in_training_is_not_asked():
    relation, vectors = planted("offset", size=60)
    training = relin.Relation("a", relation.pairs[:40])
    again = [(head.upper(), tail) for head, tail in relation.pairs[:5]]
    twin = vectors | {"twin": vectors[relation.heads[5]]}
    test = relin.Relation("b", [*again, ("twin", relation.tails[5]), *relation.pairs[36:]])
    row = relin.diagnose(training, twin, test=test).iloc[0]
    assert row["heads_asked"] == 20 and "left out 10 of the test's heads" in row["note"]
    few = relin.diagnose(training, vectors, test=relin.Relation("c", relation.pairs[:45])).iloc[0]
    assert few["verdict"] == "too few" and "5 new heads" in few["note"]


class Strict:
    """It has no vector at all for a word that it does not know. A word's tokens are its halves."""

    def __init__(self, vectors):
        self.vectors, self.knows = vectors, vectors.__contains__

    def embed(self, texts):
        return np.array([self.vectors[text] for text in texts])

    def tokens(self, texts):
        return [[text[: len(text) // 2], text[len(text) // 2 :]] for text in texts]


def test_a_model_is_asked_only_for_words_that_it_knows():
    relation = relin.Relation("r", [(f"word{n}", f"anword{n}") for n in range(40)])
    model, (new, training) = Strict(random_vectors(relation, 8)), relation.split(20)
    training, new = (replace(r, pairs=(*r.pairs, (r.heads[0] * 2, "x"))) for r in (training, new))
    row = relin.diagnose(training, model, test=new).iloc[0]
    assert row["heads_asked"] == 20 and "left out 2 of its 42 pairs" in row["note"]


def test_a_tests_heads_do_not_move_the_centre_of_heads_that_are_read_apart():
    relation, vectors = planted("similarity", size=120)
    (new, training), found = relation.split(90), []
    for shift in (0, 5):
        stack = {w: [v + shift * (w in new.heads[30:]), v] for w, v in vectors.items()}
        sides = {"head": {"layer": 0}, "tail": {"layer": 1}}
        table = relin.diagnose(training, stack, test=new, details=True, **sides)
        found.append(list(relin.by_head(table)["similarity_hits"][:30]))
    assert found[0] == found[1] and np.mean(found[0]) > 0.8


def test_a_rankers_score_asks_no_twin_and_its_own_words_make_no_test_hard():
    relation, vectors = planted("offset", size=530)
    new, training = relation.split(20)
    model = Strict(vectors | {f"{head}é": vectors[head] for head in training.heads})
    ranker = relin.Ranker(training, model)
    twins = [(f"{head}é", tail) for head, tail in training.pairs[:15]]
    row = ranker.score(replace(new, pairs=(*new.pairs, *twins))).iloc[0]
    assert (row["heads"], row["candidates"], row["easy"]) == (20, 1060, True)


def test_a_relation_that_is_its_own_test_is_cross_validated():
    (one, vectors), (other, more) = planted("offset", size=30), planted("linear", size=30)
    matrix = relin.diagnose([one, other], vectors | more, test=[one, other])
    alone = relin.diagnose([one, other], vectors | more)
    np.testing.assert_array_equal(matrix.query("relation == test")[RULES], alone[RULES])


def test_the_blind_guess_knows_a_tests_commonest_tail():
    """Training has only a word beside that tail, so a rule that ignores the head finds it."""
    training = relin.Relation("a", [(f"a{n}", "Spanish" if n % 9 else "Dutch") for n in range(40)])
    test = relin.Relation("b", [(f"b{n}", "Spanisch" if n % 4 else "Deutsch") for n in range(40)])
    vectors = random_vectors(relin.Relation("both", training.pairs + test.pairs), 24)
    row = relin.diagnose(training, vectors, test=test).iloc[0]
    assert (row["blind_hits"], row["verdict"]) == (0.75, "undetected")


def test_a_cached_verdict_is_that_of_its_own_test(tmp_path):
    (relation, vectors), (other, more) = planted("offset", size=60), planted("linear", size=20)
    new, training = relation.split(20)
    both = vectors | more
    np.savez(path := tmp_path / "v.npz", words=list(both), vectors=list(both.values()))
    found = [relin.diagnose(training, path, test=each).iloc[0] for each in (new, other, None)]
    assert [(row["heads_asked"], row["hits"] > 0.8) for row in found] == [
        (20, True),
        (20, False),
        (40, True),
    ]
    for rule, hits in [(mean_step, 1), (lambda heads, tails, new: -new, 0)]:
        assert round(relin.diagnose(training, path, rules={"own": rule})["own_hits"][0]) == hits


def test_own_rules_get_hits_intervals_and_leads_and_change_no_verdict():
    relation, vectors = planted("offset", noise=1.2)
    rules = {"step": mean_step, "same": lambda heads, tails, new: 1e-9 * new}
    table = relin.diagnose(relation, vectors, rules=rules, details=True)
    row, plain = table.iloc[0], relin.diagnose(relation, vectors)
    pd.testing.assert_frame_equal(table[plain.columns], plain)
    assert row["same_hits"] == row["similarity_hits"] < row["step_hits_low"] < row["step_hits"]
    assert row["same_over_similarity_hits_low"] < 0 < row["step_over_similarity_hits_low"]
    assert relin.by_layer(table).set_index("rule")["hits"]["step"] == row["step_hits"]
    assert "step" in [line.get_label() for line in draw_ladder(table).axes[0].lines]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([mean_step], "Expected rules as"),
        ({"linear": mean_step}, "cannot be named 'linear'"),
        ({"untrained": mean_step}, "cannot be named 'untrained'"),
        ({"mine": lambda heads, tails, new: 1 / 0}, "'mine' raised ZeroDivisionError"),
        ({"mine": lambda heads, tails, new: tails}, "'mine'.*a tail for each new head"),
    ],
)
def test_a_bad_rule_is_refused(rules, cause):
    with pytest.raises(relin.RelinError, match=cause):
        relin.diagnose(*planted("offset", size=20), rules=rules)


class Cut:
    """Vectors in which some words are two tokens."""

    def __init__(self, vectors, long):
        self.embed, self.long = relin.load_embedder(vectors).embed, set(long)

    def tokens(self, texts):
        return [[text, text * 2] if text in self.long else [text] for text in texts]


def test_the_sentence_gives_a_gap_by_tokens_only_where_there_is_one():
    relation, vectors = planted("offset", size=90, noise=0.1)
    lost = relation.tails[:30]
    vectors |= {word: own for word, own in random_vectors(relation, 24).items() if word in lost}
    table = relin.diagnose(relation, Cut(vectors, lost), details=True)
    hits = relin.by_head(table).groupby("tokens")["hits"].mean()
    assert hits[1] > 0.9 and hits[2] < 0.1
    expected = f"{hits[1]:.2f} on the 60 heads whose tail is one token, and {hits[2]:.2f} on the"
    assert expected in relin.describe(table)[0]
    unrelated = relin.diagnose(relation, Cut(vectors, relation.tails[::3]))
    assert "one token" not in relin.describe(unrelated)[0]


def test_a_head_is_known_if_the_decoder_continues_its_prompt_with_the_tail(tmp_path):
    model = AutoModelForCausalLM.from_pretrained(trained_decoder(tmp_path))
    ids = [
        [WORDS.index(word) for word in ["<s>", "the", head, "likes", "a"]] for head in LIKES.heads
    ]
    said = [WORDS[token] for token in model(torch.tensor(ids)).logits[:, -1].argmax(-1)]
    tails = [word if n % 3 else "big" for n, word in enumerate(said)]
    relation = replace(LIKES, pairs=tuple(zip(LIKES.heads, tails, strict=True)))
    table = relin.diagnose(
        relation, tmp_path, details=True, template="prompt", pooling="prompt_end"
    )
    heads = relin.by_head(table)
    assert list(heads["known"]) == [n % 3 > 0 for n in range(30)]
    assert table["known_hits"][0] == pytest.approx(heads.query("known")["hits"].mean())
    assert "known" not in relin.by_head(relin.diagnose(relation, tmp_path, details=True))


def test_a_table_by_layer_has_each_layers_own_hits(tmp_path):
    random_decoder(tmp_path)
    layers = relin.by_layer(relin.diagnose(LIKES, tmp_path, details=True))
    alone = relin.diagnose(LIKES, tmp_path, layer=1, details=True).iloc[0]
    row = layers.query("layer == 1 and rule == 'linear'").iloc[0]
    assert (row["hits"], row["low"], row["high"]) == (
        alone["linear_hits"],
        *alone["bounds"]["linear"],
    )
    for table in [relin.diagnose(LIKES, tmp_path, details=True, by_layer=False), alone.to_frame()]:
        with pytest.raises(relin.RelinError, match="details=True"):
            relin.by_layer(table)


def test_a_split_keeps_each_head_with_all_its_tails():
    relation = relin.load_relations("extension")["L06"]
    drawn, rest = relation.split(10)
    assert len(drawn.heads) == 10 and set(drawn.heads).isdisjoint(rest.heads)
    assert sorted(drawn.pairs + rest.pairs) == sorted(relation.pairs)
    with pytest.raises(relin.RelinError, match="it has only 10"):
        drawn.split(10)


@pytest.mark.slow
def test_in_a_real_model_the_plurals_rule_finds_no_past_tense(hub):
    relations = relin.load_relations("extension")
    ranker = relin.Ranker(relations["I01"], hub("roberta"), layer="input")
    tests = relations.select(["I02", "I07"])
    table = relin.diagnose(relations["I01"], "roberta", layer="input", test=tests).set_index("test")
    assert table.loc["I02", "offset_hits"] > 0.8 and table.loc["I07", "offset_hits"] < 0.2
    for name, test in tests.items():
        hits = ranker.score(test).set_index("rule")["hits"]
        assert hits["ranker"] == pytest.approx(table.loc[name, "offset_hits"], abs=0.05)
