"""Show a claim, a table or a figure in a notebook.

Each output carries metadata under "relin", from which `relin run` saves files and `relin book`
makes a page. All text given here is plain text: it is escaped, never read as Markdown or HTML.
"""

import base64
import html
import os
import re
from pathlib import Path
from typing import Any, NoReturn

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import display

from relin import outputs
from relin.errors import RelinError, one_of
from relin.export import to_csv
from relin.kit import formats, lettering
from relin.scoring.tables import DETAILS
from relin.study import Study

OUTCOMES = {
    "holds": "{}",
    "fails": "This claim does not hold for the data and models of this run: “{}”",
    "untested": "This claim cannot be checked on the data and models of this run: “{}”",
}


def claim(text: str, holds: Any, numbers: Any = None, *, heading: str = "") -> None:
    """State a conclusion, beside the condition under which it is true.

    Args:
        text: The conclusion, as a plain sentence.
        holds: True or False, or an array or table of them that must all be true. Where it is not,
            the page says that the claim does not hold; where it is empty, that it is unchecked.
        numbers: The evidence to show below it: a table, a Series or a dict.
        heading: Makes this claim the page's finding, and is the page's title if the claim holds.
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
    if heading:
        _glue("finding", sentence)


def finding(text: str, heading: str = "") -> None:
    """The paragraph that opens the page in the book, where it is no claim that could fail."""
    markdown = f"**{escape(heading)}.** {escape(text)}" if heading else escape(text)
    _show(
        {"text/markdown": markdown, "text/plain": text}, kind="finding", text=text, heading=heading
    )
    _glue("finding", text)
    _glue("heading", heading)


def title(text: str) -> None:
    """The page's title in the book, where it depends on the parameters."""
    _show({"text/markdown": f"**{escape(text)}**", "text/plain": text}, kind="title")


def text(paragraph: str) -> None:
    """A paragraph. An empty one shows nothing."""
    if paragraph:
        _show({"text/markdown": escape(paragraph), "text/plain": paragraph}, kind="text")


def stop(reason: str) -> NoReturn:
    """End the notebook here without failing, since there is nothing to analyse."""
    finding(reason)
    raise SystemExit(0)


def table(
    frame: pd.DataFrame,
    caption: str,
    study: Study | None = None,
    data: pd.DataFrame | None = None,
    *,
    save: str | os.PathLike | None = None,
) -> None:
    """A table, with the study's note below it. Its CSV is `data`, or else the table.

    `relin run` and the book save it as CSV and as LaTeX. `save` names a .csv or .tex to write now.
    """
    caption = f"{caption} {study.note}" if study else caption
    texts = formats.as_texts(frame)
    rows = frame.reset_index() if data is None else data.drop(columns=DETAILS, errors="ignore")
    files = {"csv": to_csv(rows), "tex": formats.latex(texts, caption)}
    if save:
        outputs.write(Path(save), files[_suffix(save, files)].encode())
    markup = formats.html(texts, below=f"<p>{html.escape(caption)}</p>")
    plain = f"{formats.plain(texts)}\n{caption}"
    _show({"text/html": markup, "text/plain": plain}, kind="table", **files)


def figure(
    fig: Any,
    caption: str,
    alt: str,
    study: Study | None = None,
    *,
    save: str | os.PathLike | None = None,
) -> None:
    """A figure, or seaborn's axes or grid, with a description for readers who cannot see it.

    `relin run` and the book save it as PNG and as PDF. `save` names a .png or .pdf to write now.
    """
    caption = f"{caption} {study.note}" if study else caption
    fig = fig.figure
    lettering.finish(fig)
    files = {suffix: formats.image(fig, suffix) for suffix in ("png", "pdf")}
    plt.close(fig)
    if save:
        outputs.write(Path(save), files[_suffix(save, files)])
    png, pdf = (base64.b64encode(content).decode() for content in files.values())
    _show({"image/png": png, "text/plain": alt}, kind="figure", caption=caption, alt=alt, pdf=pdf)
    _show({"text/markdown": f"*{escape(caption)}*", "text/plain": caption}, kind="caption")


def widget(markup: str) -> None:
    """HTML that relin made, with users' text already escaped."""
    _show({"text/html": markup, "text/plain": "An interactive table."}, kind="widget")


def escape(text: str) -> str:
    """Plain text as Markdown that shows just that text."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))


def _outcome(holds: Any) -> str:
    """All of nothing is true in Python, but is no evidence. A missing value is not true."""
    conditions = np.asarray(holds, dtype=object).ravel()
    for condition in conditions:
        if not isinstance(condition, bool | np.bool_) and not pd.isna(condition):
            raise RelinError(f"Expected True or False for `holds`, got {condition!r:.60}.")
    if pd.isna(conditions).all():
        return "untested"
    return "holds" if not pd.isna(conditions).any() and conditions.all() else "fails"


def _suffix(path: str | os.PathLike, files: dict[str, Any]) -> str:
    return one_of("kind of file", Path(path).suffix.removeprefix("."), files)


class _Verbatim(str):
    """`glue` keeps a value's repr, which for a plain text has quotes and escapes."""

    __repr__ = str.__str__


def _glue(name: str, text: str) -> None:
    """Let the book's other pages quote this text."""
    if get_ipython():
        from myst_nb import glue

        glue(name, _Verbatim(text), display=False)


def _show(bundle: dict[str, str], **about: str) -> None:
    display(bundle, metadata={"relin": about}, raw=True)
