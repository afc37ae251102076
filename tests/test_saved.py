"""What release 0.2.0 saved still opens, and gives the answers that it gave then.

The archive holds a `Ranker`, a `LinearMap` with its tiny decoder, and that release's answers.
"""

import shutil

import numpy as np
import pandas as pd
import pytest
from decoders import LIKES

import relin
from helpers import ROOT


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    shutil.unpack_archive(ROOT / "tests/saved-0.2.0.zip", folder := tmp_path_factory.mktemp("old"))
    return folder


def assert_as_then(table, path, tolerance):
    pd.testing.assert_frame_equal(table, pd.read_csv(path, index_col=0), rtol=tolerance)


def test_a_ranker(saved):
    ranker = relin.Ranker.load(saved / "ranker.npz")
    assert ranker.form == "linear"
    assert_as_then(ranker.rank(ranker.relation.heads[0]), saved / "rank.csv", 1e-9)


def test_a_linear_map(saved):
    loaded = relin.LinearMap.load(saved / "map.npz", saved / "decoder")
    assert_as_then(loaded.predict("h1"), saved / "predict.csv", 1e-3)
    assert_as_then(loaded.edit("h1", "h2"), saved / "edit.csv", 1e-3)
    fitted_now = relin.LinearMap.fit(LIKES, saved / "decoder", layer=1, rank=4)
    np.testing.assert_allclose(fitted_now.weight, loaded.weight, atol=1e-4)


@pytest.fixture(scope="module")
def with_readings(tmp_path_factory):
    """Rankers that read heads and tails apart or are a curve, and verdicts with their AUCs."""
    folder = tmp_path_factory.mktemp("readings")
    shutil.unpack_archive(ROOT / "tests/saved-readings.zip", folder)
    return folder


@pytest.mark.parametrize("name", ["apart", "layer", "curve"])
def test_a_ranker_with_its_reading(saved, with_readings, name):
    model = None if name == "curve" else saved / "decoder"
    ranker = relin.Ranker.load(with_readings / f"{name}.npz", model)
    head = ranker.relation.heads[0] if name == "curve" else "h29"  # which it was not fitted on
    assert_as_then(ranker.rank(head), with_readings / f"{name}.csv", 1e-4)


def test_a_table_of_verdicts(with_readings):
    from relin.kit import verdict_grid

    path = with_readings / "verdicts.csv"
    assert "an offset, at layer 0. An offset finds" in relin.describe(pd.read_csv(path))[0]
    assert verdict_grid(path)["frame"].iloc[0, 0].startswith("offset")
