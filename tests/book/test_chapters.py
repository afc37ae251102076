"""On planted data, the notebooks give the right numbers, and claim only what is there."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import papermill
import pytest
from decoders import LIKES, PAIRS, trained_decoder
from scipy.stats import spearmanr

import relin
from helpers import ROOT, THREE, assert_attained, one_to_one, random_relation, random_vectors
from notebook_runner import run_notebook
from planted import planted as planted_form
from relin.kit import GROUPS

pytestmark = pytest.mark.filterwarnings("ignore::relin.RelinWarning")

HERE = {"jobs": 1, "control_seeds": 2}


def apart(name, pairs, group=""):
    """A relation that shares no word with another."""
    return relin.Relation(name, [(name + h, name + t) for h, t in pairs], group=group)


def grouped(*pair_lists):
    return [apart(group, pairs, group) for group, pairs in zip(GROUPS, pair_lists, strict=True)]


def planted(relations, noises, dim=8, shift=0):
    """Each tail is its head plus a shift, under its relation's amount of noise."""
    vectors = {}
    for seed, (relation, noise) in enumerate(zip(relations, noises, strict=True)):
        own = random_vectors(relation, dim, seed)
        vectors |= own | {t: own[h] + shift + noise * own[t] for h, t in relation.pairs}
    return vectors


def called(name, vectors):
    return relin.load_embedder(vectors, name=name)


def skewed(relations, dim, seed=0):
    """Independent vectors that, like a model's, vary far more in some dimensions than in others."""
    rng = np.random.default_rng(seed)
    words = [word for relation in relations for word in relation.words]
    return {word: rng.normal(size=dim) * np.geomspace(1, 0.01, dim) for word in words}


PLAIN, TANGLED = one_to_one(12).pairs, random_relation(0, 12, 9).pairs
AS_IN_THE_PAPER = grouped(PLAIN, PLAIN, TANGLED, TANGLED)


@pytest.mark.parametrize(("dim", "outcome"), [(40, "holds"), (3, "fails")])
def test_the_papers_pattern_is_claimed_only_where_it_is_found(dim, outcome):
    given = {"source": AS_IN_THE_PAPER, "options": HERE}
    vectors = skewed(AS_IN_THE_PAPER, dim)
    table1 = run_notebook("table1", models=[called("glove", vectors)], **given)
    assert table1.finding.outcome == outcome
    assert ("reproduces" in table1.finding.heading) == (outcome == "holds")
    for relation in AS_IN_THE_PAPER:
        expected = relin.fit(relation, vectors).error
        assert table1.ours.loc["GloVe", relation.group] == f"{expected:.3f}"
    gap = relin.fit(AS_IN_THE_PAPER[2], vectors).error - 0.4704  # the paper's encyclopedic mean
    assert re.search(rf"GloVe, ours less the paper’s +{gap:.3f}", table1.finding.plain)
    assert run_notebook("structure", models=[vectors], **given).finding.outcome == outcome


def test_the_papers_pattern_is_not_claimed_for_another_model():
    ran = run_notebook("table1", source=AS_IN_THE_PAPER, models="random:40", options=HERE)
    assert ran.finding.outcome == "untested"


def test_noise_is_said_to_do_as_well_where_it_does():
    relations = grouped(PLAIN, PLAIN, TANGLED, PLAIN)
    vectors = skewed(relations, 40, seed=6)  # on so few pairs, most draws are near to noise
    given = {"source": relations, "options": HERE, "dimensions": "3,40"}
    ran = run_notebook("controls", models=[vectors], **given)
    assert (ran.shared_zeros, len(ran.zeros), ran.noise_wins, len(ran.others)) == (3, 3, 1, 1)
    assert ran.finding.heading == "Random vectors do as well on the paper’s error"
    assert [claim.outcome for claim in ran.claims[:4]] == ["holds"] * 4
    shuffled = relin.score(relations, vectors, controls="shuffled", control_seeds=2)
    shown = ran.means[ran.means["series"] == "vectors, shuffled"]
    assert list(shown["value"]) == pytest.approx(list(shuffled["shuffled"]))


def test_a_model_that_beats_noise_is_not_said_to_equal_it():
    relations = grouped(*[one_to_one(20).pairs] * 4)
    vectors = planted(relations, [0, 0, 0.05, 0.05], dim=4)
    given = {"source": relations, "options": HERE | {"time_limit": 0.1}, "dimensions": [4]}
    ran = run_notebook("controls", models=[vectors], **given)
    assert (ran.shared_zeros, len(ran.zeros), ran.noise_wins) == (0, 2, 0)
    assert (ran.finding.outcome, ran.finding.heading) == ("fails", "")


@pytest.mark.parametrize(("noises", "outcome"), [([0, 0, 9, 9], "fails"), ([9, 9, 0, 0], "holds")])
def test_contrasts_have_the_right_sign_and_size(noises, outcome):
    """The finding is that spelling does as well on word forms, as it does on h12 – t12."""
    step = 1 if outcome == "holds" else 17
    relations = grouped(*[[(f"h{n}", f"t{step * n % 40}") for n in range(40)]] * 4)
    good = called("good", planted(relations, noises, shift=10 * np.eye(8)[0]))
    ran = run_notebook("heldout", source=relations, models=[good, "random:8"], options=HERE)
    assert ran.finding.outcome == outcome
    values = relin.score(relations, [good, "random:8"], ["heldout", "cosine"], controls=())
    values = values.pivot(index="group", columns=["model", "measure"], values="value").loc[GROUPS]
    found = ran.contrasts.pivot(index="group", columns="contrast").loc[GROUPS]
    for contrast, other in [
        ("good − random:8", ("random:8", "heldout")),
        ("good: fitted − cosine", ("good", "cosine")),
    ]:
        expected = values["good", "heldout"] - values[other]
        assert list(found["difference", contrast]) == pytest.approx(list(expected))
    assert (found["low", "good − random:8"][np.array(noises) == 0] > 0.25).all()


def test_correlations_are_spearmans_with_the_error_negated():
    relations = [apart(f"r{n}", one_to_one(30).pairs) for n in range(6)]
    vectors = planted(relations, [0.1, 0.3, 0.6, 1, 2, 5], dim=5)

    def far(data):
        return float(np.linalg.norm(np.diff(data.vectors[data.pairs], axis=1)))

    measures = ["error", "heldout", "ocs", relin.Measure(far, better="lower")]
    ran = run_notebook(
        "agreement", source=relations, models=[vectors], measures=measures, options=HERE
    )
    table = relin.score(relations, vectors, measures, control_seeds=2).set_index("measure")
    for measure, sign in [("error", -1), ("ocs", 1), ("far", -1)]:
        values = table.loc[measure]
        expected = spearmanr(table.loc["heldout", "value"], sign * values["value"]).statistic
        assert ran.agreement.loc["heldout", measure] == pytest.approx(expected)
        assert ran.in_noise[measure] == pytest.approx(spearmanr(values.value, values.noise)[0])
    assert ran.agreement.loc["heldout", ["error", "far"]].min() > 0.8
    assert ran.finding.outcome == ("holds" if ran.agreement["heldout"].min() > 0 else "fails")


def test_each_pair_gets_its_own_value():
    relation = relin.Relation("r", one_to_one(30).pairs[::-1])
    vectors = planted([relation], [0.1], dim=4)
    ran = run_notebook(
        "case_study", source=relation, models=[vectors], relation="r", head="h17", options=HERE
    )
    assert list(ran.of_head.index) == ["h17 – t17", "the mean of all pairs"]
    fit = relin.fit(relation, vectors)
    assert_attained(fit, relation, vectors)
    own = fit.pair_errors
    assert ran.ranked.index[-1] == (
        "hardest",
        "{} – {}".format(*relation.pairs[own.error.argmax()]),
    )
    noise = sum(
        relin.fit(relation, relin.load_embedder("random:4", seed=s)).pair_errors["error"] / 2
        for s in range(2)
    )
    found = ran.by_pair.loc[own["head"] + " – " + own["tail"]]
    np.testing.assert_allclose(found, np.column_stack([own["error"], noise]), rtol=1e-5)
    assert ran.likeness["vectors"] == pytest.approx(spearmanr(own["error"], noise).statistic)
    assert ran.finding.outcome == "fails"


def test_a_relations_page_has_its_wrong_guess_and_each_rules_interval():
    relation = relin.Relation("r", one_to_one(30).pairs[::-1])
    vectors = planted([relation], [0.01])
    vectors["t17"] = -vectors["t17"]
    ran = run_notebook("explorer", source=relation, models=[vectors], exact_limit=-1, options=HERE)
    text, row = "\n".join(output.plain for output in ran.outputs), ran.verdicts.iloc[0]
    assert re.search(r"Wrong: h17 → \w+ \(not t17\)\.", text)
    for rule, (low, high) in row["bounds"].items():
        assert re.search(rf"hits, {rule} +{row[f'{rule}_hits']:.3f} \[{low:.2f}, {high:.2f}", text)


def test_a_verdict_chooses_among_all_layers_unless_one_is_given(tiny):
    relation = relin.load_relations("extension")["I01"].sample(20)
    given = {"source": relation, "models": [tiny], "exact_limit": -1, "options": HERE}
    chosen, last = (run_notebook("explorer", **given, **more) for more in ({}, {"layer": -1}))
    by_layer, alone = (ran.verdicts["hits_by_layer"][0]["similarity"] for ran in (chosen, last))
    assert list(by_layer) == [0, 1, 2] and list(alone.values()) == [by_layer[2]]
    for ran, layers in [(chosen, ()), (last, [2])]:
        expected = relin.diagnose(relation, tiny, layers=layers, control_seeds=2)
        columns = ["verdict", "hits", "offset_hits", "linear_hits", "explained"]
        pd.testing.assert_frame_equal(ran.verdicts[columns], expected[columns])
    assert chosen.verdicts["explained"][0] != last.verdicts["explained"][0]
    pd.testing.assert_series_equal(chosen.scores["value"], last.scores["value"])


@pytest.mark.parametrize(
    ("noises", "outcomes"), [([0, 0, 0, 0], ["holds", "fails"]), ([9, 9, 9, 9], ["fails"] * 2)]
)
def test_a_model_is_said_to_beat_the_controls_only_where_its_hits_do(noises, outcomes):
    """Spelling finds none of these tails, so a good model beats it on word forms too."""
    words = ["".join(w) for w in np.random.default_rng(0).choice(list("abcdefgh"), (60, 6))]
    relations = grouped(*[list(zip(words[:30], words[30:], strict=True))] * 4)
    ran = run_notebook(
        "heldout", source=relations, models=[planted(relations, noises)], options=HERE
    )
    assert [claim.outcome for claim in ran.claims[1:]] == outcomes
    assert list(ran.survivors["beat both"]) == [0 if noises[0] else 2] * 2


def test_the_extensions_chapter_is_not_misled_by_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["extension", "extended-bats"]:
        (tmp_path / name).mkdir()
    ran = run_notebook("extension", models="random:4", relations="I01", skip="bats", options=HERE)
    assert set(ran.scores["source"]) == {"extension"}


@pytest.mark.parametrize(
    ("forms", "outcome"),
    [
        (["offset", "similarity", "linear", "similarity"], "holds"),
        (["offset", "similarity"], "fails"),
        (["similarity", "linear"], "fails"),
    ],
)
def test_the_map_has_each_relations_verdict(forms, outcome):
    """The first stands for the word forms, and the others for meaning."""
    relations, tables = zip(*map(planted_form, forms, range(len(forms))), strict=True)
    groups = ["Inflectional"] + ["Encyclopedic"] * (len(forms) - 1)
    relations = [replace(r, group=group) for r, group in zip(relations, groups, strict=True)]
    vectors = {word: vector for table in tables for word, vector in table.items()}
    ran = run_notebook("verdicts", source=relations, models=[vectors], options=HERE)
    assert [text.split()[0] for text in ran.grid["frame"]["vectors"]] == forms
    assert list(ran.grid["frame"].index) == [relation.name for relation in relations]
    assert ran.finding.outcome == outcome


def test_the_trust_chapter_notices_a_decoy_that_passes():
    """In these vectors one decoy is a true offset, and the relation is noise."""
    decoy, relation = relin.decoys()["associated-verb-2"], one_to_one(30)
    vectors = planted([decoy], [0.05], shift=2 * np.eye(8)[0]) | random_vectors(relation, 8, 1)
    small = {"seeds": 1, "sizes": [10], "noise_seeds": 2, "jobs": 1, "options": HERE}
    ran = run_notebook("trust", source=relation, models=[vectors], decoys=decoy.name, **small)
    assert ran.finding.outcome == "fails"
    assert list(ran.telling.loc["Lead of the hits"]) == [0, 0, 1]


def test_the_scorecard_tells_its_four_verdicts_apart():
    meaning = one_to_one(12).pairs
    relations = grouped(PLAIN, PLAIN, meaning, TANGLED)
    models = [called(name, skewed(relations, 40)) for name in ["roberta", "modernbert"]]
    ran = run_notebook("scorecard", source=relations, models=models, options=HERE)
    verdicts = dict(enumerate(ran.card.values(), 1))
    assert verdicts[1] == verdicts[3] == verdicts[4] == "reproduced, but noise does it too"
    assert verdicts[2] == verdicts[9] == "not reproduced"
    assert verdicts[6] == "reproduced"
    assert verdicts[7] == verdicts[11] == verdicts[13] == "not run"
    error = relin.fit(relations[3], models[0]).error
    assert ran.figures.loc["3. Lexicographic minus encyclopedic", "RoBERTa"] == pytest.approx(error)


def test_the_case_study_takes_more_controls():
    options = HERE | {"controls": ["shuffled"]}
    given = {"source": AS_IN_THE_PAPER, "relation": GROUPS[2], "models": "random:5"}
    ran = run_notebook("case_study", **given, options=options)
    assert list(ran.by_pair) == ["random:5", "Noise, 5-d", "random:5, shuffled"]


def test_the_layers_of_a_model_are_told_apart(tiny):
    ran = run_notebook("layers", source="extension", models=tiny, relations="I01", options=HERE)
    found = ran.depth.set_index(["input", "layer", "measure"])["value"]
    relation = relin.load_relations("extension")["I01"]
    for space, name in [(False, "bare word"), (True, "leading space")]:
        expected = relin.score(relation, tiny, "heldout", layers="all", leading_space=space)
        assert [found[name, n, "heldout"] for n in range(3)] == list(expected["value"])


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_three_pairs_with_parameters_as_texts(path, tmp_path):
    """As papermill passes them. No relation is large enough to hold heads out."""
    pd.DataFrame(THREE.pairs, columns=["head", "tail"]).to_csv(tmp_path / "p.csv", index=False)
    parameters = papermill.inspect_notebook(path)
    given = {"source": str(tmp_path / "p.csv"), "models": "random:4,random:6", "relation": "p"}
    given |= {"options": "{jobs: 1, sample: 12}", "exact_limit": "500", "dimensions": "[4, 8]"}
    given |= {"seeds": "1", "sizes": "10,20", "noise_seeds": "2", "jobs": "1"}
    given |= {"decoys": "near-miss-fact"}
    given |= {
        "relations": "[]" if "source" in parameters else "E02",
        "skip": "bats,openai-community/gpt2",
    }
    ran = run_notebook(path.stem, **{k: v for k, v in given.items() if k in parameters})
    assert ran.outputs
    assert not re.search(r"\b(nan|inf)\b", " ".join(output.plain for output in ran.outputs), re.I)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return trained_decoder(tmp_path_factory.mktemp("decoder"))


def test_the_benchmark_takes_each_score_where_causality_is_best(decoder):
    given = {"source": [LIKES], "models": [decoder], "draws": 1, "options": HERE}
    ran = run_notebook("benchmark", **given, examples=5, depths=[0, 0.5], ranks=[1, 16])
    how = {"layers": [0, 1], "first_token": True, "draws": 1}
    tables = [relin.lre(LIKES, decoder, rank=rank, **how).assign(rank=rank) for rank in [1, 16]]
    table = pd.concat(tables).query("control == '' and measure != 'accuracy'")
    table = table.pivot(index=["rank", "layer"], columns="measure", values="value")
    assert table["causality"].nunique() > 1
    best = table.loc[table["causality"].idxmax()]
    assert dict(ran.cases["their way"].iloc[0][best.index]) == dict(best)
    assert "Recorded" not in " ".join(output.plain for output in ran.outputs)
    assert ran.finding.outcome == "untested"


def test_the_matrix_of_maps_has_the_fitted_relation_in_its_columns(decoder):
    other = relin.Relation("other", PAIRS[:24], prompts=["the {} likes a"])
    given = {"source": [LIKES, other], "models": [decoder], "draws": 1, "layer": 0}
    ran = run_notebook("shared", **given, examples=5, steered="likes")
    how = {"layers": 0, "first_token": True, "draws": 1}
    table = relin.lre([LIKES, other], decoder, other_map=True, **how)
    table = table.query("measure == 'causality'").set_index(["relation", "control"])["value"]
    causality = ran.matrices["Causality"]
    assert list(causality.loc["likes", ["likes", "other"]]) == list(table["likes"][["", "other"]])
    assert list(causality) == ["likes", "other", "pooled"]
    assert ran.edits.query("edit == 'swap'")["moved"].all()


def test_a_rule_carries_over_only_to_the_language_that_shares_its_step():
    """Spanish shares the step of English, and Finnish has one of its own."""
    relations = [
        replace(apart(f"r-{code}", one_to_one(40).pairs), group=code) for code in ["en", "es", "fi"]
    ]
    steps, vectors = 12 * np.eye(8)[[0, 0, 1]], {}
    for n, (relation, step) in enumerate(zip(relations, steps, strict=True)):
        own = random_vectors(relation, 8, n)
        vectors |= own | {tail: own[head] + step for head, tail in relation.pairs}
    ran = run_notebook(
        "languages", source=relations, models=[vectors], layers=[], words=[0, 3000], options=HERE
    )
    leads = ran.across.set_index(["group", "language"])["lead"]
    assert min(leads["en", "es"], leads["fi", "fi"]) > 0.7 > 0.2 > leads["en", "fi"]
    assert set(ran.across["heads_asked"]) == {20} and set(ran.real["verdict"]) == {"offset"}
