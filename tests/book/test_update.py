"""`relin init --update` makes an older book build, and loses nothing that its user wrote.

`projects-0.2.0.zip` has two projects, just as that release's `relin init` made them: `own`, about
some pairs in two random models, and `whole`, a copy of relin's book.
"""

import shutil

import nbformat
import pandas as pd
import pytest

from helpers import OFFLINE, ROOT, run
from relin.cli import main
from relin.outputs import contents

LEFT = ["book/runs.yml", "book/index.md", "book/_toc.yml", "_config.yml", "book/references.bib"]


def add_cell(path, source):
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell(source))
    nbformat.write(notebook, path)


@pytest.fixture(params=["own", "whole"])
def old(request, tmp_path, monkeypatch):
    """A project that its user has edited, added to and built."""
    shutil.unpack_archive(ROOT / "tests/book/projects-0.2.0.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / request.param
    add_cell(folder / "notebooks/explorer.ipynb", "print('My edit')")
    shutil.copy("whole/notebooks/template.ipynb", folder / "notebooks/mine.ipynb")
    add_cell(folder / "notebooks/mine.ipynb", "page.text('My chapter')")
    added = {"index.md": "My front", "glossary.md": "My term"}
    added["runs.yml"] = "mine: {parameters: {source: sentences}}"
    for name, text in added.items():
        with (folder / "book" / name).open("a") as file:
            file.write(f"\n{text}\n")
    (folder / "_build/executed").mkdir(parents=True)
    nbformat.write(nbformat.v4.new_notebook(), folder / "_build/executed/verdicts.ipynb")
    return folder


def test_it_is_refused_until_it_is_updated(old, monkeypatch, capsys):
    before = contents(old)
    elsewhere = [["book", old.name], ["run", f"{old.name}/notebooks/explorer.ipynb"]]
    inside = [["book"], ["run", "explorer"], ["run", "notebooks/mine.ipynb"]]
    for folder, commands in [(old.parent, elsewhere), (old, inside)]:
        monkeypatch.chdir(folder)
        for command in commands:
            assert main(command) == 1
            assert f"`relin init {old} --update`" in capsys.readouterr().err
    assert contents(old) == before


def test_every_file_is_left_or_kept(old, capsys):
    before = contents(old)
    assert main(["init", old.name, "--update"]) == 0
    (backup,) = old.glob("replaced-*")
    after, kept, said = contents(old), contents(backup), capsys.readouterr().out
    assert all(kept.get(name, after.get(name)) == before[name] for name in before)
    assert {"notebooks/explorer.ipynb", "book/glossary.md"} < set(kept)
    assert all(f"{backup.name}/{name}" in said for name in kept)
    yours = {*LEFT, "notebooks/mine.ipynb", *(name for name in before if name.endswith(".csv"))}
    assert not yours & set(kept)
    for name in before.keys() - yours:
        if name.endswith((".md", ".ipynb")) and (ROOT / name).is_file() and "_build" not in name:
            assert after[name] == (ROOT / name).read_bytes(), name

    assert main(["init", old.name, "--update"]) == 0 and contents(old) == after


@pytest.mark.parametrize("old", ["own"], indirect=True)
def test_a_file_is_not_taken_for_relins_by_its_name_alone(old):
    shutil.copy(old / "notebooks/mine.ipynb", old / "notebooks/layers.ipynb")
    shutil.copy("whole/notebooks/heldout.ipynb", old / "notebooks")
    (old / "book/limits.md").write_text("# My limits")
    before = contents(old)
    assert main(["init", "own", "--update"]) == 0
    after = contents(old)
    assert all(after[name] == before[name] for name in ["notebooks/layers.ipynb", "book/limits.md"])
    assert after["notebooks/heldout.ipynb"] == (ROOT / "notebooks/heldout.ipynb").read_bytes()


def test_a_users_notebook_that_now_reads_the_last_layer_is_named(old, capsys):
    shutil.copy(old / "notebooks/mine.ipynb", old / "notebooks/judged.ipynb")
    add_cell(old / "notebooks/judged.ipynb", "study.diagnose()")
    assert main(["init", old.name, "--update"]) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert "judged.ipynb" in warning and "layer = None" in warning


@pytest.mark.parametrize(
    ("words", "message"), [("none", "no book to update"), ("own -m random:4", "no other flag")]
)
@pytest.mark.parametrize("old", ["own"], indirect=True)
def test_a_wrong_request_changes_nothing(old, capsys, words, message):
    before = contents(old.parent)
    assert main(["init", *words.split(), "--update"]) == 1
    assert message in capsys.readouterr().err and contents(old.parent) == before


@pytest.mark.slow
def test_it_builds_after_the_one_step(old, tiny, warm):
    assert main(["init", old.name, "--update"]) == 0
    command = ["relin", "book", old.name, "-m", f"{tiny},random:8"]
    if old.name == "whole":
        small = {"relations": "I01,E09", "options": "{sample: 20, control_seeds: 1, jobs: 1}"}
        small |= {"decoys": "near-miss-fact-1", "skip": "openai-community/gpt2", "jobs": "1"}
        small |= {"dimensions": "4,16", "seeds": "1", "sizes": "20", "noise_seeds": "2"}
        command += [word for parameter in small.items() for word in ("-p", *parameter)]
    run(*command, env=OFFLINE | warm)
    site = old / "_build/html"
    assert "My front" in (site / "index.html").read_text()
    assert "My chapter" in (site / "generated/mine.html").read_text()
    for chapter in ["verdicts", "explorer"]:
        verdicts = pd.read_csv(old / f"book/generated/{chapter}-1-scores.csv")
        assert set(verdicts.loc[verdicts["model"] == "tiny", "layer"]) <= {0, 1, 2}
        assert "tiny" in set(verdicts["model"])
