import io

import numpy as np
import pandas as pd
import pytest

import relin
from helpers import one_to_one, random_relation, random_vectors
from notebook_runner import showing
from relin.kit import Study, page, summarise


def test_a_saved_table_holds_numbers_and_keeps_words(tmp_path):
    columns = {
        "AUC": ["0.892 [0.88, 0.91]", "-0.402 ±0.003", "not run"],
        "pairs": [9900, 12, 0],
        "share": ["12%", "0.5%", None],
        "word": ["007", "1", "=x"],
    }
    page.table(pd.DataFrame(columns, ["a", "b", "c"]), "Mixed.", save=tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "row,AUC,AUC sd,AUC low,AUC high,pairs,share,word,note",
        "a,0.892,,0.88,0.91,9900,0.12,007,",
        "b,-0.402,0.003,,,12,0.005,1,",
        "c,,,,,0,,'=x,not run: AUC",
    ]


def test_a_shared_control_stands_beside_every_model_that_shares_it():
    relations = [random_relation(seed, 14) for seed in range(2)]
    models = [random_vectors(relations[0], 5) | random_vectors(relations[1], 5), "random:5"]
    models.append("random:7")
    given = {"controls": ["noise", "shuffled", "spelling", "tokens"], "jobs": 1}
    rows = Study(relations, models).sweep(["error", "heldout"], **given)
    with showing() as shown:
        page.table(summarise(rows), "Means.", data=rows)
    found = pd.read_csv(io.StringIO(shown[0].scores))
    expected = relin.score(relations, models, ["error", "heldout"], **given)
    keys, columns = ["relation", "model", "measure"], ["value", "noise_sd", *given["controls"]]
    found, expected = (table.set_index(keys).sort_index()[columns] for table in (found, expected))
    assert found.notna().all(axis=None)
    np.testing.assert_allclose(found, expected)


def test_a_small_number_is_not_shown_or_saved_as_zero(tmp_path):
    values = [0.0004, -3e-12, 0.00149, 0.0]
    with showing() as shown:
        page.table(pd.DataFrame({"p": values}), "Small.", save=tmp_path / "t.csv")
    assert list(pd.read_csv(tmp_path / "t.csv")["p"]) == pytest.approx(values, rel=1e-9, abs=0)
    assert shown[0].plain.split()[2:9:2] == ["0.0004", "-3e-12", "0.001", "0.000"]
    assert list(pd.read_csv(io.StringIO(shown[0].csv))["p"]) == [0.0004, -3e-12, 0.001, 0]


def downloaded(rows):
    with showing() as shown:
        page.table(pd.DataFrame({"a": [1]}), "Scores.", data=rows)
    return pd.read_csv(io.StringIO(shown[0].scores))


@pytest.mark.filterwarnings("ignore::relin.RelinWarning")
def test_models_that_know_other_words_keep_their_own_noise():
    relation = one_to_one(30)
    whole = random_vectors(relation, 5)
    models = [whole, {word: whole[word] for word in relation.words if word[-1] not in "123"}]
    expected = relin.score(relation, models, ["ocs", "error"])
    assert expected["noise"][0] != expected["noise"][2]  # OCS leaves out the unknown words
    study = Study(relation, models, options={"jobs": 1})
    rows = study.sweep(["ocs", "error"])
    for found in (downloaded(rows), study.score(["ocs", "error"])):
        np.testing.assert_allclose(found[["noise", "noise_sd"]], expected[["noise", "noise_sd"]])
    means = summarise(rows).query("measure == 'ocs'").set_index("series")["value"]
    assert list(means[["Noise, 5-d", "vectors #2, Noise"]]) == pytest.approx(
        list(expected["noise"][[0, 2]])
    )
    assert study.sweep("error")["series"].nunique() == 3  # where they agree, they share a row


def test_a_control_stands_only_beside_scores_with_its_settings():
    study = Study(random_relation(0, 14, 10), "random:4", options={"jobs": 1})
    ways = [{"directions": "all"}, {"directions": "leading"}]
    expected = [study.score(**way)["noise"][0] for way in ways]
    assert expected[0] != expected[1]
    found = downloaded(pd.concat([study.sweep(**way) for way in ways]))
    assert list(found["noise"]) == pytest.approx(expected)


@pytest.mark.parametrize("reads", ["vectors", "tokens", "width", "words"])
def test_a_users_control_keeps_its_value_and_its_interval(reads):
    def mine(data):
        return relin.load_embedder("random:6", seed=9).embed(data.words)

    relation, control = one_to_one(30), relin.Control(mine, reads=reads)
    models = [random_vectors(relation, 5, seed) for seed in range(2)]
    rows = Study(relation, models).sweep("heldout", controls=control, jobs=1)
    (alone,) = relin.score(
        relation, relin.load_embedder("random:6", seed=9), "heldout"
    ).itertuples()
    assert list(downloaded(rows)["mine"]) == pytest.approx([alone.value] * 2)
    for row in summarise(rows[rows["control"] == "mine"]).itertuples():
        assert [row.low, row.high] == pytest.approx([alone.low, alone.high], abs=1e-5)
