"""Relations from a table with one pair to a row: delimited text, a workbook or a DataFrame."""

import csv
import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

import pandas as pd

from relin.errors import RelinError, one_of
from relin.relations.layout import (
    Columns,
    Guesses,
    Layout,
    Place,
    Row,
    are_numbers,
    as_pairs,
    find_columns,
    find_header,
    prompt_columns,
    prompts_among,
    require_first_pair,
    without_repeats,
)
from relin.relations.relation import Relation, tidy, tidy_cell
from relin.relations.selection import group_key, has_ratings, meant

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma"}
SPELLED = {name: mark for mark, name in SEPARATORS.items()} | {"\\t": "\t"}
UNSAVED_FORMULA = "a formula counts as empty until a spreadsheet program has saved its value"


class EmptyField(RelinError):
    """A row lacks its head, its tail or its relation."""


def from_rows(rows: list[Row], place: Place, layout: Layout, guesses: Guesses) -> list[Relation]:
    """The relations in rows that are not empty, and may start with a title and a header."""
    start = next((n for n, row in enumerate(rows) if len(row.filled) > 1), None)
    if start is None:
        raise RelinError(
            f"{place.at(rows[0].line if rows else 1)}: expected a head and a tail separated "
            f"by a comma, semicolon or tab, got {rows[0] if rows else 'nothing'}."
        )
    at = find_header(rows, start, place, layout)
    if at is not None:
        header = rows[at]
        body = without_repeats(header, rows[at + 1 :], place, layout)
        if not body:
            raise RelinError(
                f"{place.where} has a header on {place.unit} {header.line} and no pairs."
            )
        return from_table(header, body, place, layout, guesses)

    body = rows[start:]
    found = find_columns(None, body, place, layout)
    if start and layout.header is None:
        raise RelinError(
            f"{place.at(rows[0].line)}: {rows[0]} has one cell, and could be a title or a broken "
            f"pair. Mend it if it is a pair. To skip it, say whether {body[0]} names the columns: "
            "--header or --no-header (header=True or False in Python)."
        )
    if start:
        guesses.add(
            "title", f"{place.at(rows[0].line)}: {rows[0]} has one cell; it is read as a title."
        )
    elif layout.header is None:
        require_first_pair(body, found, place)
    return collect(None, body, found, place, layout, guesses)


def from_table(
    header: Row, rows: list[Row], place: Place, layout: Layout, guesses: Guesses
) -> list[Relation]:
    """The relations in the rows below a header."""
    header, rows = as_pairs(header, rows, layout)
    found = find_columns(header, rows, place, layout)
    return collect(header, rows, found, place, layout, guesses)


def from_frame(frame: pd.DataFrame, layout: Layout, guesses: Guesses) -> list[Relation]:
    if frame.map(lambda value: isinstance(value, list | tuple | set)).any(axis=None):
        raise RelinError("The DataFrame holds lists. Give each pair a row, with frame.explode().")
    rows = [
        Row(number, ["" if pd.isna(value) is True else tidy_cell(str(value)) for value in values])
        for number, values in enumerate(frame.itertuples(index=False), 1)
    ]
    rows = [row for row in rows if row.filled]
    if not rows:
        raise RelinError("The DataFrame holds no pairs.")
    header = Row(0, [str(column) for column in frame.columns])
    place = Place("The DataFrame", "relation", "row")
    try:
        return from_table(header, rows, place, layout, guesses)
    except RelinError as error:
        hint = " pandas reads words such as 'null' as missing, unless keep_default_na=False."
        raise RelinError(f"{error}{hint if frame.isna().any(axis=None) else ''}") from None


def collect(
    header: Row | None,
    rows: list[Row],
    found: Columns,
    place: Place,
    layout: Layout,
    guesses: Guesses,
) -> list[Relation]:
    """The relations in the rows below the header. Names that differ only in case are one."""
    if header:
        last = header.filled[-1]
    else:
        usual = Counter(row.filled[-1] for row in rows).most_common(1)[0][0]
        last = max(usual, rows[0].filled[-1]) if layout.has_columns else usual
    width = max(last, *(column for column in found if column is not None)) + 1

    def required(row: Row, column: int, role: str) -> str:
        if not (field := row.field(column)):
            raise EmptyField(f"{place.at(row.line)}: {row} has no {role}.")
        return field

    with_prompts = [c for c in prompt_columns(header, rows) if c not in found] if header else []
    pairs: dict[str, list[tuple[str, str]]] = {}
    prompts: dict[str, list[str]] = {}
    groups: dict[str, set[str]] = {}
    names: dict[str, str] = {}
    group_names: dict[str, str] = {}
    is_rated = header and has_ratings(header, found)
    for row in meant(header, rows, found, place, layout, guesses):
        # Each rater's own rating may follow the last column.
        beyond = list(filter(None, row.fields[width:]))
        if beyond and not (is_rated and are_numbers(beyond)):
            quote = "quote a text that holds the separator, " if place.unit == "line" else ""
            raise RelinError(
                f"{place.at(row.line)}: {row} has more than the {width} columns of the table. "
                f"Name every column in a header, {quote}and give each tail a row of its own."
            )
        pair = required(row, found.head, "head"), required(row, found.tail, "tail")
        name = place.name if found.relation is None else required(row, found.relation, "relation")
        name = names.setdefault(name.casefold(), name)
        pairs.setdefault(name, []).append(pair)
        for column in with_prompts:
            if prompt := row.field(column):
                prompts.setdefault(name, []).append(prompt)
        if found.group is not None and (group := row.field(found.group)):
            groups.setdefault(name, set()).add(group_names.setdefault(group_key(group), group))
    return [
        Relation(
            name,
            own,
            group=groups[name].pop() if len(groups.get(name, ())) == 1 else "",
            prompts=prompts_among(prompts.get(name, []), place.where, guesses),
        )
        for name, own in pairs.items()
    ]


class _Suitability(NamedTuple):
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
        return _split_by(text, where, separator)
    present = [mark for mark in SEPARATORS if mark in text]
    if len(present) < 2:
        return _split_by(text, where, present[0] if present else "\t")
    try:
        fits = {mark: _suitability(text, mark, layout) for mark in SEPARATORS}
    except csv.Error as error:
        raise RelinError(f"{where} is not a table: {error}. Is a quotation mark open?") from None
    best, second = sorted(fits, key=lambda mark: fits[mark], reverse=True)[:2]
    rows = _split_by(text, where, best)
    if fits[best] == fits[second]:
        raise RelinError(
            f"{where}, line {rows[0].line}: a {SEPARATORS[best]} and a {SEPARATORS[second]} "
            "split the rows equally well. Choose one with --separator."
        )
    return rows


def _suitability(text: str, separator: str, layout: Layout) -> _Suitability:
    shows_header, rows_split = False, 0
    for fields in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        if len(fields) < 2:
            continue
        row = Row(0, [tidy(field) for field in fields])
        shows_header = shows_header or layout.is_header(row)
        if len(row.filled) > 1:
            rows_split += 1
    return _Suitability(shows_header, rows_split, separator == "\t")


def _split_by(text: str, where: str, separator: str) -> list[Row]:
    if '"' in text:  # the csv module takes spaces before an opening quote, but not after a closing
        mark = re.escape(separator)
        text = re.sub(rf'(?m)((?:^|{mark}) *"(?:[^"]|"")*") +(?={mark}|$)', r"\1", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for fields in reader:
            row = Row(line, [tidy_cell(field) for field in fields])
            if any(row.fields):
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error:
        raise RelinError(
            f"{where}, line {line}: a quotation mark is not closed where its cell ends. To keep "
            'one as text, quote the whole cell and double it: """Hello,"" she said".'
        ) from None
    return rows


@dataclass(eq=False)
class Sheet:
    title: str
    hidden: bool
    rows: list[Row] = field(default_factory=list)
    #: By its text, the first cell that does not hold what was typed, such as #N/A or a date.
    converted: dict[str, str] = field(default_factory=dict)

    @property
    def is_table(self) -> bool:
        return any(len(row.filled) > 1 for row in self.rows)


def from_workbook(
    stream: IO[bytes],
    place: Place,
    layout: Layout,
    titles: str | Sequence[str] | None,
    guesses: Guesses,
) -> list[Relation]:
    """The relations in the sheets with these titles, or else in each one with a table."""
    sheets = _sheets(stream, place.where)
    if titles:
        by_title = {sheet.title: sheet for sheet in sheets}
        asked = [titles] if isinstance(titles, str | int) else titles
        found = dict.fromkeys(one_of("sheet", title, by_title) for title in asked)
        chosen = [by_title[title] for title in found]
    else:
        chosen = [sheet for sheet in sheets if sheet.is_table]
        if hidden := [sheet.title for sheet in chosen if sheet.hidden]:
            raise RelinError(
                f"{place.where}: the sheet {hidden[0]!r} is hidden, and may hold pairs. Choose "
                f"among {[sheet.title for sheet in chosen]} with --sheet (sheet= in Python)."
            )
        if left := [repr(s.title) for s in sheets if s.rows and s not in chosen]:
            guesses.add(
                "sheets left out",
                f"{place.where}: left out the sheets that have one column: {', '.join(left)}.",
            )
    if not chosen or not all(sheet.is_table for sheet in chosen):
        raise RelinError(
            f"{place.where}: expected a sheet with heads and tails in two columns; "
            f"{UNSAVED_FORMULA}."
        )
    relations = []
    for sheet in chosen:
        name = sheet.title if titles or len(chosen) > 1 else place.name
        own = Place(f"{place.where}, sheet {sheet.title!r}", name, "row")
        try:
            relations += _from_sheet(sheet, own, layout, guesses)
        except RelinError as error:
            hint = " To leave this sheet out, name the others with --sheet."
            raise RelinError(f"{error}{hint if len(chosen) > 1 else ''}") from None
    return relations


def _from_sheet(sheet: Sheet, place: Place, layout: Layout, guesses: Guesses) -> list[Relation]:
    try:
        relations = from_rows(sheet.rows, place, layout, guesses)
    except EmptyField as error:
        raise RelinError(
            f"{error} A merged cell counts for its first row only, and {UNSAVED_FORMULA}."
        ) from None
    used = {text for relation in relations for text in (relation.name, *relation.words)}
    if text := next((text for text in sheet.converted if text in used), None):
        raise RelinError(
            f"{place.where}, cell {sheet.converted[text]}: expected a text, got {text}. The "
            "workbook holds an error, a date, a truth value or a formatted number there, and not "
            "what was typed. Format the column as Text and type it again, or save the sheet as "
            "'CSV UTF-8' to read its cells as they are shown."
        )
    return [replace(r, aliases=(sheet.title,)) if r.name == place.name else r for r in relations]


def _sheets(stream: IO[bytes], where: str) -> list[Sheet]:
    import openpyxl

    try:
        # It warns of styles and extensions that it could not save again.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as workbook,
        ):
            return [_sheet(worksheet) for worksheet in workbook.worksheets]
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise RelinError(
            f"{where} cannot be read as a workbook ({error}). Save it again as .xlsx without a "
            "password, or as 'CSV UTF-8'."
        ) from None


def _sheet(worksheet: Any) -> Sheet:
    sheet = Sheet(worksheet.title, hidden=worksheet.sheet_state != "visible")
    worksheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    for number, cells in enumerate(worksheet.iter_rows(), 1):
        row = Row(number, [])
        for cell in cells:
            text, as_typed = _cell_text(cell)
            row.fields.append(text)
            if cell.data_type == "e" or not as_typed:
                sheet.converted.setdefault(text, cell.coordinate)
        if any(row.fields):
            sheet.rows.append(row)
    return sheet


def _cell_text(cell: Any) -> tuple[str, bool]:
    """A cell's text, and whether that is surely how the sheet's author wrote it."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None:
            return "", True
        case str():
            return tidy_cell(unescape(value)), True
        case bool():
            return str(value).upper(), False
        case int() | float():
            digits = f"{value:.15g}"  # all that Excel keeps
            if digits.isdigit() and re.fullmatch("0+", cell.number_format):
                return digits.zfill(len(cell.number_format)), True
            return digits, cell.number_format in ("General", "@") and "e" not in digits
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat(), False
        case _:
            return str(value), False
