"""Lookups, made-up affixes and bent offsets get no form that they lack. Hits may still rise."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge

import relin
from helpers import random_relation
from planted import named, planted
from relin.measures.heldout import splits
from relin.verdicts import ladder
from relin.verdicts.task import retrieval_task

FORMS = ["offset", "linear", "nonlinear"]


def classes(seed, count, renamed, heads=100, dim=24, noise=0.6):
    """Heads are their tails rotated and blurred. Renamed, the tails' vectors say nothing."""
    rng = np.random.default_rng(seed)
    tails, names = rng.standard_normal((2, count, dim))
    turn, of_head = ortho_group.rvs(dim, random_state=rng), rng.integers(count, size=heads)
    relation = relin.Relation("r", [(f"h{n}", f"t{tail}") for n, tail in enumerate(of_head)])
    vectors = {f"t{n}": each for n, each in enumerate(names if renamed else tails)}
    blurred = (tails[of_head] + noise * rng.standard_normal((heads, dim))) @ turn
    return relation, vectors | dict(zip(relation.heads, blurred, strict=True))


def test_the_classifiers_answers_are_those_of_one_hot_targets():
    relation, rng = random_relation(3, 40, 7), np.random.default_rng(0)
    relation = relin.Relation("r", dict(relation.pairs).items())
    words = list(relation.words)
    unit = rng.standard_normal((len(words), 12))
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    pairs = np.array([(words.index(h), words.index(t)) for h, t in relation.pairs])
    heads, task = sorted(pairs[:, 0]), retrieval_task(relation.pairs, words, words, ladder.ladder())
    found = ladder.rank_tails(task, unit[heads].astype("f4"), unit.astype("f4"))
    agree = []
    for training, held in splits(pairs, 5, 0):
        x, labels = unit[pairs[training, 0]], pd.get_dummies(pairs[training, 1])
        new, rows = unit[pairs[held, 0]], [heads.index(head) for head in pairs[held, 0]]
        by_ridge = labels.columns[Ridge(1).fit(x, labels).predict(new).argmax(axis=1)]
        by_nearest = pairs[training, 1][(new @ x.T).argmax(axis=1)]
        for fit, expected in [((None, 1), by_ridge), (None, by_nearest)]:
            place = 0, task.variants.index(ladder.Classifier(fit)), rows
            agree += list(found.answers[place] == expected)
            assert list(found.ranks[place] == 1) == list(found.answers[place] == pairs[held, 1])
    assert len(agree) == 2 * len(heads) and all(agree)


@pytest.mark.parametrize("seed", range(3))
def test_a_lookup_is_a_classifier(seed):
    table = relin.diagnose(*classes(seed, 5, renamed=True), details=True)
    row = table.iloc[0]
    assert row["verdict"] == "classifier" and min(row["linear_hits"], row["hits"]) > 0.9
    assert "class can be read" in relin.describe(table)[0]
    assert set(relin.by_head(table)["guess"]) <= {f"t{n}" for n in range(5)}


def test_a_matrix_that_finds_new_tails_beats_the_classifier():
    found = [relin.diagnose(*classes(0, 150, renamed)).iloc[0] for renamed in (False, True)]
    assert found[0]["verdict"] == "linear" and found[0]["over_classifier_hits_low"] > 0.1
    assert found[1]["verdict"] not in FORMS


@pytest.mark.slow
@pytest.mark.parametrize(("count", "noise"), [(6, 2), (20, 1.2), (45, 0.6)])
def test_lookups_seldom_get_a_form(count, noise):
    """None of these cases set the factor that widens a lead over the classifier."""
    cases = (classes(seed, count, renamed=True, noise=noise) for seed in range(80))
    table = pd.concat(relin.diagnose(*case, control_seeds=1) for case in cases)
    print(count, table["verdict"].value_counts().to_dict())
    assert table["verdict"].isin(FORMS).mean() <= 0.05


def low_rank_offset(seed):
    rng = np.random.default_rng(seed)
    heads = rng.standard_normal((120, 6)) @ rng.standard_normal((6, 64)) / np.sqrt(6)
    blurs = 0.3 * rng.standard_normal((2, 120, 64))
    return named("r", heads + blurs[0], heads + rng.standard_normal(64) + blurs[1])


def test_an_offset_on_heads_of_low_rank_is_no_matrix():
    found = [relin.diagnose(*low_rank_offset(seed))["verdict"][0] for seed in range(10)]
    assert found.count("offset") >= 9


def test_a_ranker_takes_the_step_between_the_vectors_as_they_are(tmp_path):
    relation, vectors = low_rank_offset(0)
    new, seen = relation.split(30)
    ranker = relin.Ranker(seen, vectors)
    ranker.save(tmp_path / "r")
    centred = {word: vector - ranker.centre for word, vector in vectors.items()}
    step = np.mean([centred[tail] - centred[head] for head, tail in seen.pairs], axis=0)
    head, tails = new.heads[0], np.array([centred[tail] for tail in new.tails])
    tails /= np.linalg.norm(tails, axis=1, keepdims=True)
    expected = [new.tails[n] for n in np.argsort(-tails @ (centred[head] + step))]
    for each in [ranker, relin.Ranker.load(tmp_path / "r", vectors)]:
        ranked = each.rank(head, new.tails)
        assert list(ranked["tail"]) == expected
        pair = np.append(centred[head] / each.head_length, tails[new.tails.index(expected[0])])
        assert np.linalg.norm(each.operator @ pair + each.bias) == pytest.approx(ranked.iloc[0, 1])
        assert each.score(new)["hits"][0] > 0.85


class Pieces:
    """A known word is one token where a text starts with it. The rest is cut into threes."""

    def __init__(self, words):
        self.words = set(words)

    def tokens(self, texts):
        return [[token for word in text.split() for token in self._cut(word)] for text in texts]

    def _cut(self, word):
        stem = max((each for each in self.words if word.startswith(each)), key=len, default="")
        rest = word.removeprefix(stem)
        return [stem] * bool(stem) + [f"#{rest[n : n + 3]}" for n in range(0, len(rest), 3)]

    def embed(self, texts):
        """It has learnt that a word after zog or before vok is still that word."""
        noise = relin.load_embedder("random:64").embed
        stems = [text.removeprefix("zog").removesuffix("vok").strip() for text in texts]
        has_affix = np.array([stem != text for stem, text in zip(stems, texts, strict=True)])
        return noise(stems) + has_affix[:, None] * noise(["affix"])


@pytest.mark.parametrize("template", ["zog{}", "{}vok"])
def test_a_made_up_affix_is_given_away_by_its_tokens(template):
    heads = relin.load_relations("extension")["I01"].heads
    relation = relin.Relation("r", [(head, template.format(head)) for head in heads])
    row = relin.diagnose(relation, Pieces(heads)).iloc[0]
    assert row["verdict"] == "tokens" and row["offset_hits"] == 1
    whole = relin.diagnose(relation, Pieces([*heads, *relation.tails])).iloc[0]
    assert whole["verdict"] == "offset"


class Recut(Pieces):
    """It cuts a word anew before the suffix, as tokenizers often do."""

    def _cut(self, word):
        is_cut = word.endswith("vok") and word not in self.words
        return [f"#{word[:2]}", f"#{word[2:]}"] if is_cut else super()._cut(word)


@pytest.mark.parametrize(("whole", "verdict"), [(0, "tokens"), (15, "offset")])
def test_a_suffix_that_changes_the_cut_counts_only_by_its_whole_words(whole, verdict):
    heads = relin.load_relations("extension")["I01"].heads
    relation = relin.Relation("r", [(head, f"{head}vok") for head in heads])
    row = relin.diagnose(relation, Recut([*heads, *relation.tails[:whole]])).iloc[0]
    assert row["tokens_hits"] == pytest.approx(1 - whole / 50, abs=0.03)
    assert row["verdict"] == verdict and row["offset_hits"] == 1


def test_a_rule_that_finds_whole_words_is_named_though_tokens_find_more_of_the_others():
    heads = relin.load_relations("extension")["I01"].heads
    relation = relin.Relation("r", [(head, f"{head}vok") for head in heads])
    model = Recut([*heads, *relation.tails[:6]])
    known, noise = model.embed, relin.load_embedder("random:64").embed
    lost = set(relation.tails[-8:])
    model.embed = lambda texts: np.where([[t in lost] for t in texts], noise(texts), known(texts))
    row = relin.diagnose(relation, model).iloc[0]
    assert row["verdict"] == "offset" and row["hits"] < row["tokens_hits"]


@pytest.mark.slow
def test_made_up_suffixes_get_no_form_in_a_real_model(hub):
    hub(model := "openai-community/gpt2")
    heads = relin.load_relations("wordnet")["synonym"].sample(100).heads
    lists = [relin.Relation(end, [(h, h + end) for h in heads]) for end in ["esk", "aib", "ekvq"]]
    assert set(relin.diagnose(lists, model, layer="input")["verdict"]) == {"tokens"}


def test_hits_are_rising_while_more_heads_help():
    """A rotation of 24 dimensions takes dozens of heads to learn. An offset takes a few."""
    few, many = (relin.diagnose(*planted("linear", size=n, noise=0.8)) for n in (60, 400))
    assert few["rising"][0] and "still rising" in relin.describe(few)[0]
    assert few["linear_hits"][0] + 0.1 < many["linear_hits"][0] and not many["rising"][0]
    assert not relin.diagnose(*planted("offset", size=35, noise=1))["rising"][0]
    full = relin.diagnose(*planted("linear", size=35, noise=0.2)).iloc[0]
    assert full["gain"] > 0.2 and full["hits"] > 0.95 and not full["rising"]
    assert not relin.diagnose(planted("linear")[0], "random:24")["rising"][0]


@pytest.mark.slow
def test_lookups_that_others_made_get_no_form(reference, hub):
    hub("roberta")
    verdicts = relin.diagnose(reference / "lookups", "roberta").set_index("relation")["verdict"]
    assert verdicts.pop("nonsense-prefix-100") == "tokens"
    assert list(verdicts) == ["classifier"] * 3
