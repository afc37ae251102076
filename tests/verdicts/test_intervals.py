"""The held-out intervals hold the truth as often as they say, and self-pairs earn nothing."""

import numpy as np
import pytest

import relin
from helpers import one_to_one
from planted import SHAPES, planted


def on_noise(pairs, seeds, dim=48, **options):
    relation = relin.Relation("r", pairs)
    return relin.sweep(relation, f"random:{dim}", "heldout", seeds=seeds, controls=(), **options)


@pytest.mark.slow
@pytest.mark.parametrize("heads", [20, 100])
@pytest.mark.parametrize("shape", ["one-to-one", "many-to-one"])
def test_intervals_hold_chance_on_noise(shape, heads):
    table = on_noise(SHAPES[shape](heads), range(400))
    covered = ((table["low"] <= 0.5) & (table["high"] >= 0.5)).mean()
    print(f"{shape}, {heads} heads: {covered:.1%}")
    assert 0.93 <= covered <= 0.98


@pytest.mark.parametrize(("shape", "measure"), [("one-to-one", "heldout"), ("symmetric", "cosine")])
def test_the_standard_error_is_the_spread_of_the_value(shape, measure):
    """Refitting widens the first, and counting a pair with its reverse the second."""
    relation = relin.Relation("r", SHAPES[shape](60))
    table = relin.sweep(relation, "random:32", measure, seeds=range(200), controls=())
    error = (table["high"] - table["low"]).mean() / (2 * 1.96)
    assert 0.93 < error / table["value"].std() < 1.2


def test_ten_perfect_heads_leave_room_for_doubt():
    relation, vectors = planted("similarity", size=10, noise=0.01)
    row = relin.score(relation, vectors, "heldout", controls=()).iloc[0]
    assert (row["value"], row["high"]) == (1, 1)
    assert row["low"] == pytest.approx(0.85, abs=0.01)  # the rule of three, for half a loss each


def test_self_pairs_earn_nothing():
    pairs = [*one_to_one(30).pairs, *((f"s{n}", f"s{n}") for n in range(30))]
    table = on_noise(pairs, range(20), details=True)
    assert table["value"].mean() == pytest.approx(0.5, abs=0.04)
    assert np.isnan(table["pair_values"][0]).tolist() == [False] * 30 + [True] * 30
    assert "only themselves" in on_noise(pairs[30:], [0])["note"][0]
