import shutil
import threading

import nbformat
import pandas as pd
import pytest

import relin
from helpers import OFFLINE, ROOT, random_relation, run
from relin.book import build
from relin.book.notebooks import Notebook, shown
from relin.book.runs import Run, run_or_recall
from relin.cli import main
from relin.kit import Study

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture
def folder(tmp_path):
    rows = [(f"r{n}", *pair) for n in range(2) for pair in random_relation(n, 12, 8).pairs]
    pd.DataFrame(rows, columns=["relation", "from", "to"]).to_csv(tmp_path / "p.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_saved_clean_with_documented_parameters(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    assert all(parameter["help"] for parameter in Notebook(path).parameters.values())
    defaults = Notebook(path).defaults
    assert defaults.pop("layer", None) is None and None not in defaults.values()


@pytest.mark.parametrize(("text", "layer"), [("None", None), ("-1", -1), ("input", "input")])
def test_a_layer_can_be_given_as_text(text, layer):
    assert Notebook.find("explorer").typed({"layer": text}) == {"layer": layer}


def test_plain_papermill_runs_one_from_any_folder(folder):
    """`test_chapters` gives each notebook its parameters as papermill does."""
    given = ["-p", "source", "p.csv", "-p", "models", "random:6", "-p", "options", "{jobs: 1}"]
    run("papermill", ROOT / "notebooks/template.ipynb", "out.ipynb", *given, cwd=folder)
    table = next(shown(nbformat.read(folder / "out.ipynb", 4).cells, "table"))
    assert "random:6" in table.data["text/plain"]


@pytest.mark.slow
def test_one_command_gives_a_table_a_plot_and_a_notebook(folder, warm):
    command = "relin run score -p source p.csv -m random:6 --head-column to --tail-column from"
    command += " --width 3.25"
    assert "Held-out AUC" in run(*command.split(), "-o", "a {b}", cwd=folder, env=warm).stdout
    output = folder / "a {b}"
    assert b"/MediaBox [ 0 0 234 " in (output / "score-1.pdf").read_bytes()
    assert r"\label{tab:score-1}" in (output / "score-1.tex").read_text()
    endings = [".csv", "-table.csv", "-scores.csv", ".tex", ".png", ".pdf"]
    assert {f"score-1{ending}" for ending in endings} < {path.name for path in output.iterdir()}
    relation = relin.load_relations(folder / "p.csv", head_column="to")["r0"]
    found = pd.read_csv(output / "score-1.csv")["value"][0]
    assert found == pytest.approx(relin.fit(relation, "random:6").error)


@pytest.mark.slow
def test_a_rerun_removes_its_own_stale_files_and_no_other(folder, warm):
    command = "relin run case_study -p source p.csv -p relation r0 -m random:6 -o out"
    run(*command.split(), "-p", "head", "h1", cwd=folder, env=warm)
    (folder / "out/notes.tex").write_text("mine")
    assert (folder / "out/case_study-4.csv").exists()
    run(*command.split(), cwd=folder, env=warm)
    assert not list(folder.glob("out/case_study-4*")) and (folder / "out/notes.tex").exists()


def test_a_kept_run_is_used_only_while_nothing_has_changed(tmp_path, cache, monkeypatch):
    runs, kept = [], []

    def pretend(notebook, values, study, output):
        runs.append(values)
        return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(str(len(runs)))])

    def number(path=ROOT / "notebooks/template.ipynb", source="sentences", **values):
        one = Run("page", Notebook(path), values, "", "", False)
        study = Study(source, "random:4")
        kept.append((one, study, tmp_path / "page.ipynb"))
        return int(run_or_recall(*kept[-1]).cells[0].source)

    monkeypatch.setattr(Notebook, "run", pretend)
    assert [number(), number(), number(layer=2), number(), number()] == [1, 1, 2, 3, 3]
    assert number(source="extension") == number(source="extension") == 4
    monkeypatch.setattr("relin.book.runs._installation", lambda: "another")
    assert number(source="extension") == 5
    assert int(run_or_recall(*kept[-1], anew=True).cells[0].source) == 6
    (words := tmp_path / "words.txt").write_text("cat")
    assert [number(options={"candidates": [str(words)]}) for _ in range(2)] == [7, 7]
    words.write_text("dog")
    assert number(options={"candidates": [str(words)]}) == 8
    fork = tmp_path / "template.ipynb"
    fork.write_text((ROOT / "notebooks/template.ipynb").read_text().replace("np.mean", "np.max"))
    assert [number(fork), number(fork)] == [9, 10]  # it may read anything
    shutil.copy(ROOT / "notebooks/template.ipynb", fork)
    assert [number(fork), number(fork)] == [11, 11]
    (tmp_path / "helper.py").write_text("LIMIT = 1")
    assert [number(fork), number(fork)] == [12, 12]

    monkeypatch.setattr("relin.book.runs.PROJECT", tmp_path, raising=False)  # as in a clone
    (own := tmp_path / "notebooks/own.ipynb").parent.mkdir()
    reading = nbformat.v4.new_code_cell(f"pd.read_csv({str(words)!r})")
    nbformat.write(nbformat.v4.new_notebook(cells=[reading]), own)
    assert [number(own), number(own)] == [13, 13]
    words.write_text("bee")
    assert number(own) == 14


def test_an_edited_notebook_in_the_folder_is_not_passed_over_in_silence(tmp_path):
    for name in ["verdicts", "mine"]:
        shutil.copy(NOTEBOOKS[0], tmp_path / f"{name}.ipynb")
    assert Notebook.find("mine", tmp_path).path == tmp_path / "mine.ipynb"
    with pytest.raises(relin.RelinError, match=r"Give .*verdicts.ipynb or notebooks/verdicts"):
        Notebook.find("verdicts", tmp_path)
    assert Notebook.find("notebooks/verdicts", tmp_path).path == ROOT / "notebooks/verdicts.ipynb"


def test_pages_are_made_in_one_thread_each_from_its_own_run(tmp_path, monkeypatch):
    made = []

    def publish(executed, run, *_):
        made.append((executed.metadata.name, run.name, threading.current_thread()))
        return {}

    def executed(run, *_):
        return nbformat.v4.new_notebook(metadata={"name": run.name})

    main(["init", str(tmp_path)])
    (tmp_path / "book/runs.yml").write_text("".join(f"{n}: {{notebook: speed}}\n" for n in "abc"))
    monkeypatch.setattr(build, "run_or_recall", executed)
    monkeypatch.setattr(build.pages, "publish", publish)
    monkeypatch.setattr(build.render, "render", lambda *_: None)
    build.build(tmp_path, {}, strict=False, usage="")
    assert made == [(name, name, threading.current_thread()) for name in "abc"]


@pytest.mark.slow
def test_the_books_own_models_fill_the_cache_apart_and_a_users_do_not(folder, tiny, hub, warm):
    main(["init", str(mine := folder / "mine")])
    shutil.copytree(tiny, mine / "tiny")
    models = [hub(name).label.model for name in ["roberta", "modernbert"]]
    note = "print({!r}, *models, file=open('log', 'a'), flush=True)".format
    cells = {"parameters": f"models = {models}", "by-model": note("early"), "other": note("late")}
    first = nbformat.v4.new_notebook(metadata=nbformat.read(NOTEBOOKS[0], 4).metadata)
    first.cells = [nbformat.v4.new_code_cell(c, metadata={"tags": [t]}) for t, c in cells.items()]
    first.cells.insert(0, nbformat.v4.new_markdown_cell("# First"))
    nbformat.write(first, mine / "notebooks/first.ipynb")
    (mine / "book/runs.yml").write_text("first:\n")
    run("relin", "book", cwd=mine, env=warm)
    run("relin", "book", "-m", "tiny,roberta", cwd=mine, env=warm)
    log = (mine / "log").read_text().splitlines()
    assert sorted(log[:2]) == ["early modernbert", "early roberta"]
    assert log[2:4] == ["early roberta modernbert", "late roberta modernbert"]
    assert log[4:] == ["early tiny roberta", "late tiny roberta"]


@pytest.mark.slow
def test_a_failed_notebook_stops_the_build(folder, warm):
    main(["init", str(folder / "mine")])
    broken = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")])
    broken.metadata = nbformat.read(NOTEBOOKS[0], 4).metadata
    nbformat.write(broken, folder / "mine/notebooks/broken.ipynb")
    (folder / "mine/book/runs.yml").write_text("broken:\n")
    done = run("relin", "book", cwd=folder / "mine", env=warm, check=False)
    assert done.returncode == 1
    assert "broken.ipynb failed in cell 1. ZeroDivisionError" in done.stderr
    assert not (folder / "mine/_build/html").exists()


@pytest.mark.slow
def test_a_warning_of_the_book_is_an_error(folder, warm):
    main(["init", str(folder / "mine")])
    shutil.copy(ROOT / "notebooks/speed.ipynb", folder / "mine/notebooks/only.ipynb")
    (folder / "mine/book/runs.yml").write_text("only:\n")
    (folder / "mine/book/_toc.yml").write_text("{format: jb-book, root: lone, parts: []}")
    links = "{doc}`nowhere`, {doc}`generated/verdikts` and {doc}`generated/trust`"
    (folder / "mine/book/lone.md").write_text(f"# Lone\n\nSee {links}.\n")
    done = run("relin", "book", cwd=folder / "mine", env=warm, check=False)
    assert done.returncode == 1
    assert "nowhere" in done.stderr and "verdikts" in done.stderr and "trust" not in done.stderr


@pytest.mark.parametrize("command", ["book --strict -m glove", "run table1 -m glove"])
def test_a_missing_download_can_be_a_failure(folder, cache, monkeypatch, capsys, command):
    main(["init", str(folder / "mine")])
    monkeypatch.chdir(folder / "mine")
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)
    assert main([*command.split(), "-p", "source", "extension"]) == 1
    assert "RELIN_GLOVE" in capsys.readouterr().err
    assert not list(folder.rglob("table1*.csv"))
