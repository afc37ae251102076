"""The published results are of the shipped data, and the README quotes them."""

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import ROOT
from notebook_runner import run_notebook
from tools import publish_readings, publish_sizes
from tools.publish_results import headline

SCORES = ROOT / "data/results/scores.csv"
VERDICTS = ROOT / "data/results/verdicts.csv"
GPT2 = "openai-community/gpt2"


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
    verdicts = pd.read_csv(VERDICTS).query("model in ['roberta', 'modernbert', @GPT2]")
    on_forms = verdicts["group"].isin(["Inflectional", "Derivational"])
    forms, meaning = verdicts[on_forms], verdicts[~on_forms]
    assert (forms["verdict"] == "offset").groupby(forms["model"]).mean().min() > 0.5
    assert meaning["hits"].mean() + 0.2 < forms["hits"].mean() < forms["spelling_hits"].mean()
    is_linear = meaning["verdict"].isin(["offset", "linear"])
    assert 0.25 < is_linear.mean() < 0.35 and is_linear[meaning["relation"] <= "E02"].all()
    assert (meaning.query("blind_hits >= 0.1")["over_classifier_hits_low"] > 0).mean() <= 0.25
    opposites = verdicts.query("relation == 'L10'")
    assert (opposites["linear_hits"] - opposites["similarity_hits"]).max() < 0.11
    large = pd.read_csv(ROOT / "data/results/sizes-learning.csv").set_index(["relation", "heads"])
    large = large.sort_index()
    assert list(large.loc[("antonym", 200), "verdict"]).count("linear") == 2
    assert set(large.loc[("synonym", 800), "verdict"]) == {"associated"}


@pytest.mark.slow
def test_the_published_verdicts_and_maps_can_be_computed_again(bats, hub):
    hub(model := GPT2)
    whole = relin.load_relations()
    relations = whole.select("E02")
    for name, found, columns in [
        (
            "verdicts",
            relin.diagnose(relations, model),
            ["hits", "tokens_hits", "spelling_hits", "similarity_hits", "explained"],
        ),
        ("lre", relin.lre(relations, model, layers=9), ["value"]),
    ]:
        published = pd.read_csv(ROOT / f"data/results/{name}.csv")
        published = published.query("model == @model and relation == 'E02'")
        if name == "lre":
            published = published.query("layer == '9' and beta == 2.25")
        assert set(published["checksum"]) == {whole.as_written().checksum[:12]}
        np.testing.assert_allclose(found[columns], published[columns], atol=0.025)


@pytest.mark.slow
def test_the_recorded_tests_on_made_up_vectors_can_be_computed_again():
    ran = run_notebook("trust", models=[], seeds=3, sizes=[20, 100], noise_seeds=0, jobs=1)
    for name, keys in {"found": ["planted"], "tried": ["kind", "heads"]}.items():
        published = pd.read_csv(ROOT / f"data/results/trust-{name}.csv")
        published = published.query("heads in [20, 100]").groupby(keys).head(3)
        assert list(getattr(ran, name)["verdict"]) == list(published["verdict"])
    ran = run_notebook("trust", models=[], seeds=0, sizes=[20], jobs=1)
    published = pd.read_csv(ROOT / "data/results/trust-intervals.csv")
    pd.testing.assert_frame_equal(ran.intervals, published.head(2))


@pytest.mark.slow
def test_a_recorded_learning_curve_can_be_computed_again(hub):
    hub(GPT2)
    found = next(publish_sizes.learning_curve(publish_sizes.WORDNET["antonym"], GPT2))
    published = pd.read_csv(ROOT / "data/results/sizes-learning.csv")
    published = published.query("model == @GPT2 and relation == 'antonym' and heads == 50")
    columns = ["linear_hits", "similarity_hits", "classifier_hits", "gain"]
    np.testing.assert_allclose(found[columns], published[columns], atol=0.025)


@pytest.mark.slow
def test_the_recorded_readings_can_be_computed_again(bats, hub):
    hub(GPT2)
    whole, reading = relin.load_relations(as_written=True), "prompt's last token"
    found = publish_readings.read(whole.select("E01"), GPT2, reading, jobs=1)
    own = "model == @GPT2 and relation == 'E01' and reading == @reading"
    published = pd.read_csv(ROOT / "data/results/readings.csv").query(own)
    assert list(published["checksum"]) == [whole.checksum[:12]]
    columns = ["linear_hits", "irrelevant_hits"]
    np.testing.assert_allclose(found[columns], published[columns], atol=0.025)
    by_layer = pd.read_csv(ROOT / "data/results/readings-by-layer.csv").query(own)
    np.testing.assert_allclose(
        publish_readings.by_layer(found)["hits"], by_layer["hits"], atol=0.04
    )
