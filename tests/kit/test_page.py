import shutil
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

import relin
from helpers import lacking, run
from notebook_runner import showing
from relin.kit import page, palette


@pytest.mark.parametrize(
    ("holds", "outcome"),
    [
        (True, "holds"),
        (pd.DataFrame([[True, True]]), "holds"),
        (np.False_, "fails"),
        (pd.Series([True, False]), "fails"),
        (pd.Series([True, None], dtype="boolean"), "fails"),
        (pd.Series([], dtype=bool), "untested"),
        (np.nan, "untested"),
    ],
)
def test_a_claim_is_stated_only_where_it_holds(holds, outcome):
    with showing() as shown:
        page.claim("Cats purr.", holds, {"purring": 0.25}, heading="Cats")
    (claim,) = shown
    assert claim.outcome == outcome
    assert (claim.text == "Cats purr.") == (claim.heading == "Cats") == (outcome == "holds")
    assert "0.250" in claim.plain


def test_a_number_is_no_condition():
    with pytest.raises(relin.RelinError, match="True or False"):
        page.claim("Cats purr.", holds=0.3)


def test_users_text_stays_text_in_markdown():
    text = "1. <img src=x> *a* [b](c) `d` {raw}`e` $f$ &amp; \\"
    _, inline, _ = MarkdownIt().parse(page.escape(text))
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_a_table_as_latex(tmp_path):
    frame = pd.DataFrame({"a_b": [0.12345, np.nan], "n": [1200, 3]}, [r"\input{x} 5%", "[b] & $"])
    page.table(frame, "50% ±1", save=tmp_path / "t.tex")
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert r"\caption{50\% $\pm$1}" in lines
    assert r" & a\_b & n \\" in lines
    assert r"\textbackslash{}input\{x\} 5\% & 0.123 & 1,200 \\" in lines
    assert r"{[}b] \& \$ & – & 3 \\" in lines


def named(*names):
    palette.use()
    fig, ax = plt.subplots()
    ax.barh(names, range(len(names)))
    return fig


def test_a_pdf_embeds_its_fonts_as_truetype(tmp_path):
    page.figure(named("cat"), "Cats.", "A bar.", save=tmp_path / "f.pdf")
    content = (tmp_path / "f.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content


def test_a_long_name_without_spaces_keeps_both_ends():
    fig = named("start" + "x" * 200 + "end", "short")
    page.figure(fig, "Names.", "Two bars.")
    long, short = (label.get_text() for label in fig.axes[0].get_yticklabels())
    assert (long[:5], long[-3:], short) == ("start", "end", "short")
    assert len(long) < 80
    plt.close(fig)


@pytest.mark.parametrize(("name", "language"), [("国家首都", "zh"), ("देश राजधानी", "hi")])
def test_other_scripts_are_drawn_with_a_font_that_has_them(name, language):
    if not shutil.which("fc-list") or not run("fc-list", f":lang={language}").stdout:
        lacking(f"no font for the language {language!r} is installed")
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # matplotlib warns of each box that it draws
        page.figure(named(name), "Names.", "A bar.")


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_letter_that_no_font_has_is_warned_of(monkeypatch):
    monkeypatch.setattr("matplotlib.font_manager.findSystemFonts", list)
    with pytest.warns(relin.RelinWarning, match="No installed font has '国'"):
        page.figure(named("国"), "Names.", "A bar.")
