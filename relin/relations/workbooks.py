"""Relations from an Excel workbook, in which each sheet is a table."""

import datetime
import re
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import IO, Any

from relin.errors import RelinError, one_of
from relin.relations import tables
from relin.relations.bats import tidy
from relin.relations.guesses import Guesses
from relin.relations.layout import Layout, Place, Row
from relin.relations.relation import Relation

UNSAVED_FORMULA = "a formula counts as empty until a spreadsheet program has saved its value"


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


def parse(
    stream: IO[bytes],
    place: Place,
    layout: Layout,
    titles: str | Sequence[str] | None,
    guesses: Guesses,
) -> list[Relation]:
    """The relations in the sheets with these titles, or else in each visible one with a table."""
    sheets = _load(stream, place.where)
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
            relations += _relations(sheet, own, layout, guesses)
        except RelinError as error:
            hint = " To leave this sheet out, name the others with --sheet."
            raise RelinError(f"{error}{hint if len(chosen) > 1 else ''}") from None
    return relations


def _relations(sheet: Sheet, place: Place, layout: Layout, guesses: Guesses) -> list[Relation]:
    try:
        relations = tables.from_rows(sheet.rows, place, layout, guesses)
    except tables.EmptyField as error:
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


def _load(stream: IO[bytes], where: str) -> list[Sheet]:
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
            text, as_typed = _text(cell)
            row.fields.append(text)
            if cell.data_type == "e":
                sheet.errors.setdefault(text, cell.coordinate)
            elif not as_typed:
                sheet.converted.setdefault(text, cell.coordinate)
        if any(row.fields):
            sheet.rows.append(row)
    return sheet


def _text(cell: Any) -> tuple[str, bool]:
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
