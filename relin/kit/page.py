"""Show a claim, a table or a figure in a notebook.

Each output carries metadata under "relin", from which `relin run` saves files and `relin book`
makes a page. All text given here is plain text: it is escaped, never read as Markdown or HTML.
Only what comes from `maths` is typeset.
"""

import base64
import copy
import html
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from relin import outputs
from relin.errors import RelinError, one_of
from relin.kit import downloads, formats, lettering, sizing
from relin.outputs import to_csv
from relin.scoring.columns import DETAILS, LINKS
from relin.storage import digest
from relin.study import Study
from relin.verdicts.table import VERDICT_DETAILS

#: The columns that a download leaves out.
LISTS = [*DETAILS, *VERDICT_DETAILS]
OUTCOMES = {
    "holds": "{}",
    "fails": "This claim does not hold for the data and models of this run: “{}”",
    "untested": "This claim cannot be checked on the data and models of this run: “{}”",
}
#: Marks an output as one that myst-nb keeps and does not show. Its own `glue` would import Sphinx.
GLUE = "application/papermill.record/"
#: Variables of the environment: every figure's width, and that of a second copy for phones.
WIDTH, PHONE_WIDTH = "RELIN_FIGURE_WIDTH", "RELIN_PHONE_WIDTH"


def claim(text: str, holds: Any, numbers: Any = None, *, heading: str = "", name: str = "") -> None:
    """State a conclusion, beside the condition under which it is true.

    Args:
        text: The conclusion, as a plain sentence.
        holds: True or False, or an array or table of them that must all be true. Where it is not,
            the page says that the claim does not hold; where it is empty, that it is unchecked.
        numbers: The evidence to show below it: a table, a Series or a dict.
        heading: Makes this claim the page's finding, and is the page's title if the claim holds.
        name: Lets other pages show its sentence, as `quote` does.

    Example:
        >>> page.claim("All are above chance.", holds=[0.9 > 0.5, 0.4 > 0.5])
        This claim does not hold for the data and models of this run: “All are above chance.”
    """
    outcome = _outcome(holds)
    sentence = OUTCOMES[outcome].format(text)
    markup, plain = f"<p>{html.escape(sentence)}</p>", sentence
    if numbers is not None and len(numbers):
        texts = formats.as_texts(numbers)
        markup, plain = markup + formats.html(texts), f"{plain}\n{formats.plain(texts)}"
    markup = f'<div class="relin-claim {outcome} tex2jax_ignore mathjax_ignore">{markup}</div>'
    _show(
        {"text/html": markup, "text/plain": plain},
        kind="finding" if heading else "claim",
        outcome=outcome,
        text=sentence,
        heading=heading if outcome == "holds" else "",
    )
    if heading or name:
        quote(name or "finding", sentence)


def finding(text: str, heading: str = "") -> None:
    """Open the page with a paragraph that is no claim, and so cannot fail.

    Example:
        >>> page.finding("These are the inputs.", heading="Inputs")
        These are the inputs.
    """
    markdown = f"**{escape(heading)}.** {escape(text)}" if heading else escape(text)
    _show(
        {"text/markdown": markdown, "text/plain": text}, kind="finding", text=text, heading=heading
    )
    quote("finding", text)
    quote("heading", heading)


def title(text: str) -> None:
    """Set the page's title in the book, where it depends on the parameters.

    Example:
        >>> page.title("Capitals")
        Capitals
    """
    _show({"text/markdown": f"**{escape(text)}**", "text/plain": text}, kind="title")


def section(heading: str) -> None:
    """Show a heading that code decides on, as in a loop.

    Example:
        >>> page.section("The hardest pairs")
        The hardest pairs
    """
    _show({"text/markdown": f"## {escape(heading)}", "text/plain": heading}, kind="text")


@contextmanager
def own_page(name: str, heading: str, keywords: Sequence[str] = ()) -> Iterator[None]:
    """Make what is shown within this block a page of the book, under the notebook's own.

    The book's search finds it by its `keywords` too. If `name` is a relation's, the page's command
    reruns just that relation.

    Example:
        >>> with page.own_page("E01", "Capitals"):
        ...     page.text("A page of its own.")
        Capitals
        A page of its own.
    """
    slug, about = _slug(name), {"name": name, "keywords": ";".join(keywords)}
    markup = f'<h2 id="relin-page-{slug}">{html.escape(heading)}</h2>'
    _show({"text/html": markup, "text/plain": heading}, kind="page", slug=slug, **about)
    yield
    _show({"text/html": "<hr>", "text/plain": ""}, kind="page", slug="")


def link(name: str, label: str) -> str:
    """The HTML of a link to the `own_page` of this name, for a `widget`.

    Example:
        >>> page.link("E01", "Capitals")
        '<a href="#relin-page-E01">Capitals</a>'
    """
    return f'<a href="#relin-page-{_slug(name)}">{html.escape(label)}</a>'


def text(paragraph: str) -> None:
    """Show a paragraph. An empty one shows nothing.

    Example:
        >>> page.text("A *star* stays a star.")
        A *star* stays a star.
    """
    if paragraph:
        _show({"text/markdown": escape(paragraph), "text/plain": paragraph}, kind="text")


def stop(reason: str) -> NoReturn:
    """End the notebook here without failing, since there is nothing to analyse.

    Example:
        >>> page.stop("No relation is large enough.")
        Traceback (most recent call last):
        SystemExit: 0
    """
    finding(reason)
    raise SystemExit(0)


def table(
    frame: pd.DataFrame,
    caption: str,
    study: Study | None = None,
    data: pd.DataFrame | None = None,
    *,
    save: str | os.PathLike | None = None,
    label: str = "",
    fills: pd.DataFrame | None = None,
    groups: Sequence[str] = (),
    view: str = "",
) -> None:
    """Show a table, with the study's note. `data` are the scores that it was made from.

    `relin run` and the book save the table as numbers and as LaTeX, and `data` with its controls in
    columns.

    Args:
        save: A .csv or .tex to write the table to now. That CSV is not rounded.
        label: The LaTeX label. By default "tab:" and its file's name.
        fills: A light colour for each cell.
        groups: For each row, the heading that it stands under on the screen.
        view: The HTML of an `explorer` of this table, to show in its place.

    Example:
        >>> import pandas as pd
        >>> page.table(pd.DataFrame({"p": [0.25, 0.0004]}, ["one", "two"]), "Two tests.")
                  p
        one   0.250
        two  0.0004
        Two tests.
    """
    if not re.fullmatch(r"[\w:./-]*", label, re.ASCII):
        raise RelinError(f"Expected a label such as tab:hits, got {label!r}.")
    texts, note = formats.as_texts(frame), study.note if study else ""
    rows = frame.reset_index() if data is None else data.drop(columns=LISTS, errors="ignore")
    about = {
        "csv": to_csv(downloads.as_numbers(formats.as_texts(frame, keep_names=True))),
        "tex": formats.latex(texts, f"{caption} {note}", label or formats.UNLABELLED),
        "rows": to_csv(rows if data is None else rows.drop(columns=LINKS, errors="ignore")),
    }
    if data is not None:
        about["scores"] = to_csv(downloads.controls_in_columns(rows))
    if save:
        exact = downloads.as_numbers(formats.as_texts(frame, keep_names=True, rounded=False))
        files = {"csv": to_csv(exact), "tex": formats.labelled(about["tex"], Path(save).stem)}
        outputs.write(Path(save), files[_suffix(save, files)].encode())
    markup = formats.html(texts, f"<p>{html.escape(caption, quote=False)}</p>", fills, groups)
    if view:
        markup = f'{view}<div class="relin-table"><p>{html.escape(caption)}</p></div>'
    plain = f"{formats.plain(texts)}\n{caption}"
    _show({"text/html": markup, "text/plain": plain}, kind="table", **about)
    _note(study)


def figure(
    fig: Any,
    caption: str,
    alt: str,
    study: Study | None = None,
    *,
    save: str | os.PathLike | None = None,
    width: float | None = None,
    height: float | None = None,
    view: str = "",
) -> None:
    """Show a figure, or seaborn's axes or grid, with a description for readers who cannot see it.

    `relin run` and the book save it as PNG and as PDF.

    Args:
        save: A .png or .pdf to write now.
        width: In inches. Under 5, its type is made small and its texts are laid out to fit.
        height: In inches. By default it follows from the figure's own.
        view: HTML that relin made, which the book shows in its place where scripts run.

    Example:
        >>> import seaborn as sns
        >>> page.figure(sns.barplot(x=["cat"], y=[2]), "Cats.", alt="One bar.", width=3.25)
        One bar.
        Cats.
    """
    fig, about = fig.figure, {"caption": caption, "markdown": escape(caption), "alt": alt}
    about |= {"view": view} if view else {}
    plt.close(fig)
    sizing.fit(fig, width or _inches(WIDTH), height)
    files = formats.images(fig, ["png", "pdf"])
    if save:
        outputs.write(Path(save), files[_suffix(save, files)])
    if (inches := _inches(PHONE_WIDTH)) and fig.get_figwidth() > inches and not view:
        with suppress(TypeError, NotImplementedError):  # it holds an artist that cannot be copied
            sizing.fit(small := copy.deepcopy(fig), inches)
            files["phone"] = formats.images(small, ["png"])["png"]
    about |= {name: base64.b64encode(content).decode() for name, content in files.items()}
    _show({"image/png": about.pop("png"), "text/plain": alt}, kind="figure", **about)
    _show({"text/markdown": f"*{escape(caption)}*", "text/plain": caption}, kind="caption")
    _note(study)


def widget(markup: str) -> None:
    """Show HTML that relin made, with users' text already escaped.

    Example:
        >>> page.widget(page.link("E01", "Capitals"))
        An interactive table.
    """
    _show({"text/html": markup, "text/plain": "An interactive table."}, kind="widget")


def quote(name: str, text: str) -> None:
    """Let other pages show this text, with myst-nb's role glue:text.

    Example:
        >>> page.quote("size", "There are 40 relations.")
    """
    _display({f"{GLUE}text/plain": text}, {"scrapbook": {"name": name, "mime_prefix": GLUE}})


def escape(text: str) -> str:
    r"""Turn plain text into Markdown that shows just that text.

    Example:
        >>> print(page.escape("a *star*"))
        a \*star\*
    """
    punctuation = re.compile(r"[!-/:-@\[-`{-~]")
    return lettering.around_maths(" ".join(text.split()), partial(punctuation.sub, r"\\\g<0>"))


def maths(tex: str) -> str:
    r"""Mark some TeX as maths, for a figure's label, a caption, a table's heading or a paragraph.

    The words around it stay text, whatever signs they hold.

    Example:
        >>> print("Layer " + page.maths(r"\ell"))
        Layer $\ell$
    """
    marked = f"${' '.join(tex.strip().strip('$').split())}$"
    lettering.MATHS.add(marked)
    return marked


def _outcome(holds: Any) -> str:
    """Whether a claim holds. With no condition it is untested, and a missing value is not true."""
    conditions = np.asarray(holds, dtype=object).ravel()
    for condition in conditions:
        if not isinstance(condition, bool | np.bool_) and not pd.isna(condition):
            raise RelinError(f"Expected True or False for `holds`, got {condition!r:.60}.")
    if pd.isna(conditions).all():
        return "untested"
    return "holds" if not pd.isna(conditions).any() and conditions.all() else "fails"


def _inches(variable: str) -> float | None:
    return float(os.environ[variable]) if os.environ.get(variable) else None


def _suffix(path: str | os.PathLike, files: dict[str, Any]) -> str:
    return one_of("kind of file", Path(path).suffix.removeprefix("."), files)


def _note(study: Study | None) -> None:
    """Show the study's note. A notebook repeats it, and the book says it once on each page."""
    if study:
        _show({"text/markdown": f"*{escape(study.note)}*", "text/plain": study.note}, kind="note")


def _slug(name: str) -> str:
    """A name for a file and an address. Two names never share one, even if case is ignored."""
    if re.fullmatch(r"[A-Z]\d\d|[a-z][a-z-]{0,40}", name):
        return name
    words = re.findall(r"[a-z0-9]+", name.lower()[:40])
    return "-".join([*words, f"0{digest(name)[:6]}"])


def _show(bundle: dict[str, str], **about: str) -> None:
    _display(bundle, {"relin": about})


def _display(bundle: dict[str, str], metadata: dict[str, Any]) -> None:
    """Show an output in a notebook. Anywhere else, print its plain text."""
    if (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        ipython.display.display(bundle, metadata=metadata, raw=True)
    elif "text/plain" in bundle:
        print(bundle["text/plain"])
