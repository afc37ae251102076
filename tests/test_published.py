"""The published results are of the shipped data, and the README quotes them."""

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import ROOT
from tools.publish_results import headline

SCORES = ROOT / "data/results/scores.csv"


def test_the_readme_shows_the_published_headline():
    assert headline(pd.read_csv(SCORES)) in (ROOT / "README.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["roberta", "modernbert"])
def test_the_published_scores_can_be_computed_again(bats, hub, model):
    relations, keys = relin.load_relations(), ["relation", "model", "measure"]
    published = pd.read_csv(SCORES).set_index(keys)
    assert set(published["checksum"]) == {relations.checksum[:12]}
    measures = ["error", "heldout", "ocs", "3cosadd"]
    found = relin.score(relations.select(["E02", "L10"]), hub(model), measures).set_index(keys)
    assert list(found["revision"]) == list(published.loc[found.index, "revision"])
    for column in ["value", "noise"]:
        np.testing.assert_allclose(found[column], published.loc[found.index, column], atol=5e-3)
