"""The whole book, built with no download to be had, in a real browser under a sub-path."""

import shutil
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import OFFLINE, ROOT, lacking, run, serving

pytestmark = pytest.mark.slow

HOSTILE = '</script><img src=x onerror="alert(1)"> $a$ {raw}`b` *c*'


@pytest.fixture(scope="module")
def project(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("site")
    run("relin", "init", folder)
    shutil.copytree(tiny, folder / "tiny")
    rows = [(HOSTILE, *pair) for pair in [(HOSTILE, "=x"), ("b", "=x"), ("b", "y")]]
    pd.DataFrame(rows, columns=["relation", "head", "tail"]).to_csv(folder / "odd.csv", index=False)
    with (folder / "book/runs.yml").open("a") as runs:
        for notebook in ["score", "explorer"]:
            runs.write(
                f"odd-{notebook}: {{notebook: {notebook}, parameters: {{source: odd.csv}}}}\n"
            )
    command = ["relin", "book", "-m", "glove", "-m", "tiny", "-p", "options", "{control_seeds: 2}"]
    env = OFFLINE | {"RELIN_CACHE": str(folder / "cache")}
    done = run(*command, cwd=folder, env=env)
    (folder / "log").write_text(done.stdout + done.stderr)
    return folder


@pytest.fixture(scope="module")
def site(project):
    with serving(project) as url:
        yield f"{url}_build/html/"


@pytest.fixture(scope="module")
def browser():
    found = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if not found:
        lacking("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-quic"])


@pytest.fixture
def tab(browser, site):
    """A page that must meet no other host, failed request, dialog or error."""
    page, problems = browser.new_page(viewport={"width": 1400, "height": 900}), []

    def route(route):
        if route.request.url.startswith(site):
            route.continue_()
        else:
            problems.append(f"asked for {route.request.url}")
            route.abort()

    page.route("**/*", route)
    page.on("response", lambda r: r.status >= 400 and problems.append(f"{r.status} {r.url}"))
    page.on("console", lambda m: m.type == "error" and problems.append(f"{page.url}: {m.text}"))
    page.on("pageerror", lambda error: problems.append(f"{page.url}: {error}"))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert problems == []


def pages(project):
    html = project / "_build/html"
    return [
        p.relative_to(html).as_posix()
        for p in [*html.glob("*.html"), *html.glob("generated/*.html")]
    ]


def test_what_could_not_be_had_is_said_first_and_beside_every_table(project):
    log = (project / "log").read_text()
    assert max(log.index("RELIN_BATS"), log.index("RELIN_GLOVE")) < log.index("[1/")
    assert "GloVe, quoted from the paper" in log
    html = (project / "_build/html/generated/table1.html").read_text()
    assert html.count("this is the extension alone. Not run, for want of the download: GloVe") == 3


def test_no_page_or_download_has_a_local_path_or_log_noise(project):
    files = [*project.glob("_build/html/**/*.html"), *project.glob("_build/html/_downloads/*/*")]
    for path in files:
        text = path.read_text()
        for noise in [
            str(project),
            str(ROOT),
            sys.prefix,
            "Warning:",
            "it/s",
            "<Figure",
            "np.float",
        ]:
            assert noise not in text, path


def test_every_page_is_whole(project, site, tab):
    assert len(pages(project)) > 25
    for name in pages(project):
        tab.goto(site + name)
        assert tab.evaluate("[...document.images].every(i => i.naturalWidth && i.alt)"), name
        for link in set(tab.evaluate("[...document.links].map(a => a.href)")):
            if link.startswith("http://127.0.0.1"):
                assert link.startswith(site), (name, link)
                parts = urlsplit(link)
                target = project / Path(unquote(parts.path)).relative_to("/")
                assert target.is_file(), (name, link)
                assert not parts.fragment or f'id="{parts.fragment}"' in target.read_text(), link
        if name.startswith("generated/"):
            expect(tab.locator("article")).to_contain_text("relin run")
            assert tab.locator('a.download[href$=".ipynb"]').count() == 1
            assert tab.locator('a.download[href$=".csv"]').count() >= 1
            assert tab.locator(".cell_input:visible").count() == 0


def test_maths_is_rendered(site, tab):
    tab.goto(site + "generated/method.html")
    expect(tab.locator("div.math mjx-container").first).to_be_visible()
    assert tab.locator("mjx-merror").count() == 0
    assert "\\operatorname" not in tab.locator("article").inner_text()


def test_search_finds_a_relation(site, tab):
    tab.goto(site + "search.html?q=gradable+antonyms")
    expect(tab.locator('#search-results a[href*="generated/extension"]').first).to_be_visible()


def test_the_explorer_filters_sorts_and_opens_a_relation(site, tab):
    tab.goto(site + "generated/explorer.html")
    rows = tab.locator("#explorer-table tbody tr")
    expect(rows).to_have_count(40)
    tab.select_option("#explorer-group", "Encyclopedic")
    expect(rows).to_have_count(10)
    for descending in (False, True):
        tab.get_by_role("button", name="Held-out AUC").click()
        values = [float(text) for text in rows.locator("td:nth-child(6)").all_inner_texts()]
        assert values == sorted(values, reverse=descending) != values[::-1]
    tab.fill("#explorer-filter", "Colour")
    expect(rows).to_have_count(1)
    rows.get_by_role("button").click()
    detail = tab.locator("#explorer-detail")
    for text in ["thing – colour (E09)", "Noise, 16-d", "Hardest", "banana"]:
        expect(detail).to_contain_text(text)
    assert detail.locator("svg line").count() > 100


def test_users_text_stays_text(site, tab):
    for name in ["odd-score", "odd-explorer"]:
        tab.goto(f"{site}generated/{name}.html")
        expect(tab.locator("article")).to_contain_text(HOSTILE)


def test_at_phone_width_the_menu_opens_and_nothing_overflows(project, site, tab):
    tab.set_viewport_size({"width": 390, "height": 800})
    for name in pages(project):
        tab.goto(site + name)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390, name
    tab.goto(site + "index.html")
    link = tab.get_by_role("link", name="Part–whole")
    expect(link).not_to_be_in_viewport()
    tab.locator("button.primary-toggle:visible").click()
    link.click()
    expect(tab).to_have_url(site + "generated/part-whole.html")
