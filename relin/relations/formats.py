"""The formats of relation files: a reader for each, and the table `FORMATS` that lists them."""

import csv
import io
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import PurePath
from statistics import median_low
from typing import Any, NamedTuple

import pandas as pd

from relin.errors import RelinError, one_of
from relin.options import option
from relin.relations import bats
from relin.relations.layout import (
    OTHER_SHAPES,
    Layout,
    Place,
    are_labels,
    header_or_pair,
    key,
    quoted,
)
from relin.relations.relation import Relation, tidy
from relin.relations.tables import from_frame, from_rows, refuse_identifiers
from relin.storage import File, read_bytes, read_text, suffix

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ","}
#: Numbers stay as they are written, and NaN is missing.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
LRE_GROUPS = ("bias", "commonsense", "factual", "linguistic")  #: the folders of Hernandez et al.


@dataclass(frozen=True)
class Document:
    """One file of a source. Its text is read once, when it is first needed."""

    file: File
    place: Place
    options: "FileOptions"
    sorted_into_folders: bool  #: whether the source's files lie in several folders

    @cached_property
    def text(self) -> str:
        return read_text(self.file, self.options.encoding)

    @cached_property
    def top(self) -> list[str]:
        """The first lines that are not empty."""
        return [line for line in self.text.strip().split("\n", 10)[:10] if line.strip()] or [""]

    @cached_property
    def format(self) -> str:
        """The key in `FORMATS`: by the option, or the suffix, or else by the text."""
        found = next((name for name, f in FORMATS.items() if suffix(self.file) in f.suffixes), None)
        if self.options.format and found not in ("workbook", "parquet"):  # which are no text
            return self.options.format
        return found or _kind_of_text(self)

    def relations(self) -> list[Relation]:
        """Read the file in its format."""
        found = FORMATS[self.format].read(self)
        refuse_identifiers(found, self.place.where, self.options)
        return found

    def refuse_tests(self) -> None:
        if self.options.tests:
            raise RelinError(
                f"{self.file} has no columns, so the test {self.options.tests[0]!r} does not "
                "apply. Leave out --where (where= in Python)."
            )


def _kind_of_text(document: Document) -> str:
    """Tell a table from analogy questions and from a word list, by its first lines."""
    options, text, top = document.options, document.text, document.top
    if any(options.columns) or options.header or options.separator:
        return "table"
    if bats.FILE_NAME.fullmatch(document.place.name):
        return "bats"
    if top[0].startswith(":"):
        return "analogies"
    if all(len(line.split()) == 4 and "," not in line for line in top):
        lines = [tuple(line.split()) for line in text.split("\n") if line.strip()]
        if {line[:2] for line in lines} & {line[2:] for line in lines}:  # a pair recurs
            return "analogies"
    if "\t" in text:  # no line of a word list has three fields, or an address with its slashes
        first = next((line for line in top if "\t" in line.strip()), "")
        is_export = options.is_header(first.split("\t")) or '"\t"' in first
        is_table = is_export or _width(top, "\t") > 2 or bool(re.search(r"://|\t/\w+/", text))
    elif all(len(line.split()) == 2 for line in top):  # a comma may be a word's own
        is_table = max(_width(top, ","), _width(top, ";")) > 1
    else:
        is_table = "," in text or ";" in text or _is_spaced(document)
    return "table" if is_table else "bats"


def _width(lines: list[str], separator: str) -> int:
    """The median number of fields."""
    return median_low(sum(bool(field.strip()) for field in n.split(separator)) for n in lines)


def _is_spaced(document: Document) -> bool:
    """Whether only spaces part its columns: it has such a header, or is a .txt of triples."""
    top, names = document.top, document.top[0].split()
    if any(mark in line for mark in SEPARATORS.values() for line in top):
        return False
    is_triples = suffix(document.file) not in (".csv", ".tsv") and _width(top, " ") == 3
    return is_triples or (len(names) > 2 and document.options.is_header(names))


def _read_table(document: Document) -> list[Relation]:
    text, place, mark = document.text, document.place, _separator(document)
    if '"' in text:  # the csv module takes spaces before an opening quote, but not after a closing
        own = re.escape(mark)
        text = re.sub(rf'(?m)((?:^|{own}) *"(?:[^"]|"")*") +(?={own}|$)', r"\1", text)
    # Unlike pandas.read_csv, this takes rows of any length and says on which line each is.
    reader = csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True, strict=True)
    rows, line = {}, 1
    try:
        for fields in reader:
            rows[line], line = fields, reader.line_num + 1
    except csv.Error:
        raise RelinError(
            f"{place.at(line)}: a quotation mark is not closed where its cell ends. To keep one as "
            'text, quote the whole cell and double it: """Hello,"" she said".'
        ) from None
    return from_rows(_frame(rows), place, document.options)


def _frame(rows: dict[int, Any]) -> pd.DataFrame:
    """A frame of rows that may differ in length, by their numbers."""
    return pd.DataFrame(dict(enumerate(zip_longest(*rows.values()))), list(rows), dtype=object)


def _separator(document: Document) -> str:
    """The one that is given, or else the one that shows a header, or that splits the most rows."""
    if given := document.options.separator:
        if len(mark := (SEPARATORS | {"\\t": "\t"}).get(given, given)) != 1:
            raise RelinError(f"Expected a separator of one character, or 'tab', got {given!r}.")
        return mark
    if _is_spaced(document):
        return " "
    lines = document.text.split("\n", 1000)[:1000]

    def fit(name: str) -> tuple[bool, int, bool]:
        parsed = csv.reader(lines, delimiter=SEPARATORS[name], skipinitialspace=True)
        rows = [row for row in parsed if sum(bool(field.strip()) for field in row) > 1]
        return any(map(document.options.is_header, rows[:10])), len(rows), name == "tab"

    try:
        best, second, _ = sorted(SEPARATORS, key=fit, reverse=True)
    except csv.Error as error:
        raise RelinError(f"{document.file} is no table: {error}. Is a quotation open?") from None
    if fit(best) == fit(second):
        raise RelinError(
            f"{document.file}: a {best} and a {second} split the rows equally well. Choose one "
            "with --separator."
        )
    return SEPARATORS[best]


def _read_word_list(document: Document) -> list[Relation]:
    """Read BATS's format, which has no header. Ask where the first line may be one all the same."""
    document.refuse_tests()
    place, options, text = document.place, document.options, document.text
    found = bats.parse(text, place.name, place.where, keep_underscores=options.keep_underscores)
    if not (options.format or options.header is False or bats.FILE_NAME.fullmatch(place.name)):
        (line, head, tails), *others = bats.entries(text)
        first = [head, "/".join(tails)]
        if "/" not in text and text.count("\t") > len(others):  # it may be a table's export
            if not any(head == other or tails == own for _, other, own in others):
                raise header_or_pair(first, place.at(line))
        elif are_labels(first, place) and first[1] != f"{head}s":
            raise header_or_pair(first, place.at(line))
        else:
            place.guess(
                "no header",
                f"{place.at(line)}: read {quoted(first)} as a pair, since a word list has no "
                "header. Pass --header if it names the columns, or --no-header to confirm.",
            )
    return [bats.annotated_if_bats(found)]


def _read_analogies(document: Document) -> list[Relation]:
    """Read questions `a b c d`, which hold the pairs a–b and c–d, under any `: section` lines."""
    document.refuse_tests()
    sections: dict[str, list[tuple[str, str]]] = {}
    pairs = sections.setdefault(document.place.name, [])
    for number, line in enumerate(map(tidy, document.text.split("\n")), 1):
        if line.startswith(":") and line[1:]:
            pairs = sections.setdefault(line[1:].strip(), [])
        elif len(words := line.split()) == 4:
            pairs += [(words[0], words[1]), (words[2], words[3])]
        elif words:
            raise RelinError(
                f"{document.place.at(number)}: expected ': section', or four words, got "
                f"{line[:80]!r}."
            )
    return [Relation(name, pairs) for name, pairs in sections.items() if pairs]


def _read_json(document: Document) -> list[Relation]:
    """Read records, one on each line or in a list; or else one object that holds all the pairs."""
    text, place, options = document.text, document.place, document.options
    if re.match(r"\s*[{[].*[]}][ \t]*\n\s*[{[]", text):
        lines = enumerate((line.strip("\ufeff \t") for line in text.split("\n")), 1)
        return _from_records({n: _decoded(t, place, n) for n, t in lines if t}, place, options)
    match content := _decoded(text, place, 1):
        case {"samples": _}:
            return _from_lre(content, document)
        case list() if any(isinstance(item, dict | list) for item in content):
            return _from_records(dict(enumerate(content, 1)), replace(place, unit="item"), options)
        case dict() if options.is_header(content) and _are_columns(list(content.values())):
            frame = pd.DataFrame(
                {name: pd.Series(own, dtype=object) for name, own in content.items()}
            )
            frame = frame.set_axis(range(1, len(frame) + 1))
            return from_frame(frame, replace(place, unit="item"), options)
        case dict() if suffix(document.file) != ".json" or options.is_header(content):
            return _from_records({1: content}, place, options)
        case dict() if content and all(isinstance(tail, str) for tail in content.values()):
            frame = pd.DataFrame(content.items(), range(1, len(content) + 1), ["head", "tail"])
            return from_frame(frame, replace(place, unit="item"), options)
    raise RelinError(
        f"{place.where} holds {json.dumps(content)[:60]}... Expected records such as "
        f'{{"head": "a", "tail": "b"}}, an object with a tail for each head, or one with a list of '
        f"'samples'. {OTHER_SHAPES}"
    )


def _are_columns(values: list[Any]) -> bool:
    return all(isinstance(own, list | dict) and len(own) == len(values[0]) for own in values)


def _decoded(text: str, place: Place, line: int) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        where = place.at(line + error.lineno - 1)
        raise RelinError(f"{where}: not valid JSON ({error.msg}).") from None


def _from_records(records: dict[int, Any], place: Place, layout: Layout) -> list[Relation]:
    """Lists are a table's rows. Objects have their columns' names, in any letter case."""
    if all(
        isinstance(own, list) and all(map(pd.api.types.is_scalar, own)) for own in records.values()
    ):
        return from_rows(_frame(records), place, layout)
    names: dict[str, str] = {}
    for line, record in records.items():
        if not isinstance(record, dict) or len(set(map(key, record))) < len(record):
            raise RelinError(
                f"{place.at(line)}: expected an object that has each key once, such as "
                f'{{"head": "a", "tail": "b"}}, got {json.dumps(record)[:80]}. {OTHER_SHAPES}'
            )
        records[line] = {names.setdefault(key(name), name): own for name, own in record.items()}
    if layout.relation_column is None and "relation" not in names and len(names) > 2:
        is_free = "predicate" in names.keys() - layout.named
        layout = replace(layout, relation_column="predicate") if is_free else layout
    frame = pd.json_normalize(list(records.values())).set_axis(list(records))
    return from_frame(frame, place, layout)


def _from_lre(content: dict[str, Any], document: Document) -> list[Relation]:
    """Read `{"name": ..., "samples": [{"subject": ..., "object": ...}, ...]}`.

    Its group is its folder if that is one of `LRE_GROUPS`, or else its `relation_type`, or else
    its folder if the source has several.
    """
    document.refuse_tests()
    place, samples, pairs = document.place, content["samples"], []
    for number, sample in enumerate(samples if isinstance(samples, list) else [samples], 1):
        match sample:
            case {"subject": str(head), "object": str(tail)} if tidy(head) and tidy(tail):
                pairs.append((tidy(head), tidy(tail)))
            case _:
                raise RelinError(
                    f"{place.where}, sample {number}: expected a 'subject' and an 'object' that "
                    f"are texts, got {sample!r:.200}."
                )
    folder = PurePath(place.where).parent.name
    match content:
        case _ if folder.casefold() in LRE_GROUPS:
            group = folder
        case {"properties": {"relation_type": str(kind)}} if tidy(kind):
            group = tidy(kind)
        case _:
            group = folder if document.sorted_into_folders else ""
    listed = []
    for field in ("prompt_templates", "prompt_templates_zs"):
        value = content.get(field) or []
        listed += value if isinstance(value, list) else [value]
    name, aliases = str(content.get("name") or place.name), (place.name, document.file.name)
    return [
        Relation(name, pairs, group=group, aliases=aliases, prompts=place.prompts_among(listed))
    ]


def _read_parquet(document: Document) -> list[Relation]:
    content = io.BytesIO(read_bytes(document.file))
    try:
        frame = pd.read_parquet(content, dtype_backend="numpy_nullable")  # or a year is 1984.0
    except (ValueError, OSError, NotImplementedError) as error:
        raise RelinError(f"{document.file} cannot be read as Parquet: {error}") from None
    frame = frame.reset_index(drop=not any(frame.index.names))
    place = replace(document.place, unit="row")
    return from_frame(frame.set_axis(range(1, len(frame) + 1)), place, document.options)


class Sheet(NamedTuple):
    cells: pd.DataFrame
    is_hidden: bool
    #: By its text, the first cell that may not hold what was typed, such as #N/A or a date.
    converted: dict[str, str]


def _read_workbook(document: Document) -> list[Relation]:
    """Read the sheets that are asked for, or else each one with a table."""
    sheets, place, asked = _sheets(document), document.place, document.options.sheet
    if asked:
        titles = [asked] if isinstance(asked, str | int) else asked
        chosen = list(dict.fromkeys(one_of("sheet", title, sheets) for title in titles))
    else:
        chosen = [t for t, own in sheets.items() if (own.cells.notna().sum(axis=1) > 1).any()]
        if hidden := [title for title in chosen if sheets[title].is_hidden]:
            raise RelinError(
                f"{place.where}: the sheet {hidden[0]!r} is hidden, and may hold pairs. Choose "
                f"among {chosen} with --sheet (sheet= in Python)."
            )
        filled = [title for title, own in sheets.items() if own.cells.notna().any(axis=None)]
        if chosen and (left := [title for title in filled if title not in chosen]):
            place.guess("sheets", f"{place.where}: left out the sheets with one column: {left}.")
        chosen = chosen or filled[:1]  # whose refusal says what it lacks
    relations = list[Relation]()
    for title in chosen:
        name = title if asked or len(chosen) > 1 else place.name
        own = replace(place, where=f"{place.where}, sheet {title!r}", name=name, unit="row")
        try:
            found = _from_sheet(sheets[title], own, document.options)
        except RelinError as error:
            hint = " To leave this sheet out, name the others with --sheet."
            raise RelinError(f"{error}{hint if len(chosen) > 1 else ''}") from None
        relations += (replace(r, aliases=(title,)) if r.name == name else r for r in found)
    return relations


def _from_sheet(sheet: Sheet, place: Place, layout: Layout) -> list[Relation]:
    relations = from_rows(sheet.cells, place, layout)
    used = {text for relation in relations for text in (relation.name, *relation.words)}
    if text := next((text for text in sheet.converted if text in used), None):
        raise RelinError(
            f"{place.where}, cell {sheet.converted[text]}: expected a text, got {text}. It is an "
            "error, a date, a truth value or a formatted "
            "number. Format the column as Text and type it again, or save the sheet as 'CSV UTF-8'."
        )
    return relations


def _sheets(document: Document) -> dict[str, Sheet]:
    """pandas would read 50% as 0.5 and #N/A as nothing, and not say so. Its own reader does."""
    import openpyxl

    content = io.BytesIO(read_bytes(document.file))
    try:
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),  # of unknown styles
            closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as workbook,
        ):
            return {worksheet.title: _sheet(worksheet) for worksheet in workbook.worksheets}
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise RelinError(
            f"{document.file} cannot be read as a workbook ({error}). Save it again as .xlsx "
            "without a password, or as 'CSV UTF-8'."
        ) from None


def _sheet(worksheet: Any) -> Sheet:
    from openpyxl.utils.escape import unescape

    converted: dict[str, str] = {}

    def text_of(cell: Any) -> str | None:
        if (value := cell.value) is None or (isinstance(value, str) and cell.data_type != "e"):
            return unescape(value or "").strip() or None
        is_number = type(value) in (int, float)
        text = f"{value:.15g}" if is_number else str(value)  # Excel keeps 15 digits
        if text.isdigit() and re.fullmatch("0+", cell.number_format):
            return text.zfill(len(cell.number_format))
        if not is_number or "e" in text or cell.number_format not in ("General", "@"):
            converted.setdefault(text, cell.coordinate)
        return text

    worksheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    rows = {n: list(map(text_of, cells)) for n, cells in enumerate(worksheet.iter_rows(), 1)}
    return Sheet(_frame(rows), worksheet.sheet_state != "visible", converted)


class Format(NamedTuple):
    """A format of relation files."""

    about: str
    read: Callable[[Document], list[Relation]]
    suffixes: tuple[str, ...] = ()  #: The text of a file with any other decides its format.


FORMATS = {
    "table": Format("delimited text", _read_table, (".csv", ".tsv")),
    "analogies": Format("Google's analogy questions", _read_analogies),
    "bats": Format("a head and its tails on each line", _read_word_list),
    "jsonl": Format("JSON records", _read_json, (".jsonl", ".ndjson", ".json")),
    "lre": Format("the JSON of Hernandez et al.", _read_json),
    "workbook": Format("an Excel workbook", _read_workbook, (".xlsx", ".xlsm")),
    "parquet": Format("a Parquet table", _read_parquet, (".parquet",)),
}


@dataclass(frozen=True, kw_only=True)
class FileOptions(Layout):
    """Reading relations."""

    encoding: str = option("utf-8", "The encoding of the files.")
    format: str | None = option(
        None, "The format of the files. By default the suffix and the text decide.", choices=FORMATS
    )
    keep_underscores: bool = option(False, "In the BATS format, do not read _ as a space.")
    sheet: str | Sequence[str] | None = option(
        None,
        "The title of a workbook's sheet to read. By default all with a table.",
        repeatable=True,
    )
    skip_unread: bool = option(
        False, "Read a folder or zip even if it also holds data files that relin does not read."
    )
    max_megabytes: float = option(
        100,
        "Refuse, unread, a source whose files are larger than this when unpacked.",
        kind=float,
        metavar="MB",
    )
