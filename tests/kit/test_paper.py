"""Figures and tables as a paper needs them."""

from itertools import combinations

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import seaborn as sns
import seaborn.objects as so
from matplotlib.text import Text

import relin
from notebook_runner import showing
from planted import planted
from relin.cli import main
from relin.kit import Study, draw_ladder, page, palette, summarise


@pytest.fixture(scope="module")
def verdicts():
    relation, vectors = planted("offset", size=30, dim=8)
    layered = {word: [vector] * 13 for word, vector in vectors.items()}
    table = relin.diagnose(relation, [layered], details=True, control_seeds=1)
    names = ["HuggingFaceTB/SmolLM2-135M-Instruct", "ModernBERT", "RoBERTa"]
    return pd.concat(table.assign(series=name) for name in names)


def dots(_):
    study = Study("extension", "random:8,random:16", "Encyclopedic", options={"sample": 12})
    table = summarise(study.sweep(["ocs", "cosine"], jobs=1), "name")
    plot = so.Plot(table, x="value", y="name", color="series").add(so.Dot()).facet("measure")
    return palette.draw(plot, table)


def panels(_):
    palette.use()
    rows = [
        (kind, n, f"A long name of measure {n}") for kind in ["relation", "decoy"] for n in range(7)
    ]
    table = pd.DataFrame(rows, columns=["kind", "value", "measure"])
    return sns.catplot(table, x="kind", y="value", col="measure", col_wrap=4, height=2.1).figure


def drawn_texts(fig):
    """Those that a draw really puts on the page, with their boxes."""
    drawn, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, *more: (drawn.append(text), draw(text, *more)))
        fig.draw_without_rendering()
    shown = [text for text in dict.fromkeys(drawn) if text.get_visible() and text.get_text()]
    return [(text.get_text(), text.get_window_extent()) for text in shown]


@pytest.mark.parametrize("draw", [lambda v: draw_ladder(v, "hits"), draw_ladder, dots, panels])
def test_a_figure_of_a_columns_width_is_that_wide_and_no_labels_overlap(draw, verdicts, tmp_path):
    fig = draw(verdicts)
    page.figure(fig, "A figure.", "A figure.", width=3.25, save=tmp_path / "f.pdf")
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "f.pdf").read_bytes()
    texts = drawn_texts(fig)
    assert len(texts) > 15
    assert [(a, b) for (a, x), (b, y) in combinations(texts, 2) if x.fully_overlaps(y)] == []
    assert all(box.x0 > -1 and box.x1 < fig.bbox.width + 1 for _, box in texts)


def test_a_figures_own_size_is_kept_with_its_bands(verdicts, tmp_path):
    fig = draw_ladder(verdicts.head(1), "hits")
    row = verdicts.iloc[0]
    band = fig.axes[0].collections[1].get_paths()[0].vertices[:, 1]
    assert [band.min(), band.max()] == pytest.approx(row["bounds"]["offset"])
    fig.set_size_inches(3, 2.5)
    page.figure(fig, "A figure.", "A figure.", save=tmp_path / "f.pdf")
    assert b"/MediaBox [ 0 0 216 180 ]" in (tmp_path / "f.pdf").read_bytes()


def test_the_command_takes_a_width(tmp_path, capsys):
    command = ["diagnose", "extension", "--relation", "E01", "-m", "random:4", "-j", "1"]
    command += ["--figure", str(tmp_path / "f.pdf"), "--width"]
    assert main([*command, "0"]) == 1 and "inches" in capsys.readouterr().err
    assert main([*command[:-3], "--width", "3.25"]) == 1 and "--figure" in capsys.readouterr().err
    assert main([*command, "3.25"]) == 0
    assert b"/MediaBox [ 0 0 234 " in (tmp_path / "f.pdf").read_bytes()


def test_only_what_is_marked_is_maths(tmp_path):
    palette.use()
    fig, ax = plt.subplots()
    mixed = "$5 or $6 at " + page.maths(r"\ell_1")
    ax.set(xlabel=mixed, ylabel=r"$\nothing$")
    with showing() as shown:
        page.figure(fig, mixed, "A figure.")
    assert (ax.get_xlabel(), ax.xaxis.label.get_parse_math()) == (r"\$5 or \$6 at $\ell_1$", True)
    assert not ax.yaxis.label.get_parse_math()
    assert shown[0].markdown == r"\$5 or \$6 at $\ell_1$"

    table = pd.DataFrame({mixed: ["$x$"]})
    page.table(table, mixed, save=tmp_path / "my means.tex")
    tex = (tmp_path / "my means.tex").read_text()
    assert tex.count(r"\$5 or \$6 at $\ell_1$") == 2 and r"\$x\$" in tex
    assert r"\label{tab:my-means}" in tex
    with showing() as shown:
        page.table(table, mixed)
    assert shown[0].html.count(r"\(\ell_1\)</span>") == 2
    page.table(table, "", save=tmp_path / "t.tex", label="tab:mine")
    assert r"\label{tab:mine}" in (tmp_path / "t.tex").read_text()
