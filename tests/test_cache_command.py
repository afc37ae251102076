"""`relin cache` lists what relin wrote, and removes nothing else."""

import os
import time

import pandas as pd
import pytest

import relin
from helpers import one_to_one, tiny_model
from relin import cache as kept
from relin.cli import main
from relin.embeddings.shards import VectorCache

HEX = "ab" * 16


@pytest.fixture
def filled(tmp_path, cache):
    for seed, name in enumerate(["first", "second"]):
        relin.score(one_to_one(12), tiny_model(tmp_path / name, seed=seed), "cosine")
    return cache


def files_in(folder):
    """All but the models' names, and the .gitignore that joblib puts beside its entries."""
    files = {path for path in folder.rglob("*") if path.is_file() and path.name != ".gitignore"}
    return files - set(folder.glob("models/*/*"))


def age(paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * kept.DAY,) * 2)


def test_it_lists_every_file_by_model_and_kind(filled, capsys):
    files = kept.contents()
    assert set(files["path"]) == files_in(filled)
    assert files["bytes"].sum() == sum(path.stat().st_size for path in files_in(filled))
    assert {"vectors", "scores"} <= set(kept.of_models(files, ["FIRST"])["kind"])
    assert main(["cache"]) == 0
    header, *rows, total = capsys.readouterr().out.splitlines()
    assert {"model", "vectors", "scores", "total"} <= set(header.split())
    assert {row.split()[0] for row in rows} == {"first", "second", "(no"}
    assert str(filled) in total


def test_trimming_by_model_age_and_size(filled):
    everything = kept.contents().set_index("path")
    first = set(kept.of_models(kept.contents(), ["first"])["path"])
    assert main(["cache", "trim", "-m", "first", "--older-than", "1"]) == 0
    assert files_in(filled) == set(everything.index)
    assert main(["cache", "trim", "-m", "first"]) == 0
    assert files_in(filled) == set(everything.index) - first

    oldest, older, *recent = sorted(files_in(filled))
    age([oldest], 40), age([older], 20)
    main(["cache", "trim", "--older-than", "30"])
    assert files_in(filled) == {older, *recent}
    main(["cache", "trim", "--max-size", f"{everything['bytes'][recent].sum() / 1000} kB"])
    assert files_in(filled) == set(recent)


def test_what_relin_did_not_write_stays(filled, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    mine = [elsewhere / f"{HEX}.json", filled / "thesis.json", filled / "vectors/mine.npz"]
    mine += [filled / f"vectors/mine/{HEX}.npz", filled / f"other/{HEX}.json"]
    mine += [filled / "downloads/glove-wiki-gigaword-300.gz", filled / f"scores/.{HEX}.part"]
    old = [filled / f"decoding/{HEX}/{HEX}.npz", filled / f"traits/{HEX}.json"]
    old += [filled / f"tables/{HEX}/words.json", filled / f"vectors/.{HEX}.part"]
    old += [filled / f"vectors/{HEX}/{HEX}/{HEX}.{n}.npy" for n in (3, -1, "input")]
    old += [filled / f"vectors/{HEX}/{HEX}.vectors", filled / f"scores/{HEX}/output.pkl.1f-2-3"]
    mine += [filled / f"runs/{HEX}/output.pkl.1f-2-3"]  # which is being written
    for path in mine + old:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
    age(old, 2)
    (filled / "vectors" / HEX[::-1]).symlink_to(elsewhere)
    (link := filled / f"scores/{HEX}.json").symlink_to(mine[0])
    assert main(["cache", "trim", "--max-size", "0"]) == 0
    assert files_in(filled) | files_in(elsewhere) == {*mine, link}


def test_a_job_whose_cache_is_trimmed_at_every_step_gives_the_same(tiny, cache, monkeypatch):
    expected = relin.diagnose(one_to_one(12), tiny, control_seeds=1)
    kept.trim()
    read, removed = VectorCache.read, []

    def trim_and_read(*arguments):
        removed.append(len(kept.trim()))
        return read(*arguments)

    monkeypatch.setattr(VectorCache, "read", trim_and_read)
    found = relin.diagnose(one_to_one(12), tiny, control_seeds=1)
    assert sum(map(bool, removed)) > 2
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trim", "Say what to trim"),
        ("--max-size 0", "relin cache trim"),
        ("trim --max-size 20", "with its unit"),
        ("trim --max-size lots", "with its unit"),
        ("trim --older-than nan", "number of days"),
        ("trim -m frist", "Did you mean 'first'"),
    ],
)
def test_a_wrong_request_removes_nothing(filled, capsys, words, message):
    before = files_in(filled)
    assert main(["cache", *words.split()]) == 1
    assert message in capsys.readouterr().err and files_in(filled) == before


def test_an_absent_cache_is_empty(cache, capsys):
    assert main(["cache"]) == main(["cache", "trim", "--max-size", "1gb"]) == 0
    assert "holds nothing" in capsys.readouterr().out and not cache.exists()
