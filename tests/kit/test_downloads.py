import numpy as np
import pandas as pd

import relin
from helpers import random_relation, random_vectors
from relin.kit import Study, downloads, page


def test_a_saved_table_holds_numbers_and_keeps_words(tmp_path):
    columns = {
        "AUC": ["0.892 [0.88, 0.91]", "-0.402 ±0.003", "not run"],
        "pairs": [9900, 12, 0],
        "share": ["12%", "0.5%", None],
        "word": ["007", "1", "=x"],
    }
    page.table(pd.DataFrame(columns, ["a", "b", "c"]), "Mixed.", save=tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "row,AUC,AUC sd,AUC low,AUC high,pairs,share,word",
        "a,0.892,,0.88,0.91,9900,0.12,007",
        "b,-0.402,0.003,,,12,0.005,1",
        "c,,,,,0,,'=x",
    ]


def test_a_shared_control_stands_beside_every_model_that_shares_it():
    relations = [random_relation(seed, 14) for seed in range(2)]
    models = [random_vectors(relations[0], 5) | random_vectors(relations[1], 5), "random:5"]
    models.append("random:7")
    given = {"controls": ["noise", "shuffled", "spelling", "tokens"], "jobs": 1}
    rows = Study(relations, models).sweep(["error", "heldout"], **given)
    found = downloads.controls_in_columns(rows.drop(columns=["pair_values", "resamples"]))
    expected = relin.score(relations, models, ["error", "heldout"], **given)
    keys, columns = ["relation", "model", "measure"], ["value", "noise_sd", *given["controls"]]
    found, expected = (table.set_index(keys).sort_index()[columns] for table in (found, expected))
    assert found.notna().all(axis=None)
    np.testing.assert_allclose(found, expected)
