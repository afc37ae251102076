"""A table as HTML, text or LaTeX, and a figure as PNG or PDF. Users' text stays text in each."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import pairwise
from numbers import Integral, Real
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from relin import outputs
from relin.errors import warn
from relin.kit import lettering, sizing

UNLABELLED = "tab:relin"  #: The label of a LaTeX table, until its file has a name.

PROSE_LENGTH = 24  #: a table with a longer text than this may wrap its lines
LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[*"},  # after \\ they would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "−": "$-$",
        "×": r"$\times$",
    }
)


def as_texts(
    frame: pd.DataFrame | pd.Series | Mapping, keep_names: bool = False, rounded: bool = True
) -> pd.DataFrame:
    """Each entry as it is shown, and without the names of the axes unless they are to be kept."""
    if isinstance(frame, Mapping):
        frame = pd.Series(frame, dtype=object)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame(frame.name or "")
    texts = frame.astype(object).map(_text, rounded=rounded)
    if keep_names:
        return texts
    return texts.rename_axis(
        index=[None] * texts.index.nlevels, columns=[None] * texts.columns.nlevels
    )


def html(
    texts: pd.DataFrame,
    below: str = "",
    fills: pd.DataFrame | None = None,
    groups: Sequence[str] = (),
) -> str:
    """A table as HTML, above `below`, which is HTML already. See `page.table`."""
    with pd.option_context("display.max_colwidth", None):
        grid = _one_name_a_row(texts).to_html(border=0, escape=True, header=_has_header(texts))
    if fills is not None:
        colours = (to_hex(colour) for colour in fills.to_numpy().flat)
        grid = re.sub("<td>", lambda _: f'<td style="background:{next(colours)};color:#000">', grid)
    if all(groups) and len(set(groups)) > 1:
        row = f'<tr class="relin-group"><th colspan="{texts.shape[1] + 1}">{{}}</th></tr>'
        changes = pairwise([None, *groups])
        above = (row.format(escape(str(new))) if new != old else "" for old, new in changes)
        top, tag, body = grid.partition("<tbody>")
        grid = top + tag + re.sub("<tr>", lambda _: f"{next(above)}<tr>", body)
    wraps = " prose" if any(len(text) > PROSE_LENGTH for text in texts.to_numpy().flat) else ""
    classes = f"relin-table{wraps} tex2jax_ignore mathjax_ignore"
    markup = f'<div class="{classes}"><div tabindex="0">{grid}</div>{below}</div>'
    for each in lettering.MATHS:
        typeset = rf'<span class="tex2jax_process mathjax_process">\({escape(each[1:-1])}\)</span>'
        markup = markup.replace(escape(each, quote=False), typeset)
    return markup


def plain(texts: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return texts.to_string(header=_has_header(texts))


def latex(texts: pd.DataFrame, caption: str, label: str = UNLABELLED) -> str:
    """A `table` environment, which needs the package booktabs."""
    style = texts.style.format(_latex).format_index(_latex, axis=0).format_index(_latex, axis=1)
    columns = "l" * texts.index.nlevels + "r" * texts.shape[1]
    return style.to_latex(
        caption=_latex(caption),
        label=label,
        hrules=True,
        column_format=columns,
        multirow_align="naive",
    )


def labelled(tex: str, name: str) -> str:
    """A LaTeX table that has no label of its own gets one from its file's name."""
    return tex.replace(f"{{{UNLABELLED}}}", f"{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', name)}}}")


def save(fig: Figure, path: Path, width: float | None = None) -> None:
    """Write a figure as PNG or PDF, by the suffix of `path`, and close it."""
    suffix = path.suffix.removeprefix(".").lower()
    sizing.fit(fig, width)
    outputs.save(path, images(fig, [suffix])[suffix])
    plt.close(fig)


def images(fig: Figure, suffixes: Iterable[str]) -> dict[str, bytes]:
    """The bytes in each format of a figure that `sizing.fit` has laid out, at just its size.

    A PDF embeds TrueType fonts, since publishers refuse the usual Type 3.
    """
    box, engine, drawn = fig.bbox_inches.frozen(), fig.get_layout_engine(), fig.get_tightbbox()
    if max(-drawn.x0, -drawn.y0, drawn.x1 - box.x1, drawn.y1 - box.y1) > 0.02:
        box = drawn.padded(0.05)
        warn(f"A figure's texts do not fit, so it is {box.width:.2f} × {box.height:.2f} inches.")
    files = {suffix: io.BytesIO() for suffix in suffixes}
    with plt.rc_context({"pdf.fonttype": 42, "figure.constrained_layout.use": False}):
        fig.set_layout_engine(None)  # since laying it out takes most of the time
        for suffix, file in files.items():
            metadata = {"CreationDate": None} if suffix == "pdf" else None
            fig.savefig(
                file,
                format=suffix,
                dpi=fig.dpi,
                bbox_inches=box,
                facecolor="white",
                metadata=metadata,
            )
        fig.set_layout_engine(engine)
    return {suffix: file.getvalue() for suffix, file in files.items()}


def _text(value: object, rounded: bool) -> str:
    """An entry as text. A number has three decimals, or three digits if those would show a zero."""
    if pd.isna(value) is True:
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral):
        return f"{value:,}"
    if not rounded:
        return f"{value:.10g}"
    return f"{value:.3g}" if 0 < abs(float(value)) < 0.0005 else f"{value:.3f}"


def _one_name_a_row(texts: pd.DataFrame) -> pd.DataFrame:
    """Join a row's names into one column, which can stay in view while a phone scrolls."""
    if texts.index.nlevels == 1:
        return texts
    return texts.set_axis([": ".join(map(str, names)) for names in texts.index])


def _has_header(texts: pd.DataFrame) -> bool:
    return list(texts.columns) != [""]


def _latex(value: object) -> str:
    return lettering.around_maths(" ".join(str(value).split()), lambda text: text.translate(LATEX))
