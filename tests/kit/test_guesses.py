"""The picture of a verdict shows its own heads and answers, and no rule where there is none."""

import json

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.decomposition import PCA

import relin
from helpers import HOSTILE, one_to_one, random_vectors
from notebook_runner import showing
from planted import planted
from relin.kit import draw_layers, show_guesses


def steps_of(verdicts):
    shown = pd.DataFrame(verdicts["projection"][0])
    return np.array(list(shown["tail_at"])) - np.array(list(shown["head_at"]))


def cases_of(verdicts):
    with showing() as shown:
        show_guesses(verdicts)
    return json.loads(BeautifulSoup(shown[0].view, "html.parser").div["data-cases"])


def test_the_points_are_the_principal_components_of_the_words_shown():
    relation, vectors = planted("offset")
    verdicts = relin.diagnose(relation, vectors, details=True)
    shown = pd.DataFrame(verdicts["projection"][0])
    centred = np.array([vectors[word] for word in [*shown["head"], *shown["tail"]]])
    centred -= np.mean(list(vectors.values()), axis=0)
    expected = PCA(2).fit_transform(centred / np.linalg.norm(centred, axis=1, keepdims=True))
    found = np.array([*shown["head_at"], *shown["tail_at"]])
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-3)


def test_an_offset_looks_like_one_and_noise_does_not():
    def alikeness(steps):
        return np.linalg.norm(steps.mean(axis=0)) / np.linalg.norm(steps, axis=1).mean()

    noise = one_to_one(100)
    offset = relin.diagnose(*planted("offset"), details=True)
    none = relin.diagnose(noise, random_vectors(noise, 768), details=True)
    assert alikeness(steps_of(offset)) > 0.9 > 0.5 > alikeness(steps_of(none))


def test_right_and_wrong_are_the_verdicts_own_and_words_stay_text():
    pairs = [(f"{HOSTILE} {n}", f"t{n}") for n in range(20)]
    relation = relin.Relation("r", pairs)
    vectors = random_vectors(relation, 8)
    vectors |= {tail: vectors[head] + 3 for head, tail in pairs[1:]}
    verdicts = relin.diagnose(relation, vectors, details=True)
    (case,) = cases_of(verdicts)
    columns = ["head", "guess", "right"]
    heads = relin.by_head(verdicts)[columns]
    assert pd.DataFrame(case["guesses"])[columns].values.tolist() == heads.values.tolist()
    assert not heads["right"][0] and f"{verdicts['hits'][0]:.3f} on 20 heads" in case["score"]


def test_a_verdict_without_a_picture_says_why_and_a_plain_table_is_refused():
    few = relin.diagnose(one_to_one(5), "random:4", details=True)
    apart = relin.diagnose(one_to_one(20), "random:4", tail={"model": "random:6"}, details=True)
    assert "too few" in cases_of(few)[0]["score"] and "apart" in cases_of(apart)[0]["score"]
    with pytest.raises(relin.RelinError, match="details=True"):
        show_guesses(relin.diagnose(one_to_one(20), "random:4"))


def test_one_call_draws_each_models_hits_by_layer(tiny, tmp_path):
    relation = relin.load_relations("extension")["I01"]
    own = relin.diagnose(relation, tiny, layers=[2, 0], details=True)
    verdicts = pd.concat([own, relin.diagnose(relation, "random:8", details=True)])
    fig = draw_layers(verdicts, "offset", width=3.25, save=tmp_path / "layers.pdf")
    expected = relin.by_layer(own).query("rule == 'offset'").sort_values("layer")
    line, level = fig.axes[0].lines
    assert line.get_xydata().tolist() == expected[["layer", "hits"]].values.tolist()
    assert set(level.get_ydata()) == {verdicts["offset_hits"].iloc[1]}
    assert len(fig.legends[0].get_texts()) == 2 and line.get_xdata()[-1] == 2
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "layers.pdf").read_bytes()
    (line,) = (
        draw_layers(relin.diagnose(relation, tiny, layers=[0, -1], details=True)).axes[0].lines
    )
    assert list(line.get_xdata()) == ["0", "-1"]
