"""Take out of a page what points to a chapter that the book does not have.

A paragraph, list item or directive that shows something of that chapter goes whole. So does a
sentence that starts with a link to it, and a link in brackets. Any other link leaves its words.
"""

import re
from collections.abc import Callable, Iterator

#: A quote from a chapter, or one of its tables or figures.
SHOWS = re.compile(
    r"\{glue:\w+\}`(?P<glued>[^`:]+)\.ipynb::"
    r"|(?<![\w/])(?P<file>generated/[\w-]+)-\d+(?:-[a-z]+)?\.(?:png|pdf|csv|tex|html)"
)
LINK = (
    r"(?:\{doc\}`(?:(?P<words>[^`<]*)<)?(?P<page>[^`<>]+)>?`"
    r"|(?<!\\)\[(?P<text>[^\]\n]+)\]\((?P<target>[\w/.-]+)\.md(?:#[\w-]+)?\))"
)
SENTENCE = re.compile(rf"(?:(?<=[.?!]\s)|(?<=[.?!]\s\s\s)|\A){LINK}[^|]*?\.(?=\s|\Z) ?")
IN_BRACKETS = re.compile(rf"\s?\({LINK}\)")


def pruned(markdown: str, is_gone: Callable[[str], bool]) -> str:
    """`is_gone` is given each page's path as the text has it, without a suffix."""

    def dropped(link: re.Match[str]) -> str:
        return "" if is_gone(link["page"] or link["target"]) else link[0]

    def unlinked(link: re.Match[str]) -> str:
        return dropped(link) or (link["words"] or link["text"] or link["page"]).strip()

    kept = []
    for block in _blocks(markdown):
        if any(is_gone(shown["glued"] or shown["file"]) for shown in SHOWS.finditer(block)):
            kept.append("\n" * block.endswith("\n\n"))
        elif re.match(r"`{3,}\w", block):  # code
            kept.append(block)
        else:
            text, ending = block.rstrip("\n"), block[len(block.rstrip("\n")) :]
            text = SENTENCE.sub(dropped, IN_BRACKETS.sub(dropped, text))
            kept.append(re.sub(LINK, unlinked, text) + ending)
    return "".join(kept)


def _blocks(markdown: str) -> Iterator[str]:
    """Paragraphs, list items and fenced blocks, each with the empty lines that follow it."""
    block, fence, is_over = "", "", False
    for line in markdown.splitlines(keepends=True):
        opening = re.match(r"`{3,}|:{3,}", line)
        if not fence and line.strip() and (is_over or opening or re.match(r"(\d+\.|-) ", line)):
            yield block
            block = ""
        block += line
        if fence:
            fence = "" if line.strip() == fence else fence
            is_over = not fence
        else:
            fence, is_over = opening[0] if opening else "", not line.strip()
    yield block
