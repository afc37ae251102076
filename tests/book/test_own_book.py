"""`relin init --source` makes a book about the user's pairs and models alone."""

import re
import shlex
import shutil

import nbformat
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from decoders import PAIRS, PROMPT, trained_decoder

from helpers import HOSTILE, OFFLINE, run
from relin.book import rerun
from relin.book.projects import MANUAL
from relin.book.runs import read_runs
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


@pytest.fixture
def parameters_of(folder, monkeypatch):
    """In a project: the notebook that `relin run` executes for some words, and its parameters."""
    given = ["--source", "pairs.csv", "-m", "random:4", "--relation", "likes", "--sample", "12"]
    main(["init", "mine", *given])
    monkeypatch.chdir(folder / "mine")
    shutil.copy("notebooks/template.ipynb", "notebooks/own.ipynb")
    with (folder / "mine/book/runs.yml").open("a") as runs:
        runs.write("own: {parameters: {skip: [glove]}}\nother: {notebook: own}\n")
    calls = []

    def execute(path, output, values, **_):
        calls.append((path.rpartition("/")[2], values))
        nbformat.write(executed := nbformat.v4.new_notebook(), output)
        return executed

    def parameters(*words):
        assert main(["run", *words]) == 0
        return calls.pop()

    monkeypatch.setattr("papermill.execute_notebook", execute)
    return parameters


def test_a_run_takes_its_projects_pairs_and_models(parameters_of):
    shared = {"source": "pairs.csv", "models": ["random:4"], "relations": ["likes"]}
    shared["options"] = {"sample": 12}
    own = ("own.ipynb", shared | {"skip": ["glove"]})
    assert parameters_of("own") == parameters_of("notebooks/own.ipynb") == own
    assert parameters_of("other") == ("own.ipynb", shared)
    assert parameters_of("verdicts") == ("findings.ipynb", shared)
    assert parameters_of("score", "-o", ".") == parameters_of("score") == ("score.ipynb", shared)

    given = ["-m", "random:5", "-p", "skip", "bats", "-p", "options", "{jobs: 1}"]
    changed = {"models": ["random:5"], "skip": ["bats"], "options": {"sample": 12, "jobs": 1}}
    assert parameters_of("own", *given)[1] == shared | changed
    assert "relations" not in parameters_of("own", "-p", "source", "sentences")[1]


def test_a_pages_command_repeats_its_own_run(folder, parameters_of):
    for each in read_runs(folder / "mine", {})[-2:]:
        _, values = parameters_of(*shlex.split(rerun.command(each))[2:])
        assert each.notebook.defaults | values == each.notebook.defaults | each.values


def test_a_projects_notebook_is_not_run_without_its_pairs(
    folder, parameters_of, monkeypatch, capsys
):
    monkeypatch.chdir(folder)
    assert main(["run", "mine/notebooks/own.ipynb", "-m", "random:4"]) == 1
    assert f"Run it in {folder / 'mine'}" in capsys.readouterr().err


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
