import numpy as np
import pytest

import relin
from helpers import OFFLINE, THREE, random_relation, random_vectors
from relin.kit import Study, as_list, summarise

HERE = {"jobs": 1}
RELATIONS = [random_relation(seed, 12 + 5 * seed) for seed in range(3)]


@pytest.mark.parametrize("text", ["a,b", "a, b", "[a, b]", '["a", "b"]', "['a','b']", ["a", "b"]])
def test_lists_as_papermill_passes_them(text):
    assert as_list(text) == ["a", "b"]


def test_options_as_papermill_passes_them():
    study = Study(THREE, "random:4", options="{standardise: false, jobs: 2}")
    assert study.options == {"standardise": False, "jobs": 2}
    with pytest.raises(relin.RelinError, match="Expected options"):
        Study(THREE, "random:4", options="pooling")


def test_a_relation_is_found_by_the_label_of_its_file():
    assert list(Study("extension", "random:4", "[country - capital]").relations) == ["E01"]


def test_a_study_says_what_it_could_not_run(cache, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    with pytest.warns(relin.RelinWarning, match="Not run"):
        study = Study("extended-bats", "glove,random:4", "E02", options=HERE)
    assert "the extension alone" in study.note
    assert "GloVe" in study.note
    with pytest.raises(relin.Unavailable):
        Study("bats", "random:4")


def test_a_short_name_is_shown_and_the_true_one_kept():
    study = Study(THREE, "random:4,random:5", options="{names: {'random:4': Four}, jobs: 1}")
    own = study.score(controls=["noise", "shuffled"])
    assert own[["model", "series"]].values.tolist() == [["random:4", "Four"], ["random:5"] * 2]
    assert "Four, shuffled" in set(study.sweep(controls="shuffled")["series"])


@pytest.mark.parametrize("names", [{"random:4": "RoBERTa"}, {"random:4": "random:5"}, {"x": "y"}])
def test_a_short_name_cannot_be_another_models(names):
    with pytest.raises(relin.RelinError, match="another model's|Unknown model"):
        Study(THREE, "random:4,random:5", options={"names": names})


def test_models_of_one_width_each_get_their_noise_as_a_column():
    models = [random_vectors(THREE, 4, seed) for seed in range(2)]
    study = Study(THREE, models, options=HERE)
    assert list(study.score()["noise"]) == list(relin.score(THREE, models)["noise"])
    assert (study.sweep()["control"] == "noise").sum() == 3


@pytest.mark.parametrize("average", [np.mean, np.median])
def test_each_relation_counts_once_and_a_control_has_its_spread(average):
    scores = Study(RELATIONS, "random:9", options=HERE).sweep()
    draws = [
        average([relin.fit(r, relin.load_embedder("random:9", seed=s)).error for r in RELATIONS])
        for s in range(3)
    ]
    model, noise = summarise(scores, average=average).itertuples()
    assert [model.value, model.low, model.high] == pytest.approx([draws[0]] * 3)
    assert [noise.value, noise.low, noise.high] == pytest.approx(
        [np.mean(draws), min(draws), max(draws)]
    )
    assert noise.text == f"{np.mean(draws):.3f} ±{np.std(draws, ddof=1):.3f}"


def test_the_interval_of_a_mean_narrows_with_relations_and_not_with_seeds():
    vectors = random_vectors(RELATIONS[-1], 8)
    study = Study([*RELATIONS, THREE], [vectors | random_vectors(THREE, 8)], options=HERE)
    scores = study.sweep("cosine", controls=[], seeds=range(4))

    def width(rows):
        return (rows["high"] - rows["low"]).mean()

    assert width(summarise(scores, "relation")) == pytest.approx(width(scores), abs=1e-5)
    assert width(summarise(scores)) == pytest.approx(width(scores) / np.sqrt(3), rel=0.2)
    assert summarise(scores)["relations"][0] == 3


def test_own_intervals_are_not_averaged():
    def wide(data):
        return relin.Result(1, low=0, high=2)

    scores = Study(RELATIONS, "random:4", options=HERE).sweep(wide, controls=[])
    assert set(summarise(scores, "relation")["text"]) == {"1.000 [0.00, 2.00]"}
    assert list(summarise(scores)["text"]) == ["1.000"]


@pytest.mark.parametrize("where", ["options", "argument"])
@pytest.mark.parametrize("method", ["score", "diagnose"])
def test_controls_may_be_one_text_with_commas(method, where):
    given = {"controls": "noise,shuffled"}
    study = Study(RELATIONS[0], "random:4", options=HERE | (given if where == "options" else {}))
    table = getattr(study, method)(**(given if where == "argument" else {}))
    ending = "_hits" if method == "diagnose" else ""
    assert table[[f"noise{ending}", f"shuffled{ending}"]].notna().all(axis=None)
