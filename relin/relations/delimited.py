"""Split delimited text into rows, finding its separator."""

import csv
import io
import re
from typing import NamedTuple

from relin.errors import RelinError
from relin.relations.bats import tidy
from relin.relations.layout import Layout, Row

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma"}
SPELLED = {name: mark for mark, name in SEPARATORS.items()} | {"\\t": "\t"}


class Fit(NamedTuple):
    """How well a separator suits a text. The greater is the better."""

    shows_header: bool
    rows_split: int
    is_tab: bool


def split(text: str, where: str, layout: Layout) -> list[Row]:
    """The rows that are not empty, split by the given separator or by the one that fits best."""
    if layout.separator:
        separator = SPELLED.get(layout.separator, layout.separator)
        if len(separator) != 1:
            raise RelinError(f"Expected a separator of one character, or 'tab', got {separator!r}.")
        return _rows(text, where, separator)
    present = [mark for mark in SEPARATORS if mark in text]
    if len(present) < 2:
        return _rows(text, where, present[0] if present else "\t")
    try:
        fits = {mark: _fit(text, mark, layout) for mark in SEPARATORS}
    except csv.Error as error:
        raise RelinError(f"{where} is not a table: {error}. Is a quotation mark open?") from None
    best, second = sorted(fits, key=lambda mark: fits[mark], reverse=True)[:2]
    rows = _rows(text, where, best)
    if fits[best] == fits[second]:
        raise RelinError(
            f"{where}, line {rows[0].line}: a {SEPARATORS[best]} and a {SEPARATORS[second]} "
            "split the rows equally well. Choose one with --separator."
        )
    return rows


def _fit(text: str, separator: str, layout: Layout) -> Fit:
    shows_header, rows_split = False, 0
    for fields in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        if len(fields) < 2:
            continue
        row = Row(0, [tidy(field) for field in fields])
        shows_header = shows_header or layout.is_header(row)
        if len(row.filled) > 1:
            rows_split += 1
    return Fit(shows_header, rows_split, separator == "\t")


def _rows(text: str, where: str, separator: str) -> list[Row]:
    if '"' in text:  # the csv module takes spaces before an opening quote, but not after a closing
        mark = re.escape(separator)
        text = re.sub(rf'(?m)((?:^|{mark}) *"(?:[^"]|"")*") +(?={mark}|$)', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for fields in reader:
            row = Row(line, [tidy(field) for field in fields])
            if any(row.fields):
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error:
        raise RelinError(
            f"{where}, line {line}: a quotation mark is not closed where its cell ends. To keep "
            'one as text, quote the whole cell and double it: """Hello,"" she said".'
        ) from None
    return rows
