import numpy as np
import pytest
from scipy.stats import ortho_group
from sklearn.linear_model import Ridge as SklearnRidge

import relin
from helpers import THREE, one_to_one, random_relation, random_vectors
from relin.measures import ridge
from relin.measures.heldout import Fold, splits
from relin.measures.ridge import Ridge, Variant
from relin.scoring.vectors import Lookup, look_up

ALL = ["heldout", "cosine", "offset"]
SHAPES = {
    "one-to-one": one_to_one(60).pairs,
    "symmetric": [(f"w{n}", f"w{n ^ 1}") for n in range(60)],
    "skewed": [(f"h{n}", "common" if n % 3 else f"t{n % 12}") for n in range(60)],
}


def rotation(size=120, dim=16, noise=0.0, seed=0):
    """Tails are their heads turned by a rotation of trace 0, so their cosine says nothing."""
    rng, relation = np.random.default_rng(seed), one_to_one(size)
    basis = ortho_group.rvs(dim, random_state=rng)
    turn = basis @ np.kron(np.eye(dim // 2), [[0, -1], [1, 0]]) @ basis.T
    vectors = random_vectors(relation, dim, seed)
    for head, tail in relation.pairs:
        vectors[tail] = turn @ vectors[head] + noise * rng.standard_normal(dim)
    return relation, vectors


def values(relation, vectors):
    return relin.score(relation, vectors, ALL, controls=()).set_index("measure")["value"]


@pytest.mark.parametrize("shape", SHAPES)
def test_noise_is_at_chance(shape):
    relation = relin.Relation(shape, SHAPES[shape])
    table = relin.sweep(relation, "random:32", ALL, seeds=range(30), controls=())
    assert list(table.groupby("measure")["value"].mean()) == pytest.approx([0.5] * 3, abs=0.03)
    assert ((table["low"] <= 0.5) & (table["high"] >= 0.5)).mean() > 0.9


def test_a_planted_rotation_is_found_where_the_cosine_is_blind():
    found = values(*rotation())
    assert found["heldout"] > 0.97
    assert found["cosine"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("dim", [6, 60])
def test_the_auc_equals_a_count_of_triples(dim):
    relation = random_relation(0, 24, 9)
    vectors = random_vectors(relation, dim)
    data = look_up(relation, Lookup(relin.load_embedder(vectors))).embedded()
    related, wins = set(map(tuple, data.pairs)), {name: [] for name in ALL}
    for training, held in splits(data.pairs, 5, 0):
        pairs = data.pairs[training]
        unit = data.vectors - data.vectors[np.unique(pairs)].mean(axis=0)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        shifts = [unit[pairs[pairs[:, 0] == h, 1]].mean(0) - unit[h] for h in set(pairs[:, 0])]
        expected = {"cosine": unit, "offset": unit + np.mean(shifts, axis=0)}
        expected["heldout"] = ridge.linear(unit, pairs, unit, 0)
        for head, tail in data.pairs[held]:
            for other in {h for h in data.pairs[held, 0] if (h, tail) not in related}:
                for name, guess in expected.items():
                    near, far = np.linalg.norm(guess[[head, other]] - unit[tail], axis=1)
                    wins[name].append(near < far)
    assert dict(values(relation, vectors)) == pytest.approx(
        {n: np.mean(w) for n, w in wins.items()}
    )


@pytest.mark.parametrize("heads", [1, 2, 7, 8, 33])
def test_sorting_and_blocks_count_each_triple_once_with_ties_as_half(monkeypatch, heads):
    monkeypatch.setattr("relin.measures.heldout.BLOCK", 40)
    rng = np.random.default_rng(heads)
    related = rng.random((heads, 6)) < 0.3
    related[:, 0] = True
    pairs = rng.permutation(np.argwhere(related))
    words = np.zeros((heads + 6, 2))
    tails, expected = rng.integers(-1, 2, (6, 2)) / 3, rng.integers(-1, 2, (heads, 2)) / 3
    distances = ((expected[:, None] - tails) ** 2).sum(axis=2).round(9)
    counts = np.zeros((2, len(pairs), heads))
    for n, (head, tail) in enumerate(pairs):
        for other in np.flatnonzero(~related[:, tail]):
            lead = np.sign(distances[other, tail] - distances[head, tail])
            counts[:, n, other] = 1, (1 + lead) / 2
    fold, words[heads:] = Fold(pairs + [0, heads]), tails
    for guesses in (1, 50):  # a large stack is counted by sorting
        assert set(fold.wins(words, np.array([expected] * guesses))) == {counts[1].sum()}
    for tally, count in zip(fold.tally(words, expected), counts, strict=True):
        np.testing.assert_array_equal(tally.by_pair, count.sum(axis=1))
        np.testing.assert_array_equal(tally.by_rival, count.sum(axis=0))


@pytest.mark.parametrize("dim", [5, 50])
def test_the_ridge_equals_scikit_learns(dim):
    heads, tails, new = np.random.default_rng(0).standard_normal((3, 20, dim))
    pairs = np.arange(2 * len(heads)).reshape(2, -1).T
    (found,) = Ridge(pairs, pairs.size).predict(np.vstack([heads, tails]), new, [Variant(1.0, 3)])
    expected = new + SklearnRidge(alpha=3).fit(heads, tails - heads).predict(new)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
@pytest.mark.parametrize("standardise", [False, True])
def test_nothing_is_learnt_from_a_held_out_head(standardise):
    """Spoil the first fold's heads: what its predictor is trained on must not change."""
    relation = relin.Relation("symmetric", SHAPES["symmetric"])
    vectors, trained_on = random_vectors(relation, 8), []
    data = look_up(relation, Lookup(relin.load_embedder(vectors))).embedded()
    folds = list(splits(data.pairs, 5, 0))
    assert (sum(held for _, held in folds) == 1).all()

    def spy(heads, tails, new_heads):
        trained_on.append(np.hstack([heads, tails]))
        return new_heads

    spoiled = {data.words[row]: 1e3 * data.vectors[row] for row in data.pairs[folds[0][1], 0]}
    for table in (vectors, vectors | spoiled):
        measure = relin.Measure.from_predictor(spy)
        relin.score(relation, table, measure, controls=(), standardise=standardise)
    np.testing.assert_array_equal(trained_on[0], trained_on[5])
    assert not np.allclose(trained_on[1], trained_on[6])


@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
def test_ties_count_half_and_the_order_of_rows_does_not_matter():
    relation, vectors = rotation(30, noise=1)
    alike = random_vectors(relation, 3) | dict.fromkeys(relation.heads, np.ones(3))
    assert list(values(relation, alike)) == [0.5] * 3
    reordered = relin.Relation("r", relation.pairs[::-1])
    assert list(values(reordered, vectors)) == pytest.approx(list(values(relation, vectors)))


def test_a_small_relation_gets_a_missing_value_and_the_reason():
    (row,) = relin.score(THREE, "random:4", "heldout").itertuples()
    assert np.isnan(row.value)
    assert "2 heads are too few" in row.note


def test_a_paired_interval_is_narrower_than_its_parts():
    relation, good = rotation(noise=2)
    near = {w: v + 0.05 * random_vectors(relation, 16, 1)[w] for w, v in good.items()}
    own = relin.score(relation, good, "heldout", controls=()).iloc[0]
    same = relin.compare(relation, good, near).iloc[0]
    assert same["low"] < 0 < same["high"]
    assert same["high"] - same["low"] < (own["high"] - own["low"]) / 2
    better = relin.compare(relation, good, "random:16").iloc[0]
    assert 0 < better["low"] < better["difference"] < better["high"]


def test_the_ranker_finds_the_tail_of_a_new_head():
    relation, vectors = rotation()
    ranker = relin.Ranker(relin.Relation("seen", relation.pairs[1:]), vectors)
    best = ranker.rank("h0", relation.tails).iloc[0]
    assert best["tail"] == "t0"
    centred = [vectors[word] - ranker.centre for word in ("h0", "t0")]
    pair = np.concatenate([vector / np.linalg.norm(vector) for vector in centred])
    assert np.linalg.norm(ranker.operator @ pair + ranker.bias) == pytest.approx(best["distance"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
def test_the_operator_keeps_up_with_its_baselines(bats, hub, glove100):
    table = relin.score(bats, [hub("roberta"), glove100], ALL, controls=())
    means = table.pivot_table("value", ["model", "group"], "measure")
    assert (means["heldout"] >= means[["cosine", "offset"]].max(axis=1) - 0.01).all()
