"""The `page` of relin 0.1.0, whose findings were composed by code."""

from typing import NamedTuple

from relin.kit import page
from relin.kit.page import escape, figure, table, text, widget

__all__ = ["Finding", "escape", "figure", "finding", "table", "text", "widget"]


class Finding(NamedTuple):
    heading: str
    text: str


def finding(found: Finding) -> None:
    """The page's conclusion. In the book it becomes the title and the opening paragraph."""
    page.finding(found.text, found.heading)
