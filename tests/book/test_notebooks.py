import re
import shutil

import nbformat
import pandas as pd
import pytest

import relin
from helpers import OFFLINE, ROOT, random_relation, run
from relin.book import notebooks
from relin.book.notebooks import Notebook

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
    assert None not in Notebook(path).defaults.values()


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_plain_papermill_runs_it_from_any_folder(path, folder, tiny):
    given = {"source": "p.csv", "models": f"{tiny},random:6", "relation": "r1", "relations": "[]"}
    given |= {"options": "{jobs: 1}", "exact_limit": "500"}
    given |= {"relations": "E02"} if path.stem == "extension" else {}
    names = [name for name in given if name in Notebook(path).parameters]
    arguments = [word for name in names for word in ("-p", name, given[name])]
    run("papermill", path, "out.ipynb", *arguments, cwd=folder, env=OFFLINE)
    executed = nbformat.read(folder / "out.ipynb", 4)
    tables = [output.data["text/plain"] for output in notebooks.shown(executed, "table")]
    assert tables
    assert "models" not in names or "tiny" in "".join(tables)
    said = [output.data["text/plain"] for output in notebooks.shown(executed, "finding", "text")]
    assert not re.search(r"\b(nan|inf)\b", " ".join(said))


@pytest.mark.slow
def test_one_command_gives_a_table_a_plot_and_a_notebook(folder):
    command = "relin run score -p source p.csv -m random:6 --head-column to --tail-column from"
    assert "Held-out AUC" in run(*command.split(), "-o", "a {b}", cwd=folder).stdout
    output = folder / "a {b}"
    assert sorted(p.name for p in output.iterdir()) == ["score-1.csv", "score-1.png", "score.ipynb"]
    relation = relin.load_relations(folder / "p.csv", head_column="to")["r0"]
    found = pd.read_csv(output / "score-1.csv")["value"][0]
    assert found == pytest.approx(relin.fit(relation, "random:6").error)


@pytest.mark.slow
def test_a_failed_notebook_stops_the_build(folder):
    run("relin", "init", folder / "mine")
    broken = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")])
    broken.metadata = nbformat.read(NOTEBOOKS[0], 4).metadata
    nbformat.write(broken, folder / "mine/notebooks/broken.ipynb")
    (folder / "mine/book/runs.yml").write_text("broken:\n")
    done = run("relin", "book", cwd=folder / "mine", check=False)
    assert done.returncode == 1
    assert "broken.ipynb failed in cell 1. ZeroDivisionError" in done.stderr
    assert not (folder / "mine/_build/html").exists()


@pytest.mark.slow
def test_a_warning_of_the_book_is_an_error(folder):
    run("relin", "init", folder / "mine")
    shutil.copy(ROOT / "notebooks/speed.ipynb", folder / "mine/notebooks/only.ipynb")
    (folder / "mine/book/runs.yml").write_text("only:\n")
    done = run("relin", "book", cwd=folder / "mine", check=False)
    assert done.returncode == 1
    assert "generated/table1" in done.stderr


@pytest.mark.parametrize("command", ["book --strict -m glove", "run table1 -m glove"])
def test_a_missing_download_can_be_a_failure(folder, cache, command):
    run("relin", "init", folder / "mine")
    arguments = [*command.split(), "-p", "source", "extension"]
    done = run("relin", *arguments, cwd=folder / "mine", env=OFFLINE, check=False)
    assert done.returncode == 1
    assert "RELIN_GLOVE" in done.stderr
    assert not list(folder.rglob("table1*.csv"))
