"""The small book of `conftest`, in a real browser and under a sub-path."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from helpers import HOSTILE, assert_same_table, lacking, serving
from relin.cli import parsers
from relin.kit import GROUPS, sizing

pytestmark = pytest.mark.xdist_group("book")
PHONE = {"width": 390, "height": 800}
ROW_ENDS = ["th", "td:last-child"]
PROBES = Path(__file__).with_name("probes.js")

# A search that finds many pages can take over the default five seconds on a busy machine.
expect.set_options(timeout=60_000)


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
    page = browser.new_page(viewport={"width": 1400, "height": 900}, has_touch=True)
    problems = []

    def route(route):
        if route.request.url.startswith(site):
            route.continue_()
        else:
            problems.append(f"asked for {route.request.url}")
            route.abort()

    page.add_init_script(path=PROBES)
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
    paths = [*html.glob("*.html"), *html.glob("generated/**/*.html")]
    return [path.relative_to(html).as_posix() for path in paths]


def test_every_page_is_whole_and_fits_a_phone(project, site, tab):
    tab.set_viewport_size(PHONE)
    assert len(pages(project)) > 40
    checked = set()
    for name in pages(project):
        tab.goto(site + name)
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390, name
        assert tab.evaluate("[...document.images].every(i => i.naturalWidth && i.alt)"), name
        for image in tab.locator("figure img:visible").all():
            assert (box := image.bounding_box())["x"] >= 0 and box["x"] + box["width"] <= 390, name
        links = set(tab.evaluate("[...document.links].map(a => a.href)"))
        for link in links - checked:
            if link.startswith("http://127.0.0.1"):
                assert link.startswith(site), (name, link)
                parts = urlsplit(link)
                target = project / Path(unquote(parts.path)).relative_to("/")
                assert target.is_file(), (name, link)
                assert not parts.fragment or f'id="{parts.fragment}"' in target.read_text(), link
        checked |= links
        if name.startswith("generated/"):
            assert "relin run" in tab.locator("article").inner_text()
            assert tab.locator('a.download[href$=".ipynb"]').count() == 1


def test_maths_is_rendered_and_the_analysis_is_shown(site, tab):
    tab.goto(site + "generated/method.html")
    expect(tab.locator("div.math mjx-container").first).to_be_visible()
    assert tab.locator("mjx-merror").count() == 0
    text = tab.locator("article").inner_text()
    assert "\\operatorname" not in text and "skip = " not in text
    assert "study.sweep(" in text


@pytest.mark.parametrize(
    ("words", "page"),
    [
        ("thing – colour", "explorer/E09"),
        ("regular plural", "explorer/I01"),
        ("Table 1", "table1"),
        ("binary antonyms", "explorer/L10"),
        ("opposites", "explorer/L10"),
        ("colors", "explorer/E09"),
        ("Provenance", "provenance"),
        ("revision", "provenance"),
        ("spreadsheet", "inputs"),
        ("confidence interval", "glossary"),
        ("BibTeX", "references"),
        ("citation", "references"),
    ],
)
def test_search_puts_the_right_page_near_the_top(site, tab, words, page):
    tab.goto(f"{site}search.html?q={words}")
    expect(tab.locator(".search-summary")).to_contain_text("Search finished")
    found = tab.locator("#search-results li > a").evaluate_all("all => all.map(a => a.href)")
    assert any(f"{page}.html" in link for link in found[:3]), found


def test_each_defined_term_and_flag_is_among_the_first_three_results(site, tab):
    tab.goto(site + "glossary.html")
    first_texts = "all => all.map(each => each.firstChild.textContent)"
    wanted = dict.fromkeys(tab.locator("dl.glossary dt").evaluate_all(first_texts), "glossary")
    for parser in list(parsers().values())[1:]:
        wanted |= dict.fromkeys(re.findall(r"--[a-z-]*[a-z]\b", parser.format_usage()), "cli")
    assert {"3CosAdd", "OCS", "top-1", "one-to-one", "--layer", "--dry-run"} < set(wanted)
    tab.goto(f"{site}search.html?q=hits")
    expect(tab.locator(".search-summary")).to_contain_text("Search finished")
    found = tab.evaluate("queries => firstThree(queries)", list(wanted))
    assert {query: found[query] for query in wanted if wanted[query] not in found[query]} == {}


def test_a_flags_result_lands_on_it_and_no_flag_is_broken_on_a_phone(site, tab):
    tab.set_viewport_size(PHONE)
    tab.goto(f"{site}search.html?q=--candidates")
    expect(tab.locator(".search-summary")).to_contain_text("Search finished")
    tab.locator("#search-results a[href*='cli.html']").first.click()
    expect(tab.locator(":target")).to_contain_text("--candidates FILE")
    expect(tab.locator(":target")).to_be_in_viewport()
    lines = "all => all.map(each => new Set([...each.getClientRects()].map(box => box.top)).size)"
    assert set(tab.locator("article code .pre").evaluate_all(lines)) == {1}


SCREENS = pytest.mark.parametrize("width", [390, 1024, 1280])
THEMES = pytest.mark.parametrize("theme", ["light", "dark"])


def open_on(tab, address, width, theme):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme=theme, reduced_motion="reduce")
    tab.goto(address)
    assert tab.evaluate("document.documentElement.dataset.theme") == theme


@SCREENS
@THEMES
def test_the_opening_figure_works_by_touch_and_keyboard(site, tab, width, theme):
    open_on(tab, site + "index.html", width, theme)
    plot, words = tab.locator(".relin-plot"), tab.locator(".relin-words")
    expect(plot.locator(".point").first).to_be_visible()
    expect(tab.locator("figure img")).to_be_hidden()
    cases = json.loads(tab.locator(".relin-guesses").get_attribute("data-cases"))
    assert "decoy" in cases[-1]["title"]

    def said(guess):
        return f"{guess['head']} → {guess['guess']}: {'right' if guess['right'] else 'wrong'}"

    # Where Plotly drew a head, a finger finds that head.
    guesses = cases[0]["guesses"]
    once = Counter(guess[role] for guess in guesses for role in ["head", "tail", "guess"])
    place = next(n for n, guess in enumerate(guesses) if once[guess["head"]] == 1)
    plot.scroll_into_view_if_needed()
    dot = plot.locator(".trace").first.locator(".point").nth(place).bounding_box()
    tab.touchscreen.tap(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2)
    expect(words).to_contain_text(said(guesses[place]))
    expect(plot.locator(".annotation").first).to_have_text(guesses[place]["head"])

    plot.focus()
    for key, step in [("ArrowRight", 1), ("ArrowLeft", 0), ("ArrowLeft", -1)]:
        tab.keyboard.press(key)
        expect(words).to_contain_text(said(guesses[(place + step) % len(guesses)]))
    assert tab.url == site + "index.html"


@SCREENS
def test_a_relations_figure_switches_between_models(site, tab, width):
    open_on(tab, site + "generated/explorer/I01.html", width, "light")
    choices, score = tab.locator(".relin-choices label"), tab.locator(".relin-score")
    choices.last.tap()
    expect(score).to_contain_text("in random:8")
    choices.last.locator("input").focus()
    tab.keyboard.press("ArrowLeft")
    expect(score).to_contain_text("in tiny")
    tab.keyboard.press("Tab")
    tab.keyboard.press("ArrowRight")
    expect(tab.locator(".relin-words")).to_contain_text("→")
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_without_scripts_the_figure_is_static(browser, site):
    with browser.new_page(java_script_enabled=False) as page:
        for name in ["index", "generated/explorer/I01"]:
            page.goto(f"{site}{name}.html")
            expect(page.locator("figure img:visible").first).to_be_visible()
            expect(page.locator("figcaption").first).to_contain_text("projection")


@SCREENS
@THEMES
def test_every_header_button_opens_and_closes_on_every_kind_of_page(site, tab, width, theme):
    kinds = ["index", "howto", "api", "search", "genindex", "generated/table1"]
    for name in [*kinds, "generated/explorer", "generated/explorer/E09"]:
        open_on(tab, f"{site}{name}.html", width, theme)
        tab.add_style_tag(content="* { transition: none !important }")
        buttons = tab.locator(":is(.bd-header, .bd-header-article) button:visible")
        assert buttons.count() >= 2, name
        for button in buttons.all():
            about, before = (name, button.get_attribute("class")), tab.evaluate("whatShows()")
            button.tap()
            if "theme-switch" in about[1]:  # which goes round three modes
                assert tab.evaluate("whatShows()") != before, about
                button.tap(), button.tap()
            elif name == "search" and "search-button" in about[1]:  # which has its box open
                expect(tab.locator("input[name=q]:visible")).to_be_focused()
            elif tab.evaluate("!!document.querySelector('dialog[open]')"):
                expect(tab.locator("dialog[open]")).to_be_in_viewport()
                tab.touchscreen.tap(*tab.evaluate("outsideTheDialog()"))
            else:
                assert tab.evaluate("whatShows()") != before, about
                button.tap()
            assert tab.evaluate("whatShows()") == before, about


@THEMES
def test_text_has_enough_contrast(site, tab, theme):
    tab.emulate_media(color_scheme=theme)
    chapters = ["explorer", "explorer/E09", "verdicts", "scorecard", "method", "provenance"]
    for name in ["index", "howto", "glossary", "api", *(f"generated/{c}" for c in chapters)]:
        tab.goto(f"{site}{name}.html")
        assert tab.evaluate("document.documentElement.dataset.theme") == theme
        tab.add_style_tag(content="* { transition: none !important }")
        if name.endswith("explorer"):
            expect(tab.locator(".dt-info")).to_contain_text("15")
        ratios = tab.evaluate("contrasts()")
        assert len(ratios) > 10
        assert {text: ratio for text, ratio in ratios.items() if ratio < 4.5} == {}, name


def test_each_table_on_the_screen_equals_its_download(project, site, tab):
    compared = 0
    for name in pages(project):
        if "-table.csv" in (path := project / "_build/html" / name).read_text():
            tab.goto(site + name)
            if name.endswith("explorer.html"):
                expect(tab.locator("#relin-explorer input")).to_be_visible()
            tables = tab.evaluate("tablesAndDownloads()")
            assert len(tables) == tab.locator(".relin-table:not(.relin-claim *)").count(), name
            for link, rows in tables:
                assert_same_table(rows, path.parent / link)
                compared += 1
    assert compared > 50


def rows_of(tab):
    return tab.locator("#explorer-table tbody tr")


def test_the_explorer_matches_words_in_any_order(site, tab):
    tab.goto(site + "generated/explorer/E02.html")
    cases = json.loads(tab.locator(".relin-guesses").get_attribute("data-cases"))
    head = cases[-1]["guesses"][0]["head"]
    tab.goto(site + "generated/explorer.html")
    expect(rows_of(tab)).to_have_count(5 * 3)
    for words, name in [
        ("color", "E09"),
        ("language country", "E02"),
        ("country - language", "E02"),
        ("country – language", "E02"),
        ("country-languages", "E02"),
        ("opposite", "L10"),
        ("antonymy", "L10"),
        ("country/language", "E02"),
        (head, "E02"),
    ]:
        tab.locator("#relin-explorer input").fill(words)
        expect(rows_of(tab)).to_have_count(3)
        expect(rows_of(tab).first).to_contain_text(name)


def test_the_explorer_shows_the_verdicts_of_the_download(project, site, tab):
    tab.goto(site + "generated/explorer.html")
    expect(rows_of(tab)).to_have_count(5 * 3)
    shown = {tuple(text.split("\t")[:4]) for text in rows_of(tab).all_inner_texts()}
    table = pd.read_csv(project / "book/generated/verdicts-1-scores.csv")
    assert shown == {(r.name, r.series, r.verdict, f"{r.hits:.3f}") for r in table.itertuples()}
    for baseline in ["nearest", "classifier", "blind", "tokens"]:
        expect(tab.locator("#explorer-table th", has_text=baseline)).to_be_visible()
    tab.locator("#relin-explorer input").fill("linear")
    expect(rows_of(tab).locator("a")).to_have_count(
        int(table["verdict"].isin(["offset", "linear"]).sum())
    )


def test_on_a_phone_the_explorer_keeps_the_model_in_view(site, tab):
    tab.set_viewport_size(PHONE)
    tab.goto(site + "generated/explorer.html")
    expect(rows_of(tab)).to_have_count(5 * 3)
    tab.locator(".dt-layout-table > div").evaluate("box => box.scrollLeft = box.scrollWidth")
    cells = rows_of(tab).first.locator("td")
    name, model, last = (each.bounding_box() for each in (cells.first, cells.nth(1), cells.last))
    assert 0 <= name["x"] < name["x"] + name["width"] - 1 <= model["x"] < last["x"] < 390


def test_the_front_table_has_groups_and_leads_to_each_relation(site, tab):
    tab.goto(site + "index.html")
    expect(tab.locator(".relin-group")).to_have_text(GROUPS)
    tab.locator(".relin-table a", has_text="E09").click()
    expect(tab).to_have_url(site + "generated/explorer/E09.html")


def test_filters_and_order_survive_reload_and_back(site, tab):
    tab.goto(site + "generated/explorer.html")
    tab.get_by_label("model", exact=True).select_option("tiny")
    tab.locator("#relin-explorer input").fill("Encyclopedic")
    expect(rows_of(tab)).to_have_count(2)
    orders = []
    for direction in ("asc", "desc"):
        tab.locator("#explorer-table th", has_text="hits").click()
        tab.wait_for_function(f"location.search.includes('.{direction}')")
        orders.append(rows_of(tab).locator("td:nth-child(4)").all_inner_texts())
    assert sorted(orders[0]) == orders[0] == orders[1][::-1] != orders[1]
    before = rows_of(tab).all_inner_texts()

    def assert_unchanged():
        expect(rows_of(tab)).to_have_count(2)
        assert rows_of(tab).all_inner_texts() == before
        expect(tab.get_by_label("model", exact=True)).to_have_value("tiny")
        expect(tab.locator("#relin-explorer input")).to_have_value("Encyclopedic")

    tab.reload()
    assert_unchanged()
    tab.locator("#explorer-table a", has_text="E09").click()
    expect(tab).to_have_url(site + "generated/explorer/E09.html")
    tab.reload()
    for text in ["thing – colour in tiny:", "rule’s answers", "Paper’s error", "Data: extension"]:
        expect(tab.locator("article")).to_contain_text(text)
    tab.go_back()
    assert_unchanged()

    tab.locator("#explorer-table th", has_text="hits").click()  # which clears the order
    tab.wait_for_function("!location.search.includes('sort')")
    before = rows_of(tab).all_inner_texts()
    tab.reload()
    assert_unchanged()


def test_the_explorer_joins_choices_and_puts_linear_relations_first(project, site, tab):
    table = pd.read_csv(project / "book/generated/explorer-1-table.csv")
    is_linear = table["verdict"].isin(["offset", "linear"])
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(site + "generated/explorer.html")
    tab.locator("#explorer-table th", has_text="verdict").click()
    if is_linear.any():  # which takes the reference data's word vectors
        expect(rows_of(tab).first).to_contain_text(re.compile("offset|linear"))
        tab.get_by_label("verdict", exact=True).select_option("offset or linear")
        expect(rows_of(tab)).to_have_count(int(is_linear.sum()))
        tab.get_by_label("verdict", exact=True).select_option("")
    tab.get_by_label("group", exact=True).select_option("meaning")
    expect(rows_of(tab)).to_have_count(3 * 3)
    last = tab.locator("#explorer-table th", has_text="stability").bounding_box()
    box = tab.locator("#relin-explorer").bounding_box()
    assert last["x"] + last["width"] <= box["x"] + box["width"] + 1


def test_going_back_by_keyboard_keeps_the_focus_below_the_header(site, tab):
    tab.set_viewport_size(PHONE)
    tab.goto(site + "generated/explorer.html")
    tab.locator("#explorer-table a").last.focus()
    for _ in range(14):
        tab.keyboard.press("Shift+Tab")
        tab.wait_for_function(
            "document.activeElement.getBoundingClientRect().top + 1 >="
            "document.querySelector('#explorer-table th').getBoundingClientRect().bottom"
        )


def test_the_keyboard_reaches_a_relation_with_its_focus_shown(site, tab):
    tab.goto(site + "generated/explorer.html")
    tab.locator("#relin-explorer input").focus()
    tab.keyboard.type("antonyms")
    expect(rows_of(tab)).to_have_count(3)
    for _ in range(24):
        tab.keyboard.press("Tab")
        if tab.evaluate("document.activeElement.matches('#explorer-table a')"):
            break
    assert tab.evaluate("getComputedStyle(document.activeElement).outlineStyle") != "none"
    tab.keyboard.press("Enter")
    expect(tab).to_have_url(site + "generated/explorer/L10.html")


def test_users_text_stays_text(project, site, tab):
    (own_page,) = project.glob("_build/html/generated/odd-explorer/*.html")
    for name in ["odd-score.html", "odd-explorer.html", f"odd-explorer/{own_page.name}"]:
        tab.goto(f"{site}generated/{name}")
        expect(tab.locator("article")).to_contain_text(HOSTILE)
        assert tab.locator('img[src="x"]').count() == 0
    tab.locator(".relin-choices label").last.click()
    tab.locator(".relin-plot").press("ArrowRight")
    expect(tab.locator(".relin-words")).to_contain_text(HOSTILE)
    expect(tab.locator(".relin-plot .annotation").first).to_contain_text(HOSTILE)
    tab.goto(f"{site}search.html?q=onerror")
    expect(tab.locator("#search-results a").first).to_contain_text("<img src=x")
    tab.goto(f"{site}search.html?q={HOSTILE}")
    expect(tab.locator(".search-summary")).to_contain_text("Search finished")
    assert tab.locator('img[src="x"]').count() == 0


def test_on_a_phone_names_stay_in_view_and_labels_can_be_read(site, tab):
    tab.set_viewport_size(PHONE)
    tab.goto(site + "generated/table1.html")
    table = tab.locator(".relin-table > div").first
    table.scroll_into_view_if_needed()
    assert table.evaluate("box => (box.scrollLeft = box.scrollWidth, box.scrollLeft)") > 0
    name, last = (table.locator(f"tbody {part}").first.bounding_box() for part in ROW_ENDS)
    assert (
        0 <= name["x"] < name["x"] + name["width"] <= last["x"] < last["x"] + last["width"] <= 390
    )
    expect(table.locator("xpath=preceding-sibling::p")).to_contain_text("Scroll sideways")
    expect(table.locator("xpath=preceding-sibling::p")).to_be_visible()
    image = tab.locator("figure img:visible")
    dots_an_inch = 288 * image.bounding_box()["width"] / image.evaluate("i => i.naturalWidth")
    assert dots_an_inch * sizing.POINTS / 72 >= 10

    link = tab.get_by_role("link", name="Its method")
    expect(link).not_to_be_in_viewport()
    tab.locator("button.primary-toggle:visible").click()
    link.click()
    expect(tab).to_have_url(site + "generated/method.html")
