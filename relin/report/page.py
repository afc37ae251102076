"""Show a finding, a table or a figure in a notebook.

Each output carries metadata under "relin", from which `relin run` saves files and `relin book`
makes a page. All text given here is plain text: it is escaped, never read as Markdown or HTML.
"""

import base64
import html
import io
import re
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from relin.export import to_csv
from relin.report.study import Study
from relin.scoring.tables import DETAILS


class Finding(NamedTuple):
    heading: str
    text: str


def escape(text: str) -> str:
    """Plain text as Markdown that shows just that text."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(text.split()))


def finding(found: Finding) -> None:
    """The page's conclusion. In the book it becomes the title and the opening paragraph."""
    markdown = f"**{escape(found.heading)}.** {escape(found.text)}"
    _show({"text/markdown": markdown, "text/plain": found.text}, kind="finding", **found._asdict())


def text(paragraph: str) -> None:
    if paragraph:
        _show({"text/markdown": escape(paragraph), "text/plain": paragraph}, kind="text")


def table(
    frame: pd.DataFrame, caption: str, study: Study | None = None, data: pd.DataFrame | None = None
) -> None:
    """A table, with the study's note below it. Its CSV download is `data`, or else the table."""
    caption = f"{caption} {study.note}" if study else caption
    shown = frame.rename_axis(index=None, columns=None) if frame.index.nlevels == 1 else frame
    with pd.option_context("display.max_colwidth", None):
        grid = shown.to_html(float_format="{:.3f}".format, na_rep="–", border=0, escape=True)
        plain = shown.to_string(float_format="{:.3f}".format, na_rep="–")
    wraps = " prose" if shown.map(lambda cell: len(str(cell)) > 24).any(axis=None) else ""
    markup = (
        f'<div class="relin-table{wraps} tex2jax_ignore mathjax_ignore"><div>{grid}</div>'
        f"<p>{html.escape(caption)}</p></div>"
    )
    saved = frame.reset_index() if data is None else data.drop(columns=DETAILS, errors="ignore")
    bundle = {"text/html": markup, "text/plain": f"{plain}\n{caption}"}
    _show(bundle, kind="table", csv=to_csv(saved))


def figure(fig: Figure, caption: str, alt: str, study: Study | None = None) -> None:
    """A figure, with a caption and a description for readers who cannot see it."""
    caption = f"{caption} {study.note}" if study else caption
    fig.savefig(png := io.BytesIO(), format="png", dpi=144, bbox_inches="tight", facecolor="white")
    plt.close(fig)
    image = base64.b64encode(png.getvalue()).decode()
    _show({"image/png": image, "text/plain": alt}, kind="figure", caption=caption, alt=alt)
    _show({"text/markdown": f"*{escape(caption)}*", "text/plain": caption}, kind="caption")


def widget(markup: str) -> None:
    """HTML that relin made, with users' text already escaped."""
    _show({"text/html": markup, "text/plain": "An interactive table."}, kind="widget")


def _show(bundle: dict[str, str], **about: str) -> None:
    display(bundle, metadata={"relin": about}, raw=True)
