import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pytest
from gensim.models import KeyedVectors
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import relin
from helpers import one_to_one, random_vectors
from relin.measures import analogies, questions
from relin.measures.analogies import derange
from relin.measures.embedded import Embedded


def planted(size=20, dim=12, noise=1.0):
    relation = one_to_one(size)
    vectors = random_vectors(relation, dim)
    return relation, vectors | {t: vectors[h] + 1 + noise * vectors[t] for h, t in relation.pairs}


def value(relation, vectors, measure, **options):
    return relin.score(relation, vectors, measure, controls=(), **options)["value"][0]


def cosines(pairs, vectors):
    offsets = [vectors[tail] - vectors[head] for head, tail in pairs]
    return [a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in combinations(offsets, 2)]


def test_ocs_uses_first_tails_and_drops_self_pairs_and_unknown_words():
    relation, vectors = planted()
    extra = relin.Relation("r", [*relation.pairs, ("h0", "t5"), ("t1", "t1"), ("unknown", "t2")])
    assert value(extra, vectors, "ocs") == pytest.approx(np.mean(cosines(relation.pairs, vectors)))


def test_pcs_equals_the_roc_auc_where_the_shuffle_is_forced():
    relation = relin.Relation("r", [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y")])
    vectors = random_vectors(relation, 5)
    swapped = [(head, "y" if tail == "x" else "x") for head, tail in relation.pairs]
    scores = cosines(relation.pairs, vectors) + cosines(swapped, vectors)
    assert value(relation, vectors, "pcs") == pytest.approx(
        roc_auc_score([1] * 6 + [0] * 6, scores)
    )
    assert np.isnan(value(relin.Relation("r", relation.pairs[:3]), vectors, "pcs"))


def test_a_shuffle_gives_no_head_its_own_tail():
    tails = np.array([0] * 10 + [1] * 5 + [2, 3, 4, 5, 6])
    for seed in range(50):
        shuffled = derange(tails, np.random.default_rng(seed))
        assert (shuffled != tails).all()
        assert sorted(shuffled) == sorted(tails)


@pytest.mark.parametrize("others", [0, 200])
def test_3cosadd_equals_gensims(monkeypatch, tmp_path, others):
    monkeypatch.setattr(analogies, "BLOCK", 17)
    relation, vectors = planted()
    candidates = [f"c{n}" for n in range(others)]
    vectors |= zip(candidates, np.random.default_rng(1).normal(0.5, 1, (others, 12)), strict=True)
    keyed = KeyedVectors(12)
    keyed.add_vectors(list(vectors), list(vectors.values()))
    lines = [" ".join(one + other) for one, other in permutations(relation.pairs, 2)]
    (tmp_path / "q.txt").write_text("\n".join([": section", *lines]))
    expected, _ = keyed.evaluate_word_analogies(str(tmp_path / "q.txt"))
    assert 0.05 < expected < 0.95
    row = relin.score(relation, keyed, "3cosadd", candidates=candidates).iloc[0]
    assert (row["value"], row["candidates"]) == (pytest.approx(expected), 40 + others)


@pytest.mark.parametrize("newton_steps", [0, analogies.NEWTON_STEPS])
@pytest.mark.parametrize(("dim", "noise"), [(60, 3), (60, 5), (6, 1)])
def test_lrcos_equals_a_plain_leave_one_out(monkeypatch, dim, noise, newton_steps):
    monkeypatch.setattr(analogies, "BLOCK", 7)
    monkeypatch.setattr(analogies, "NEWTON_STEPS", newton_steps)
    relation, vectors = planted(15, dim, noise)
    unit = {word: vector / np.linalg.norm(vector) for word, vector in vectors.items()}
    right = []
    for head, tail in relation.pairs:
        words = [word for pair in relation.pairs if pair[0] != head for word in pair]
        model = LogisticRegression(tol=1e-8).fit([unit[word] for word in words], [0, 1] * 14)
        scores = {w: model.predict_proba([v])[0, 1] * (v @ unit[head]) for w, v in unit.items()}
        del scores[head]
        right.append(max(scores, key=scores.get) == tail)
    assert 0 < np.mean(right) < 1
    assert value(relation, vectors, "lrcos") == pytest.approx(np.mean(right))
    monkeypatch.setattr(questions, "MOST_HEADS", 9)
    by_row = np.array(right)[np.argsort(relation.heads)]
    for seed in range(3):
        expected = by_row[questions.sample(15, seed)].mean()
        assert value(relation, vectors, "lrcos", seed=seed) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("measure", "counts"),
    [
        ("pcs", "420 of 1,770 pairs of offsets"),
        ("3cosadd", "840 of 3,540 questions"),
        ("lrcos", "30 of 60 questions"),
    ],
)
def test_many_heads_give_a_fair_sample_that_says_so(monkeypatch, measure, counts):
    relation, vectors = planted(60)
    monkeypatch.setattr(questions, "MOST_HEADS", 60)
    whole = relin.score(relation, vectors, measure, controls=()).iloc[0]
    assert whole["note"] == ""
    monkeypatch.setattr(questions, "MOST_HEADS", 30)
    sampled = relin.sweep(relation, vectors, measure, seeds=range(30), controls=())
    assert set(sampled["note"]) == {f"from a seeded sample of {counts}"}
    assert sampled["value"].nunique() > 1
    assert sampled["value"].mean() == pytest.approx(whole["value"], abs=0.02)


@pytest.mark.parametrize("measure", ["3cosadd", "lrcos"])
def test_any_of_a_heads_tails_is_right(measure):
    relation, vectors = planted(noise=3)
    every = [(head, word) for head in relation.heads for word in relation.words]
    assert value(relation, vectors, measure) < 0.5
    assert value(relin.Relation("r", [*relation.pairs, *every]), vectors, measure) == 1


@pytest.mark.parametrize("measure", [analogies.three_cos_add, analogies.lrcos])
def test_the_candidates_are_never_copied_whole(measure):
    vectors = np.random.default_rng(0).standard_normal((50_000, 32), dtype=np.float32)
    data = Embedded(vectors, np.arange(20).reshape(10, 2), np.ones(len(vectors), dtype=bool))
    tracemalloc.start()
    measure(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.nbytes / 2


@pytest.mark.slow
def test_the_published_gpt2_figures(bats, hub):
    relations = bats.select(["Inflectional", "Encyclopedic"])
    gpt2 = hub("openai-community/gpt2", layer="input")
    means = relin.score(relations, gpt2, ["ocs", "pcs"], controls=()).pivot_table(
        "value", "group", "measure"
    )
    assert list(means["ocs"]) == pytest.approx([0.070546, 0.097463], abs=1e-5)
    assert list(means["pcs"]) == pytest.approx([0.5131, 0.6505], abs=0.003)


def test_another_spelling_of_a_relations_word_is_no_rival():
    relation, vectors = planted(noise=0.1)
    capitals = relin.Relation("r", [(head.upper(), tail.upper()) for head, tail in relation.pairs])
    expected = value(relation, vectors, "3cosadd")
    assert value(capitals, vectors, "3cosadd", candidates=list(vectors)) == expected > 0.9
