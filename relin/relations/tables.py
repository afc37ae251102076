"""Relations from a table with one pair to a row: delimited text, a workbook or a DataFrame."""

import csv
import datetime
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

import pandas as pd

from relin.errors import RelinError, one_of, warn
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
    note_first_pair,
    prompt_columns,
    prompts_among,
    without_repeats,
)
from relin.relations.relation import Relation, tidy
from relin.relations.selection import meant, of_ratings, rating_among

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
    found = find_columns(None, body, place, layout, guesses)
    if layout.header is None and not _first_relation_recurs(body, found):
        note_first_pair(rows, start, place, guesses)
    elif start:
        guesses.add(
            "title", f"{place.at(rows[0].line)}: {rows[0]} has one cell; it is read as a title."
        )
    return collect(None, body, found, place, layout, guesses)


def from_table(
    header: Row, rows: list[Row], place: Place, layout: Layout, guesses: Guesses
) -> list[Relation]:
    """The relations in the rows below a header."""
    header, rows = as_pairs(header, rows, layout)
    found = find_columns(header, rows, place, layout, guesses)
    return collect(header, rows, found, place, layout, guesses)


def from_frame(frame: pd.DataFrame, layout: Layout, guesses: Guesses) -> list[Relation]:
    if frame.map(lambda value: isinstance(value, list | tuple | set)).any(axis=None):
        raise RelinError("The DataFrame holds lists. Give each pair a row, with frame.explode().")
    rows = [
        Row(number, ["" if pd.isna(value) is True else tidy(str(value)) for value in values])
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
        last = Counter(row.filled[-1] for row in rows).most_common(1)[0][0]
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
    rating = header and rating_among(header, found)
    for row in meant(header, rows, found, place, layout, guesses):
        # Each rater's own rating may follow the last column.
        beyond = list(filter(None, row.fields[width:]))
        if rating and beyond and are_numbers(beyond):
            if not layout.where:
                raise RelinError(f"{place.where} {of_ratings(rating)}")
        elif beyond:
            raise RelinError(
                f"{place.at(row.line)}: {row} has more than the {width} columns of the table. "
                "Quote a text that holds the separator, and give each tail a row of its own."
            )
        pair = required(row, found.head, "head"), required(row, found.tail, "tail")
        name = place.name if found.relation is None else required(row, found.relation, "relation")
        name = names.setdefault(name.casefold(), name)
        pairs.setdefault(name, []).append(pair)
        for column in with_prompts:
            if prompt := row.field(column):
                prompts.setdefault(name, []).append(prompt)
        if found.group is not None and (group := row.field(found.group)):
            plain = unicodedata.normalize("NFKC", group).casefold().rstrip(".")
            groups.setdefault(name, set()).add(group_names.setdefault(plain, group))
    _warn_of_near_names(pairs)
    return [
        Relation(
            name,
            own,
            group=_only_group(name, groups.get(name, set()), place, guesses),
            prompts=prompts_among(prompts.get(name, []), place.where, guesses),
        )
        for name, own in pairs.items()
    ]


def _first_relation_recurs(rows: list[Row], found: Columns) -> bool:
    """Whether another row names the first row's relation, so that the first is no header."""
    if found.relation is None:
        return False
    first = rows[0].field(found.relation)
    return any(row.field(found.relation) == first for row in rows[1:])


def _only_group(name: str, groups: set[str], place: Place, guesses: Guesses) -> str:
    if len(groups) > 1:
        one, another = sorted(groups)[:2]
        guesses.add(
            "several groups",
            f"{place.where}: {name!r} is given no group, since its rows name several, such as "
            f"{one!r} and {another!r}. If these are relations, give their column as "
            "--relation-column.",
        )
        return ""
    return next(iter(groups), "")


def _warn_of_near_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
        earlier = seen.setdefault(letters, name)
        if earlier != name:
            warn(f"{earlier!r} and {name!r} are read as two relations. Is one a typing error?")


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


@dataclass(eq=False)
class Sheet:
    title: str
    hidden: bool
    rows: list[Row] = field(default_factory=list)
    #: By its text, the first cell with an error such as #N/A.
    errors: dict[str, str] = field(default_factory=dict)
    #: Likewise, with a value that may have been typed otherwise, such as a date.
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
    """The relations in the sheets with these titles, or else in each visible one with a table."""
    sheets = _sheets(stream, place.where)
    if titles:
        by_title = {sheet.title: sheet for sheet in sheets}
        asked = [titles] if isinstance(titles, str | int) else titles
        found = dict.fromkeys(one_of("sheet", title, by_title) for title in asked)
        chosen = [by_title[title] for title in found]
    else:
        chosen = [sheet for sheet in sheets if sheet.is_table and not sheet.hidden]
        if left := [repr(s.title) for s in sheets if s.rows and s not in chosen]:
            guesses.add(
                "sheets left out",
                f"{place.where}: left out the sheets that are hidden or have one column: "
                f"{', '.join(left)}. Choose sheets with --sheet.",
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
    if errors := [text for text in sheet.errors if text in used]:
        raise RelinError(
            f"{place.where}, cell {sheet.errors[errors[0]]}: expected a text, got the error "
            f"{errors[0]}."
        )
    if converted := [text for text in sheet.converted if text in used]:
        cells = ", ".join(f"{sheet.converted[text]} as {text!r}" for text in converted[:3])
        guesses.add(
            "converted cells",
            f"{place.where}: read {cells}{', ...' if len(converted) > 3 else ''}. The workbook "
            "holds a date, truth value or formatted number there, and not what was typed. For "
            "another spelling, format the column as Text and type it again.",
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
            if cell.data_type == "e":
                sheet.errors.setdefault(text, cell.coordinate)
            elif not as_typed:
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
            return tidy(unescape(value)), True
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
