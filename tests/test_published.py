"""The published results are of the shipped data, and the README quotes them."""

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import ROOT
from tools.publish_results import headline

SCORES = ROOT / "data/results/scores.csv"
VERDICTS = ROOT / "data/results/verdicts.csv"


def test_the_readme_shows_the_published_headline():
    assert headline(pd.read_csv(SCORES), pd.read_csv(VERDICTS)) in (ROOT / "README.md").read_text()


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


def test_the_readmes_sentences_agree_with_the_published_verdicts():
    verdicts = pd.read_csv(VERDICTS)
    on_forms = verdicts["group"].isin(["Inflectional", "Derivational"])
    forms, meaning = verdicts[on_forms], verdicts[~on_forms]
    assert (forms["verdict"] == "offset").mean() > 0.9
    assert (meaning["verdict"] == "linear").mean() > 0.5
    assert meaning["auc"].mean() < forms["auc"].mean() < forms["spelling"].mean()


@pytest.mark.slow
def test_the_published_verdicts_and_maps_can_be_computed_again(bats, hub):
    hub(model := "openai-community/gpt2")
    whole = relin.load_relations()
    relations = whole.select("E02")
    for name, found, columns in [
        ("verdicts", relin.diagnose(relations, model), ["auc", "spelling", "tokens"]),
        ("lre", relin.lre(relations, model, layers=9), ["value"]),
    ]:
        published = pd.read_csv(ROOT / f"data/results/{name}.csv")
        published = published.query("model == @model and relation == 'E02'")
        if name == "lre":
            published = published.query("layer == '9' and beta == 2.25")
        assert set(published["checksum"]) == {whole.as_written().checksum[:12]}
        np.testing.assert_allclose(found[columns], published[columns], atol=0.025)
