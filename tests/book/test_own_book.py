"""`relin init --source` makes a book about the user's pairs and models alone."""

import re

import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from decoders import PAIRS, PROMPT, trained_decoder

from helpers import HOSTILE, OFFLINE, run
from relin.book.projects import MANUAL
from relin.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    rows = [("likes", *pair, PROMPT) for pair in PAIRS] + [(HOSTILE, t, h, "") for h, t in PAIRS]
    columns = ["relation", "head", "tail", "prompt"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "pairs.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_it_is_about_those_pairs_and_models_alone(folder, tiny, warm):
    trained_decoder(folder / "decoder")
    env = OFFLINE | warm | {"RELIN_CACHE": str(folder / "cache")}
    given = ["--source", "pairs.csv", "-m", "decoder", "-m", tiny, "--author", "A & B"]
    run("relin", "init", "mine", *given, "--title", "Likes: *all* of $them$", env=env)
    (folder / "pairs.csv").unlink()  # the project has its own
    assert "warning" not in run("relin", "book", "mine", env=env).stderr.lower()

    site, manual = folder / "mine/_build/html", [name.removesuffix(".md") for name in MANUAL]
    chapters = {path.stem for path in site.glob("generated/*.html")}
    assert chapters == {"verdicts", "explorer", "comparison", "maps", "provenance"}
    assert len(list(site.glob("generated/explorer/*.html"))) == 2
    for path in [*site.rglob("*.html"), *site.glob("_downloads/*/*[!f]")]:
        if path.stem not in manual and "_static" not in path.parts:
            text = re.sub(r"[\w+/=]{200,}", "", path.read_text())  # less images and libraries
            found = re.search(rf"(?i)\bbats\b|relin authors|SmolLM|{re.escape(str(folder))}", text)
            assert not found, (path, found)
    front = BeautifulSoup((site / "index.html").read_text(), "html.parser")
    assert front.article.h1.get_text().startswith("Likes: *all* of $them$")
    text = front.get_text()
    assert "By A & B" in text and HOSTILE in text and not front.select('img[src="x"]')
    assert "of 2 in decoder" in text and "decoder knows enough answers to test a map on 1" in text
    maps = pd.read_csv(folder / "mine/book/generated/maps-1-scores.csv")
    assert set(maps["prompt"]) == {PROMPT} and set(maps["model"]) == {"decoder"}

    def started():
        files = sorted(folder.glob("mine/_build/executed/*.ipynb"))
        return [re.search(r'"start_time": "(.*)"', path.read_text())[1] for path in files]

    before = started()
    run("relin", "book", cwd=folder / "mine", env=env)
    assert started() == before and len(before) == 5

    command = "relin run explorer -p source pairs.csv -m random:8 -p relations likes -o out"
    run(*command.split(), cwd=folder / "mine", env=env)
    assert (folder / "mine/out/explorer/likes-1.pdf").exists()


def test_a_chapter_that_does_not_apply_is_left_out(folder, tiny):
    assert main(["init", "mine", "--source", "pairs.csv", "-m", str(tiny), "--sample", "12"]) == 0
    runs = yaml.safe_load((folder / "mine/book/runs.yml").read_text())
    assert list(runs) == ["all notebooks", "verdicts", "explorer", "provenance"]
    assert runs["all notebooks"]["options"] == {"sample": 12}
    assert (folder / "mine" / runs["all notebooks"]["models"][0]).samefile(tiny)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mine --source pairs.csv", "both --source and"),
        ("mine -m random:4", "both --source and"),
        ("mine --source pears.csv -m random:4", "No file"),
        ("mine --source pairs.csv -m random:x", "random:DIM"),
        ("mine --source pairs.csv -m random:4 --title <b>", "without < or >"),
        ("mine --source . -m random:4", "lies in the source"),
        ("taken --source pairs.csv -m random:4", "exists already"),
    ],
)
def test_a_wrong_request_writes_nothing(folder, capsys, words, message):
    (folder / ".taken").mkdir()
    (folder / ".taken/pairs.csv").write_text("mine")
    before = set(folder.rglob("*"))
    assert main(["init", *words.replace("taken", ".taken").split()]) == 1
    assert message in capsys.readouterr().err and set(folder.rglob("*")) == before
