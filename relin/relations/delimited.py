"""Split delimited text into rows, finding its separator."""

import csv
import io
import re
from collections.abc import Callable
from typing import NamedTuple

from relin.errors import RelinError
from relin.relations.bats import tidy

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma"}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]

    def __str__(self) -> str:
        return repr(", ".join(filter(None, self.cells))[:80])


def split(
    text: str, where: str, separator: str | None, is_header: Callable[[Row], bool]
) -> list[Row]:
    """The rows that are not empty, split by `separator` or else by the one that fits best."""
    if separator:
        separator = {"\\t": "\t", **{v: k for k, v in SEPARATORS.items()}}.get(separator, separator)
        if len(separator) != 1:
            raise RelinError(f"Expected a separator of one character, or 'tab', got {separator!r}.")
        return _rows(text, where, separator)

    def fit(mark: str) -> tuple[bool, int, bool]:
        """Does it reveal a header, how many rows does it split, and is it a tab?"""
        reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)
        rows = [Row(0, [tidy(cell) for cell in cells]) for cells in reader]
        return any(map(is_header, rows)), sum(len(row.filled) > 1 for row in rows), mark == "\t"

    try:
        fits = {mark: fit(mark) for mark in SEPARATORS}
    except csv.Error as error:
        raise RelinError(f"{where} is not a table: {error}. Is a quotation mark open?") from None
    best, second = sorted(fits, key=fits.__getitem__, reverse=True)[:2]
    rows = _rows(text, where, best)
    if fits[best] == fits[second]:
        raise RelinError(
            f"{where}, line {rows[0].line}: a {SEPARATORS[best]} and a {SEPARATORS[second]} "
            "split the rows equally well. Choose one with --separator."
        )
    return rows


def _rows(text: str, where: str, separator: str) -> list[Row]:
    mark = re.escape(separator)
    # The csv module takes spaces before an opening quote, but not after a closing one.
    text = re.sub(rf'(?m)((?:^|{mark}) *"(?:[^"]|"")*") +(?={mark}|$)', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(Row(line, [tidy(cell) for cell in cells]))
            line = reader.line_num + 1
    except csv.Error:
        raise RelinError(
            f"{where}, line {line}: a quotation mark is not closed where its cell ends. To keep "
            'one as text, quote the whole cell and double it: """Hello,"" she said".'
        ) from None
    return [row for row in rows if row.filled]
