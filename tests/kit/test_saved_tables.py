"""The kit takes the CSVs that relin writes, and gives what it gives for a study's tables."""

import pandas as pd
import pytest
from decoders import LIKES, random_decoder

import relin
from helpers import one_to_one
from notebook_runner import showing
from relin.cli import main
from relin.kit import Study, draw_ladder, page, palette, summarise, verdict_grid

MODELS = ["random:8", "random:9"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(name, *pair) for name, n in [("a", 30), ("b", 24)] for pair in one_to_one(n).pairs]
    pd.DataFrame(rows, columns=["relation", "head", "tail"]).to_csv("pairs.csv", index=False)
    return Study("pairs.csv", MODELS, options={"jobs": 1})


def written(command, *more):
    assert main([command, "pairs.csv", "-m", ",".join(MODELS), "-j1", "--csv", "t.csv", *more]) == 0
    return pd.read_csv("t.csv")


def test_verdicts(study):
    verdicts, saved = study.diagnose(), written("diagnose")
    relin.to_csv(verdicts, "details.csv")
    for table in (saved, "t.csv", "details.csv"):
        for part in ("frame", "fills"):
            assert verdict_grid(table)[part].to_dict() == verdict_grid(verdicts)[part].to_dict()
        assert list(summarise(table)["value"]) == pytest.approx(list(summarise(verdicts)["value"]))
    assert list(palette.markers(saved)) == MODELS
    with pytest.raises(relin.RelinError, match="details=True"):
        draw_ladder(pd.read_csv("details.csv"))

    twice = pd.concat([saved, saved.assign(options="pooling=last")])
    assert verdict_grid(twice)["frame"].shape == (2, 4)


@pytest.mark.parametrize("command", ["score", "sweep"])
def test_scores(study, command):
    saved = written(command, "--measure", "heldout")
    found = summarise(saved).set_index("series")
    expected = summarise(study.sweep("heldout")).set_index("series")
    assert list(found["value"][MODELS]) == pytest.approx(list(expected["value"][MODELS]))
    assert found["low"][MODELS].isna().all()  # a mean's interval needs the details
    with pytest.raises(relin.RelinError, match="no column 'verdict'"):
        verdict_grid(saved)
    if command == "sweep":
        noise = saved.query("control == 'noise' and model == 'random:8'")["value"].mean()
        assert found.loc["random:8, noise", ["value", "is_control"]].tolist() == [
            pytest.approx(noise),
            True,
        ]
        with showing() as shown:
            page.table(found, "Means.", data=saved)
        assert len(shown[0].scores.splitlines()) == 1 + 4 and ",noise," in shown[0].scores


def test_maps_keep_their_layers_and_controls_apart(tmp_path):
    random_decoder(tmp_path / "decoder")
    maps = relin.lre(LIKES, tmp_path / "decoder", layers=[0, 1])
    relin.to_csv(maps, tmp_path / "maps.csv")
    found = summarise(tmp_path / "maps.csv").set_index(["series", "measure"])
    assert len(found) == len(maps)
    expected = maps.query("control == 'majority' and layer == 1")[["value", "low", "high"]]
    row = found.loc[("decoder (layer 1), majority", "accuracy"), ["value", "low", "high"]]
    assert list(row) == pytest.approx(list(expected.iloc[0]))
