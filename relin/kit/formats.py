"""A table as HTML, text or LaTeX, and a figure as PNG or PDF. Users' text stays text in each."""

import io
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from relin import outputs
from relin.kit import lettering

DPI, MARGIN = 144, 0.1  #: of a figure: dots to an inch, and inches around it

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


def html(texts: pd.DataFrame, below: str = "") -> str:
    """A table as HTML, above `below`, which is HTML already."""
    with pd.option_context("display.max_colwidth", None):
        grid = _one_name_a_row(texts).to_html(border=0, escape=True, header=_has_header(texts))
    wraps = " prose" if any(len(text) > PROSE_LENGTH for text in texts.to_numpy().flat) else ""
    classes = f"relin-table{wraps} tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}"><div tabindex="0">{grid}</div>{below}</div>'


def plain(texts: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        return texts.to_string(header=_has_header(texts))


def latex(texts: pd.DataFrame, caption: str) -> str:
    """A `table` environment, which needs the package booktabs."""
    style = texts.style.format(_latex).format_index(_latex, axis=0).format_index(_latex, axis=1)
    columns = "l" * texts.index.nlevels + "r" * texts.shape[1]
    return style.to_latex(
        caption=_latex(caption), hrules=True, column_format=columns, multirow_align="naive"
    )


def save(fig: Figure, path: Path) -> None:
    """Write a figure as PNG or PDF, by the suffix of `path`, and close it."""
    lettering.finish(fig)
    suffix = path.suffix.removeprefix(".").lower()
    outputs.write(path, images(fig, [suffix])[suffix])
    plt.close(fig)


def images(fig: Figure, suffixes: Iterable[str]) -> dict[str, bytes]:
    """A figure's bytes in each format. It is laid out once, since that takes most of the time.

    A PDF embeds TrueType fonts, since publishers refuse the usual Type 3.
    """
    fig.set_dpi(DPI)
    fig.draw_without_rendering()
    box, engine = fig.get_tightbbox().padded(MARGIN), fig.get_layout_engine()
    files = {suffix: io.BytesIO() for suffix in suffixes}
    with plt.rc_context({"pdf.fonttype": 42, "figure.constrained_layout.use": False}):
        fig.set_layout_engine(None)
        for suffix, file in files.items():
            metadata = {"CreationDate": None} if suffix == "pdf" else None
            fig.savefig(
                file, format=suffix, dpi=DPI, bbox_inches=box, facecolor="white", metadata=metadata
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
    return " ".join(str(value).split()).translate(LATEX)
