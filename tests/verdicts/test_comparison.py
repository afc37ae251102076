"""The paired comparison of two tables of verdicts."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import relin
from helpers import THREE, random_vectors
from planted import SHAPES, planted
from relin.cli import main


def verdicts(relation, vectors):
    return relin.diagnose(relation, vectors, details=True, control_seeds=1)


def test_it_is_a_paired_t_test_of_the_heads_hits():
    (relation, clear), (_, noisy) = (planted("offset", noise=noise) for noise in (1.2, 1.6))
    first, second = (
        verdicts([relation, THREE], v | random_vectors(THREE, 24)) for v in (clear, noisy)
    )
    row, small = relin.compare_hits(first, second[::-1]).to_dict("records")
    test = ttest_rel(*([guess["hits"] for guess in t["guesses"][0]] for t in (first, second)))
    assert row["difference"] == pytest.approx(first["hits"][0] - second["hits"][0])
    assert [row["low"], row["high"]] == pytest.approx(test.confidence_interval(), abs=0.003)
    assert np.log(row["p"]) == pytest.approx(np.log(test.pvalue), rel=0.05) and row["p"] < 0.01
    assert row["p_holm"] == row["p"] and np.isnan(small["p"]) and "too few" in small["note"]
    same = relin.compare_hits(first, first).iloc[0]
    assert (same["difference"], same["p"]) == (0, 1)


def test_holms_correction():
    tables = []
    for noises in [(1.2, 1.2, 1.2), (1.3, 1.4, 1.6)]:
        found = [verdicts(*planted("offset", noise=noise)) for noise in noises]
        tables.append(pd.concat(found, ignore_index=True).assign(relation=list("abc")))
    table = relin.compare_hits(*tables).sort_values("p")
    assert table["p"].nunique() == 3
    expected = np.maximum.accumulate(table["p"] * [3, 2, 1]).clip(upper=1)
    np.testing.assert_allclose(table["p_holm"], expected)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["one-to-one", "many-to-one", "symmetric"])
def test_two_draws_of_noise_seldom_differ(shape):
    """Each of 40 draws meets each of 10 others, which makes 400 comparisons."""
    relation = relin.Relation("r", SHAPES[shape](60))
    tables = [verdicts(relation, random_vectors(relation, 16, seed)) for seed in range(50)]
    p = [relin.compare_hits(one, other)["p"][0] for one in tables[:40] for other in tables[40:]]
    assert np.mean(np.array(p) < 0.05) <= 0.06


def test_the_command_compares_two_layers(tmp_path, capsys):
    relation, vectors = planted("linear")
    stack = np.random.default_rng(0).standard_normal((200, 2, 24))
    stack[:, 1] = list(vectors.values())
    np.savez(tmp_path / "v.npz", words=list(vectors), states=stack)
    pd.DataFrame(relation.pairs, columns=["head", "tail"]).to_csv(tmp_path / "p.csv", index=False)
    command = ["compare", str(tmp_path / "p.csv"), "-m", str(tmp_path / "v.npz"), "--jobs", "1"]
    assert main([*command, "--first", "{layer: 1}", "--second", "{layer: 0}", "--csv", "-"]) == 0
    row = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[0]
    assert (row["first_layer"], row["second_layer"], row["first_verdict"]) == (1, 0, "linear")
    assert row["low"] > 0.8 and row["p_holm"] < 1e-6
    assert main([*command, "-m", "random:8"]) == 0
    assert "second: random:8\n" in capsys.readouterr().out
    assert main(command) == 1
    assert "Expected two models" in capsys.readouterr().err


def test_other_tables_are_refused():
    relation, vectors = planted("offset", size=20)
    table = verdicts(relation, vectors)
    for other, message in [
        (relin.diagnose(relation, vectors), "details=True"),
        ("roberta", "two tables of verdicts"),
        (pd.concat([table, table]), "choose one model"),
        (table.assign(relation="other"), "no relation in common"),
    ]:
        with pytest.raises(relin.RelinError, match=message):
            relin.compare_hits(table, other)


def test_compare_says_how_it_reads(tiny):
    found = relin.compare(planted("offset", size=20)[0], tiny, "random:8")["reading"][0]
    assert found.startswith("the last layer, each word alone") and found.endswith(
        "as they are given"
    )
