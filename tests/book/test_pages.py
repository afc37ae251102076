"""The pages and downloads of the small book of `conftest`."""

import random
import re
import shutil
import sys

import nbformat
import pandas as pd
import pytest
import yaml
from bs4 import BeautifulSoup
from matplotlib.image import imread

import relin
from helpers import ROOT, lacking, run
from relin.book import build, render
from relin.book.notebooks import about, shown
from relin.book.pruning import pruned
from relin.cli import main

pytestmark = pytest.mark.xdist_group("book")
SOME = ["I01", "D02", "E02", "E09", "L10"]


def article(project, name):
    return BeautifulSoup((project / f"_build/html/{name}.html").read_text(), "html.parser").article


def test_what_could_not_be_had_is_said_first_and_once_on_each_page(project):
    log = (project / "log").read_text()
    assert max(log.index("RELIN_BATS"), log.index("RELIN_GLOVE")) < log.index("[1/")
    assert "GloVe, quoted from the paper" in log
    names = ["verdicts", "table1", "scorecard", "controls", "explorer", "explorer/E09"]
    assert "from a recorded run" in article(project, "generated/trust").get_text()
    for name in ["index", *(f"generated/{name}" for name in names)]:
        text = article(project, name).get_text()
        assert text.count("this is the extension alone") == 1, name
        assert text.count("Not run: GloVe") == 1, name
    assert "GloVe" not in article(project, "generated/speed").get_text()


def test_no_page_or_download_has_a_local_path_or_log_noise(project):
    files = [*project.glob("_build/html/**/*.html"), *project.glob("_build/html/_downloads/*/*")]
    noise = [str(project), str(ROOT), sys.prefix, "Warning:", " it/s", "<Figure", "np.float"]
    for path in files:
        text = path.read_text(errors="replace")
        assert not [each for each in noise if each in text], path


def test_a_users_own_files_are_left(project):
    for own in ["book/generated/my.md", "_build/html/CNAME"]:
        assert (project / own).read_text() == "# Mine"


def test_the_raw_scores_have_the_controls_in_columns(project):
    scores = pd.read_csv(project / "book/generated/table1-1-scores.csv")
    shown = pd.read_csv(project / "book/generated/table1-1-table.csv", index_col=0)["Encyclopedic"]
    means = scores[scores["group"] == "Encyclopedic"].groupby("model")[["value", "noise"]].mean()
    assert len(means) == 3
    assert list(means.loc["tiny"]) == pytest.approx(list(shown[["tiny", "Noise, 16-d"]]), abs=6e-4)


def test_a_download_installs_relin_and_has_its_pages_parameters_and_no_output(project):
    for name, relations, extra in [("explorer.E09", ["E09"], "[book]"), ("table1", SOME, "")]:
        cells = nbformat.read(project / f"book/generated/downloads/{name}.ipynb", 4).cells
        assert f'install --quiet "relin{extra} @ git+https://github.com/a/relin"' in cells[0].source
        (cell,) = [cell for cell in cells if "parameters" in str(cell.metadata)]
        exec(cell.source, values := {})
        assert (values["relations"], values["options"]["sample"]) == (relations, 20)
        assert "# one model or several" in cell.source
        assert not any(cell.get("outputs") or "{doc}" in cell.source for cell in cells)
    assert "-p relations E09 " in article(project, "generated/explorer/E09").get_text()
    assert "-o relin-output/odd-score" in article(project, "generated/odd-score").get_text()


def test_each_pages_colab_link_finds_its_download_on_the_branch_that_is_pushed(project, tmp_path):
    """The workflow's own step pushes to a repository on this machine."""
    if not shutil.which("git"):
        lacking("git is not installed")
    workflow = yaml.safe_load((project / render.WORKFLOW).read_text())
    (tmp_path / "site").symlink_to(site := project / "_build/html")
    run("git", "init", "--bare", remote := tmp_path / "remote")
    step = workflow["jobs"]["notebooks"]["steps"][-1]["run"]
    run("bash", "-e", "-c", step, cwd=tmp_path, env={"REMOTE": str(remote)})
    pages = list(site.glob("generated/**/*.html"))
    assert len(pages) > 20
    for path in pages:
        page = article(project, path.relative_to(site).with_suffix(""))
        (link,) = page.select('a[href^="https://colab.research.google.com/github/a/relin/blob/"]')
        (download,) = page.select('a.download[href$=".ipynb"]')
        branch, file = link["href"].split("/")[-2:]
        pushed = run("git", "-C", remote, "show", f"{branch}:{file}").stdout
        assert pushed == (path.parent / download["href"]).read_text()


def test_there_is_no_colab_link_where_nothing_pushes_its_notebook(project, tmp_path, monkeypatch):
    monkeypatch.setenv("RELIN_REPOSITORY", "https://github.com/a/relin")
    assert render.colab(project) and not render.colab(tmp_path)
    monkeypatch.setenv("RELIN_REPOSITORY", "https://example.org/a/relin")
    assert not render.colab(project)


def test_no_page_has_a_raw_data_frame(project):
    for path in project.glob("_build/html/generated/*.html"):
        tables = article(project, f"generated/{path.stem}").select("table.dataframe")
        assert all(table.find_parent(class_="relin-table") for table in tables), path


def test_no_figure_has_outgrown_its_size_or_lacks_a_copy_for_phones(project):
    assert "texts do not fit" not in (project / "log").read_text()
    executed = [nbformat.read(path, 4) for path in project.glob("_build/executed/*.ipynb")]
    figures = [about(each) for notebook in executed for each in shown(notebook.cells, "figure")]
    static = [each for each in figures if "view" not in each]  # a view fits any screen
    widths = [imread(path).shape[1] for path in project.glob("book/generated/**/*-phone.png")]
    assert len(figures) > 15 and len(static) > 10
    assert widths == [3.5 * 288] * len(static)


@pytest.mark.parametrize("seed", range(5))
def test_any_subset_of_the_chapters_builds(project, seed, tmp_path, monkeypatch):
    """From the notebooks that were executed for the whole book."""
    main(["init", str(tmp_path)])
    runs = yaml.safe_load((tmp_path / "book/runs.yml").read_text())
    kept = random.Random(seed).sample(list(runs), [1, 3, 5, 8, 12][seed])
    (tmp_path / "book/runs.yml").write_text(yaml.safe_dump({name: runs[name] for name in kept}))

    def executed(one, *_):
        return nbformat.read(project / f"_build/executed/{one.name}.ipynb", 4)

    monkeypatch.setattr(build, "run_or_recall", executed)
    monkeypatch.setattr(build, "_check", lambda runs, _: [None] * len(runs))
    assert main(["book", str(tmp_path)]) == 0  # a warning is an error
    site = tmp_path / "_build/html"
    assert {path.stem for path in site.glob("generated/*.html")} == set(kept)
    front = article(tmp_path, "index").get_text()
    assert ("What they measure" in front) == ("controls" in kept)
    assert ("Offset (blue)" in front) == ("verdicts" in kept)
    assert "generated/" not in front and "()" not in front


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("One. {doc}`A page <gone>` has it. Two.", "One. Two."),
        ("a\n  One. {doc}`A page <gone>` has it.\n\nb", "a\n  One. \n\nb"),
        ("![a](generated/gone-2-1.png)", "![a](generated/gone-2-1.png)"),
        ("One ({doc}`why <gone>`), and {doc}`this <here>`.", "One, and {doc}`this <here>`."),
        ("See {doc}`the\npage <gone>` or [it](gone.md#a).", "See the\npage or it."),
        ("- a {glue:text}`gone.ipynb::x:s`\n  b\n- c\n\nd", "- c\n\nd"),
        ("a\n\n```{figure} generated/gone-1.png\n\nb\n```\n\nc", "a\n\n\nc"),
        ("```bash\necho [a](gone.md)\n```\n", "```bash\necho [a](gone.md)\n```\n"),
    ],
)
def test_what_points_to_a_missing_page_goes(text, left):
    assert pruned(text, lambda page: page.endswith("gone")) == left


def test_links_follow_the_one_setting(project, monkeypatch):
    address = "https://github.com/a/relin"
    assert f"url = {{{address}}}" in article(project, "references").get_text()
    assert article(project, "index").select(f'a[href="{address}/tree/HEAD/data"]')
    source = article(project, "api").find(id="relin.diagnose").select_one("a.external")["href"]
    file, line = source.removeprefix(f"{address}/blob/HEAD/").split("#L")
    below = "\n".join((ROOT / file).read_text().splitlines()[int(line) - 1 :])
    assert below.startswith("@takes(") and below.index("def diagnose(") < 200

    monkeypatch.delenv("RELIN_REPOSITORY", raising=False)
    assert "http" not in render.repository_links() + render.bibtex()
    monkeypatch.setenv("RELIN_REPOSITORY", "me/relin")
    with pytest.raises(relin.RelinError, match="such as https://"):
        render.repository_links()


def test_the_manual_explains_every_column(project):
    manual = "".join((ROOT / f"book/{name}.md").read_text() for name in ["results", "diagnose"])
    for name in ["odd-score-1-scores", "verdicts-1-scores"]:
        for column in pd.read_csv(project / f"book/generated/{name}.csv"):
            stem = re.sub(r"^over_.*|_(hits|share|low|high|sd)$", "", column)
            assert re.search(rf"`{stem}(_hits|_)?`" if stem else "`over_", manual), column
