"""Make a figure's texts readable in any script and at any length, with maths where asked."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from relin.errors import warn

LABEL_WIDTH, LABEL_LINES = 36, 2
#: What `page.maths` has given out, with its dollar signs. Any other dollar sign is text.
MATHS: set[str] = set()


def finish(fig: Figure) -> None:
    fit_labels(fig)
    add_fonts(fig)
    for text in fig.findobj(Text):
        if not text.get_parse_math() and any(each in text.get_text() for each in MATHS):
            escaped = around_maths(text.get_text(), lambda words: words.replace("$", r"\$"))
            text.set(text=escaped, parse_math=True)


def around_maths(text: str, of_words: Callable[[str], str]) -> str:
    """A text with a function applied to its words, and not to any maths between them."""
    known = "|".join(map(re.escape, sorted(MATHS, key=len, reverse=True))) or "(?!)"
    parts = enumerate(re.split(f"({known})", text))
    return "".join(part if number % 2 else of_words(part) for number, part in parts)


def fit_labels(fig: Figure, width: int = LABEL_WIDTH) -> None:
    """Wrap long row names. Of one that is still too long, keep both ends."""
    for ax in fig.axes:
        labels = [label.get_text() for label in ax.get_yticklabels()]
        fitted = [_fitted(label, width) for label in labels]
        if fitted != labels:
            ax.set_yticks(ax.get_yticks(), fitted)


def add_fonts(fig: Figure) -> None:
    """Find installed fonts for the letters that the figure's own font lacks."""
    for ax in fig.axes:  # tick labels get their text when they are asked for
        ax.get_xticklabels(), ax.get_yticklabels()
    texts = fig.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    missing = letters - _letters_of(font_manager.findfont(font_manager.FontProperties()))
    if not missing:
        return
    families = []
    for path in _installed_fonts():
        if found := missing & _letters_of(path):
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            missing -= found
        if not missing:
            break
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    if missing:
        warn(
            f"No installed font has {min(missing)!r}, so a figure shows a box for it. Install one, "
            "such as Noto Sans for that script."
        )


def _fitted(label: str, width: int) -> str:
    wide = any(unicodedata.east_asian_width(letter) == "W" for letter in label)
    width = width // 2 if wide else width
    if len(label) <= width or "\n" in label or any(each in label for each in MATHS):
        return label
    lines = textwrap.wrap(label, width)
    if len(lines) > LABEL_LINES:
        lines = [lines[0], "…" + label[1 - width :]]
    return "\n".join(lines)


def _installed_fonts() -> Iterator[str]:
    """The installed fonts, with plain sans-serif faces first."""

    def rank(path: str) -> tuple[bool, bool, str]:
        name = path.lower()
        return any(style in name for style in ("bold", "italic", "light")), "sans" not in name, name

    yield from sorted(font_manager.findSystemFonts(), key=rank)


def _letters_of(path: str) -> set[str]:
    with suppress(OSError, RuntimeError):  # a font that matplotlib cannot draw
        font = font_manager.get_font(path)
        return set(map(chr, font.get_charmap())) if font.scalable else set()
    return set()
