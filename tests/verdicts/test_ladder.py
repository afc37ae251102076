"""The ladder's numbers, against independent ways to compute them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

import relin
from helpers import random_relation, random_vectors
from planted import SHAPES, planted
from relin.measures.heldout import splits
from relin.measures.ladder import RUNGS, climb, ladder_of
from relin.measures.ridge import Ridge
from relin.scoring.subjects import Lookup, Subject


def embedded(relation, vectors):
    return Subject(relation, Lookup(relin.load_embedder(vectors))).embedded()


def ladder(data, layers, seed):
    records = [climb(replace(data, vectors=each), seed, 5, False).columns for each in layers]
    return ladder_of(data, records, 5, seed)


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("dim", [6, 80])
def test_three_rungs_are_the_held_out_measures(dim, standardise):
    relation = relin.Relation("r", [*random_relation(1, 30, 12).pairs, ("h1", "h1"), ("h2", "h3")])
    vectors, options = random_vectors(relation, dim), {"seed": 3, "standardise": standardise}
    row = relin.diagnose(relation, vectors, **options).iloc[0]
    scores = relin.score(
        relation, vectors, ["cosine", "offset", "heldout"], controls="spelling", **options
    )
    for rung, score in zip(["similarity", "offset", "linear"], scores.itertuples(), strict=True):
        found = [row[rung], row[f"{rung}_low"], row[f"{rung}_high"]]
        assert found == pytest.approx([score.value, score.low, score.high])
    assert row["spelling"] == pytest.approx(scores["spelling"][2])


@pytest.mark.parametrize("options", [{}, {"standardise": True}, {"tail": {"layer": 1}}])
def test_working_in_the_span_of_the_guesses_changes_no_number(options, cache, monkeypatch):
    """Many tails to a head, in many dimensions. Some tails are heads, and one is the centre."""
    pairs = [(f"h{n // 12}", f"t{n % 170}") for n in range(180)] + [("h1", "h2"), ("h3", "h3")]
    relation, rng = relin.Relation("r", pairs), np.random.default_rng(0)
    vectors = {word: rng.standard_normal((2, 200)) + 3 for word in relation.words}
    for head, tail in pairs[::2]:
        vectors[tail] += vectors[head] / 4
    widths = []

    def whole(rows):
        widths.append(len(rows))
        return np.eye(rows.shape[1])

    narrow = relin.diagnose(relation, vectors, **options)
    monkeypatch.setenv("RELIN_CACHE", str(cache / "other"))
    for module in ["ladder", "ridge"]:
        monkeypatch.setattr(f"relin.measures.{module}.basis_of", whole)
    wide = relin.diagnose(relation, vectors, **options)
    assert widths and max(widths) < 100
    pd.testing.assert_frame_equal(narrow, wide, atol=1e-6)


def test_the_nonlinear_rung_is_scikit_learns_kernel_ridge():
    words = np.random.default_rng(0).standard_normal((50, 4)) / 2
    heads, tails, new = words[:20], words[20:40], words[40:]
    pairs = np.column_stack([np.arange(20), 20 + np.arange(20)])
    variants = RUNGS["nonlinear"].variants
    assert len(variants) == len(RUNGS["linear"].variants)
    stack = Ridge(pairs, 50).predict(words, new, variants)
    with_kernel = [(n, v) for n, v in enumerate(variants) if v.gamma and v.alpha == 1]
    assert len(with_kernel) == 4
    for form, (_, ridge, gamma, *_) in with_kernel:
        centre, left = KernelCenterer().fit(rbf_kernel(heads, gamma=gamma)), tails - heads
        model = KernelRidge(alpha=ridge, kernel="precomputed")
        model.fit(centre.transform(rbf_kernel(heads, gamma=gamma)), left - left.mean(axis=0))
        learnt = model.predict(centre.transform(rbf_kernel(new, heads, gamma=gamma)))
        np.testing.assert_allclose(stack[form], new + left.mean(axis=0) + learnt, atol=1e-10)


def test_ranks_and_direction_equal_a_count():
    relation = relin.Relation("r", [*random_relation(2, 25, 9).pairs, ("h1", "h1"), ("h2", "h3")])
    vectors = {w: v + 0.8 * (w[0] == "t") for w, v in random_vectors(relation, 5).items()}
    data, ranks, forward = embedded(relation, vectors), [], []
    related = set(map(tuple, data.pairs))
    for training, held in splits(data.pairs, 5, 0):
        seen = data.pairs[training]
        unit = data.vectors - data.vectors[np.unique(seen)].mean(axis=0)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        shift = np.mean(
            [unit[seen[seen[:, 0] == h, 1]].mean(0) - unit[h] for h in set(seen[:, 0])], 0
        )
        far = np.linalg.norm((unit + shift)[:, None] - unit, axis=2)
        forward += [far[h, t] < far[t, h] for h, t in data.pairs[held] if h != t]
        for head in set(data.pairs[held, 0]):
            rivals = {*data.tails, head} - ({head} if (head, head) in related else set())
            order = sorted(rivals, key=far[head].__getitem__)
            ranks.append(1 + [(head, tail) in related for tail in order].index(True))
    row = relin.diagnose(relation, vectors).iloc[0]
    assert [row["offset_top1"], row["offset_rr"], row["direction"]] == pytest.approx(
        [np.mean(np.array(ranks) == 1), np.mean(1 / np.array(ranks)), np.mean(forward)]
    )


def test_the_layer_that_holds_the_relation_is_chosen():
    relation, vectors = planted("linear", size=60, dim=8)
    data = embedded(relation, vectors)
    layers = list(np.random.default_rng(0).standard_normal((4, *data.vectors.shape)))
    layers[2] = data.vectors
    linear = ladder(data, layers, 0).rungs["linear"]
    assert linear.layer == 2
    assert linear.auc.value == pytest.approx(linear.by_layer[2])
    assert linear.by_layer[2] > 0.95 > 0.7 > max(np.delete(linear.by_layer, 2))


def test_choosing_a_layer_earns_nothing_on_noise():
    """The best layer on the test folds is well above chance; the one chosen within them is not."""
    relation = relin.Relation("r", SHAPES["one-to-one"](30))
    data, chosen, best = embedded(relation, random_vectors(relation, 4)), [], []
    for seed in range(12):
        layers = np.random.default_rng(seed).standard_normal((8, 60, 6))
        rung = ladder(data, layers, seed).rungs["similarity"]
        chosen.append(rung.auc.value), best.append(max(rung.by_layer))
    assert np.mean(chosen) < 0.53 < 0.56 < np.mean(best)
