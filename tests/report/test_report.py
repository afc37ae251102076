"""The helpers that are kept for released notebooks still follow the numbers."""

import numpy as np
import pytest

import relin
from helpers import OFFLINE, ROOT, one_to_one, random_relation, random_vectors
from relin.report import controls, generalisation, replication, series
from relin.report.study import Study

HERE = {"jobs": 1}


def grouped(*pair_lists):
    groups = zip(series.GROUPS, pair_lists, strict=True)
    return [relin.Relation(g, [(g + h, g + t) for h, t in pairs], group=g) for g, pairs in groups]


def test_a_study_says_what_it_could_not_run(cache, monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    with pytest.warns(relin.RelinWarning, match="Not run"):
        study = Study("extended-bats", "glove,random:4", "E02", options=HERE)
    assert "the extension alone" in study.note
    assert "GloVe" in study.note
    table = replication.errors(study.run(), study)["Encyclopedic"]
    assert (table["GloVe"], table["GloVe, quoted from the paper"]) == ("not run", "0.4704")
    with pytest.raises(relin.Unavailable):
        Study("bats", "random:4")


def test_the_papers_pattern_is_claimed_only_when_it_is_found():
    plain, tangled = one_to_one(12).pairs, random_relation(0, 12, 9).pairs
    relations = grouped(plain, plain, tangled, tangled)
    for model, found in [("random:40", True), ("random:3", False)]:
        study = Study(relations, model, options=HERE)
        cells = replication.with_shapes(study.run(), study)
        assert "reproduces" not in replication.table_finding(cells).heading  # not a paper's model
        cells["series"] = cells["series"].replace(model, "GloVe")
        assert ("reproduces" in replication.table_finding(cells).heading) == found
        assert ("exactly where" in replication.shape_finding(cells).heading) == found


def test_a_model_that_beats_noise_is_not_said_to_equal_it():
    relations = grouped(*[one_to_one(40).pairs] * 4)
    vectors = {}
    for seed, relation in enumerate(relations):
        vectors |= random_vectors(relation, 6, seed)
        if seed < 2:
            vectors |= {tail: 2 * vectors[head] for head, tail in relation.pairs}
    cells = Study(relations, [vectors], options=HERE).run(["error", "heldout"])
    assert "do as well" not in controls.finding(cells).heading
    assert "shares 0 of the 2 zeros" in controls.finding(cells).text
    assert "morphology is more linear" in generalisation.finding(cells).heading
    cells = Study(relations, "random:6", options=HERE).run("heldout")
    assert "morphology" not in generalisation.finding(cells).heading


def test_a_groups_mean_is_a_macro_mean_with_the_controls_spread():
    relations = [random_relation(seed, 6 + 5 * seed) for seed in range(2)]
    cells = Study(relations, "random:9", options=HERE).run()
    draws = [
        np.mean([relin.fit(r, relin.load_embedder("random:9", seed=s)).error for r in relations])
        for s in range(3)
    ]
    model, noise = series.means(cells).itertuples()
    assert model.value == pytest.approx(draws[0])
    assert [noise.value, noise.low, noise.high] == pytest.approx(
        [np.mean(draws), min(draws), max(draws)]
    )


def test_nothing_new_depends_on_them():
    files = [*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("tools/*.py"), *ROOT.glob("relin/**/*.py")]
    users = [file for file in files if "relin.report" in file.read_text()]
    assert {file.parent for file in users} == {ROOT / "relin/report"}
