"""The pages and downloads of the small book of `conftest`."""

import re
import sys

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import relin
from helpers import ROOT
from relin.book import render

pytestmark = pytest.mark.xdist_group("book")


def article(project, name):
    return BeautifulSoup((project / f"_build/html/{name}.html").read_text(), "html.parser").article


def test_what_could_not_be_had_is_said_first_and_once_on_each_page(project):
    log = (project / "log").read_text()
    assert max(log.index("RELIN_BATS"), log.index("RELIN_GLOVE")) < log.index("[1/")
    assert "GloVe, quoted from the paper" in log
    names = ["verdicts", "table1", "scorecard", "heldout", "controls", "explorer", "explorer/E09"]
    names.append("trust")
    for name in ["index", *(f"generated/{name}" for name in names)]:
        text = article(project, name).get_text()
        assert text.count("this is the extension alone") == 1, name
        assert text.count("could not be downloaded: GloVe") == 1, name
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


def test_each_tables_download_equals_the_table(project):
    number, compared = r"[-+]?\d[\d,]*(?:\.\d+)?%?", 0
    for path in project.glob("_build/html/generated/**/*.html"):
        soup = BeautifulSoup(path.read_text(), "html.parser")
        for link in soup.select('a.download[href$="-table.csv"]'):
            shown = link.find_previous("table").select("tbody tr")
            saved = pd.read_csv(path.parent / link["href"], dtype=str, keep_default_na=False)
            assert len(saved) == len(shown), link
            for row, (_, record) in zip(shown, saved.iterrows(), strict=True):
                values = [value.removeprefix("'") for value in record if value]
                names = []
                while ": ".join(names) != row.th.get_text():
                    names.append(values.pop(0))
                for text in (cell.get_text() for cell in row.select("td")):
                    if values and values[0] == text:
                        assert not re.fullmatch(rf"{number} [±\[].*|\d+,\d+", text), link
                        values.pop(0)
                    elif text not in ("", "–", "not run"):
                        for part in re.findall(number, text):
                            expected = float(part.rstrip("%").replace(",", ""))
                            expected /= 100 if part.endswith("%") else 1
                            assert float(values.pop(0)) == pytest.approx(expected), link
                assert not values, link
            compared += 1
    assert compared > 50


def test_the_raw_scores_have_the_controls_in_columns(project):
    scores = pd.read_csv(project / "book/generated/table1-1-scores.csv")
    shown = pd.read_csv(project / "book/generated/table1-1-table.csv", index_col=0)["Encyclopedic"]
    means = scores[scores["group"] == "Encyclopedic"].groupby("model")[["value", "noise"]].mean()
    assert len(means) == 3
    assert list(means.loc["tiny"]) == pytest.approx(list(shown[["tiny", "Noise, 16-d"]]), abs=6e-4)


def test_a_downloaded_notebook_has_its_parameters_in_one_cell(project):
    cells = nbformat.read(project / "book/generated/downloads/antonyms.ipynb", 4).cells
    (cell,) = [cell for cell in cells if "parameters" in " ".join(cell.metadata["tags"])]
    values = {}
    exec(cell.source, values)
    assert (values["relation"], values["options"]["sample"], values["head"]) == ("L10", 20, "")
    assert "# the relation's name or title" in cell.source


def test_a_case_study_opens_with_its_verdict_and_reruns_into_its_own_folder(project):
    page = article(project, "generated/antonyms")
    assert "less error than part–whole. Our verdict: not run." in page.p.get_text()
    assert "-o relin-output/antonyms" in page.get_text()


def test_links_follow_the_one_setting(project, monkeypatch):
    address = "https://example.org/a/relin"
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
    for name in ["heldout-1-scores", "verdicts-1-scores"]:
        for column in pd.read_csv(project / f"book/generated/{name}.csv"):
            stem = re.sub(r"^over_.*|_(low|high|sd|top1|rr)$", "", column) or "over_spelling_low"
            assert f"`{stem}`" in manual, column
