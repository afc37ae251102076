"""A user's own measures, controls and predictors."""

import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import THREE, one_to_one, random_relation, random_vectors
from relin.measures import heldout

RELATIONS = [random_relation(seed, 14, 10) for seed in range(3)]
RELATION = RELATIONS[0]
VECTORS = random_vectors(RELATION, 6)


def spread(data):
    return float(np.linalg.norm(data.vectors[data.pairs[:, 1]] - data.vectors[data.pairs[:, 0]]))


def spread_by_hand(relation, vectors):
    return np.sqrt(sum(((vectors[t] - vectors[h]) ** 2).sum() for h, t in relation.pairs))


def doubled(data):
    return 2 * data.vectors


def test_a_function_is_a_measure_and_gets_the_controls():
    (row,) = relin.score(RELATION, VECTORS, spread, controls=["noise", doubled]).itertuples()
    draws = [relin.load_embedder("random:6", seed=s).embed(RELATION.words) for s in range(3)]
    noise = [spread_by_hand(RELATION, dict(zip(RELATION.words, d, strict=True))) for d in draws]
    assert row.measure == "spread"
    assert row.value == pytest.approx(spread_by_hand(RELATION, VECTORS))
    assert [row.noise, row.doubled] == pytest.approx([np.mean(noise), 2 * row.value])
    assert np.isnan(row.doubled_sd)


def test_own_code_gives_the_same_on_several_cores(cache):
    scale = 3

    def closure(data, seed):
        return scale * spread(data) + seed

    def jitter(data, seed):
        return data.vectors + np.random.default_rng(seed).normal(size=data.vectors.shape)

    mirror = relin.Measure.from_predictor(lambda heads, tails, new: -new, name="mirror")
    one, two = (
        relin.sweep(RELATIONS, "random:6", [closure, mirror], controls=jitter, jobs=jobs)
        for jobs in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two)
    assert len(one) == 3 * 2 * (1 + 3)
    lock = threading.Lock()
    with pytest.raises(relin.RelinError, match="jobs=1"):
        relin.sweep(RELATIONS, "random:6", lambda data: float(lock.locked()), jobs=2)


def test_the_shuffled_control_holds_the_models_own_vectors_in_another_order():
    def total(data):
        return float((data.vectors**3).sum())

    table = relin.score(RELATION, VECTORS, [total, spread], controls=["shuffled", "noise"])
    same, moved = table.itertuples()
    assert same.shuffled == pytest.approx(same.value) != same.noise
    assert moved.shuffled != pytest.approx(moved.value)


def test_a_predictor_meets_the_folds_and_interval_of_the_built_ins():
    def shift(heads, tails, new_heads):
        return new_heads + (tails - heads).mean(axis=0)

    relation = one_to_one(40)
    vectors = random_vectors(relation, 60)
    vectors |= {t: vectors[h] + 1 + 4 * vectors[t] for h, t in relation.pairs}
    mine = relin.Measure.from_predictor(shift)
    table = relin.score(relation, vectors, [mine, "offset"], folds=4).set_index("measure")
    columns = ["value", "noise"]
    assert list(table.loc["shift", columns]) == pytest.approx(list(table.loc["offset", columns]))
    widths = table["high"] - table["low"]  # a predictor may learn more than a mean
    assert 1.1 < widths["shift"] / widths["offset"] <= 1.28
    assert 0.5 < table.loc["shift", "low"] < table.loc["shift", "value"] < 1
    assert relin.compare(relation, vectors, "random:60", mine)["low"][0] > 0


@pytest.mark.parametrize("kind", [relin.Measure, relin.Control])
def test_own_code_is_cached_only_under_a_version(cache, kind):
    def value(factor, version):
        if kind is relin.Measure:
            mine = kind(lambda data: factor * spread(data), name="mine", version=version)
            return relin.score(RELATION, VECTORS, mine, controls=())["value"][0]
        mine = kind(lambda data: factor * data.vectors, name="mine", version=version)
        return relin.score(RELATION, VECTORS, relin.Measure(spread, version=1), controls=mine).mine[
            0
        ]

    unit = spread_by_hand(RELATION, VECTORS)
    runs = [(1, None), (2, None), (3, "a"), (4, "a"), (5, "b"), (6, None)]
    assert [value(*run) / unit for run in runs] == pytest.approx([1, 2, 3, 3, 5, 6])


def test_the_folds_are_a_setting_and_part_of_the_cache_key(cache):
    five, three = (relin.score(RELATION, VECTORS, "heldout", folds=n).iloc[0] for n in (5, 3))
    assert five["value"] != three["value"]
    assert (five["settings"], three["settings"]) == ("", "folds=3")
    assert "into 8 folds" in relin.score(RELATION, VECTORS, "heldout", folds=8)["note"][0]


def test_assigning_to_a_constant_does_not_poison_the_cache(cache):
    def draws():
        return len(relin.sweep(RELATION, VECTORS, "heldout", details=True)["resamples"][0])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(heldout, "RESAMPLES", 7)
        assert draws() == 7
    assert draws() == 1000


def test_a_function_that_changes_its_data_spoils_nothing():
    def vandal(data):
        data.vectors[:] = 0
        data.pairs[:] = 0
        return 0

    found = relin.score(RELATION, VECTORS, [vandal, spread], controls=())["value"][1]
    assert found == pytest.approx(spread_by_hand(RELATION, VECTORS))


def test_a_result_carries_a_note_and_values_by_pair():
    def lengths(data):
        if len(data.pairs) < 4:
            raise relin.Undefined("too small")
        by_pair = np.linalg.norm(data.vectors[data.pairs[:, 1]], axis=1)
        return relin.Result(by_pair.mean(), note="mine", pair_values=by_pair)

    vectors = VECTORS | random_vectors(THREE, 6)
    table = relin.sweep([RELATION, THREE], vectors, lengths, controls=(), details=True)
    assert list(table["note"]) == ["mine", "too small"]
    assert table["pair_values"][0] == pytest.approx(
        [np.linalg.norm(VECTORS[tail]) for _, tail in RELATION.pairs]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"measures": lambda data: data.vectors}, "one number"),
        ({"measures": lambda data: None}, "one number, got None"),
        ({"measures": lambda data: 1 / 0}, "the measure <lambda> raised ZeroDivisionError"),
        ({"measures": lambda data: relin.Result(1, pair_values=[1])}, "one value for each"),
        ({"measures": [partial(spread), partial(spread)]}, "Another measure is named 'spread'"),
        ({"measures": relin.Measure(spread, name="ocs")}, "Another measure is named 'ocs'"),
        ({"measures": 3}, "Expected a function"),
        ({"measures": relin.Measure.from_predictor(lambda h, t, new: t)}, "each new head"),
        ({"controls": lambda data: data.vectors[1:]}, "a vector for each"),
        ({"controls": lambda data: data.vectors * np.nan}, "not finite"),
        ({"controls": relin.Control(doubled, name="noise")}, "Another control"),
        ({"controls": relin.Control(doubled, name="value")}, "as a column is"),
        ({"folds": 1}, "folds of 2 or more"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(relin.RelinError, match=message):
        relin.score(RELATION, VECTORS, **arguments)
