"""The formats of relation files: a reader for each, and the table `FORMATS` that lists them."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path, PurePath
from statistics import median_low
from typing import Any, NamedTuple

from relin.errors import RelinError
from relin.options import option
from relin.relations import bats, tables
from relin.relations.layout import (
    Columns,
    Guesses,
    Layout,
    Place,
    Row,
    find_columns,
    key,
    note_first_pair,
    prompts_among,
    refuse_likely_header,
)
from relin.relations.relation import Relation, tidy

#: A file on disk, or in a zip.
File = Path | zipfile.Path
#: What zipfile raises for a damaged member, a password or a compression that it lacks.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)

#: The folders of Hernandez et al.
LRE_GROUPS = ("bias", "commonsense", "factual", "linguistic")
#: Numbers stay as they are written, and NaN is missing.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
EXPECTED_RECORDS = 'one object on each line, such as {"head": "a", "tail": "b"}'
#: An object that ends its line, with another below it.
LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")


@dataclass(frozen=True)
class Document:
    """One file of a source. Its text is read once, when it is first needed."""

    file: File
    options: "FileOptions"
    sorted_into_folders: bool  #: whether the source's files lie in several folders

    @property
    def place(self) -> Place:
        return Place(str(self.file), stem(self.file))

    @cached_property
    def text(self) -> str:
        return read_text(self.file, self.options.encoding)

    @cached_property
    def top(self) -> list[str]:
        """The first lines."""
        return self.text.strip().split("\n", 10)[:10]

    @cached_property
    def format(self) -> str:
        """The key in `FORMATS`: by the option, or the suffix, or else by what the text fits."""
        by_suffix = [name for name, each in FORMATS.items() if suffix(self.file) in each.suffixes]
        if self.options.format and by_suffix != ["workbook"]:  # which cannot be read as a text
            return self.options.format
        if len(by_suffix) == 1:
            return by_suffix[0]
        plain = [name for name, each in FORMATS.items() if ".txt" in each.suffixes]
        return next(name for name in by_suffix or plain if FORMATS[name].fits(self))

    def relations(self, guesses: Guesses) -> list[Relation]:
        """Read the file in its format."""
        return FORMATS[self.format].read(self, guesses)


def suffix(file: File) -> str:
    return PurePath(file.name).suffix.lower()


def stem(file: File) -> str:
    return PurePath(file.name).stem


def read_text(file: File, encoding: str = "utf-8") -> str:
    remedy = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."
    try:
        text = file.read_text(encoding=encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RelinError(f"{file}, line {line}: not {encoding.upper()} text. {remedy}") from None
    except (LookupError, UnicodeError, OSError, *ZIP_ERRORS) as error:
        raise RelinError(f"Cannot read {file}: {error}.") from None
    if "\0" in text:
        raise RelinError(f"{file}, line 1: not {encoding.upper()} text. {remedy}")
    return text.removeprefix("\ufeff")


def read_bytes(file: File) -> bytes:
    try:
        return file.read_bytes()
    except (OSError, *ZIP_ERRORS) as error:
        raise RelinError(f"Cannot read {file}: {error}.") from None


def _read_bats(document: Document, guesses: Guesses) -> list[Relation]:
    place, options, text = document.place, document.options, document.text
    if not (options.format or options.header is False or bats.FILE_NAME.fullmatch(place.name)):
        # It may be a spreadsheet's export with a header.
        rows = [Row(line, [head, *tails]) for line, head, tails in bats.entries(text)]
        if rows and rows[0].filled:
            refuse_likely_header(rows, place)
            note_first_pair(rows, 0, place, guesses)
    found = bats.parse(text, place.name, place.where, keep_underscores=options.keep_underscores)
    return [bats.annotated_if_bats(found)]


def _read_workbook(document: Document, guesses: Guesses) -> list[Relation]:
    stream, options = io.BytesIO(read_bytes(document.file)), document.options
    return tables.from_workbook(stream, document.place, options, options.sheet, guesses)


def _read_table(document: Document, guesses: Guesses) -> list[Relation]:
    place, options = document.place, document.options
    if not options.separator and _is_spaced_triples(document):
        options = replace(options, separator=" ")
    rows = tables.split(document.text, place.where, options)
    return tables.from_rows(rows, place, options, guesses)


def _is_table(document: Document) -> bool:
    """Whether a plain text is a table, by the options that are given or by its first lines."""
    options, text = document.options, document.text
    if options.has_columns or options.header or options.separator is not None:
        return True
    if _has_sections(document) or bats.FILE_NAME.fullmatch(document.place.name):
        return False
    if any(options.is_header(Row(0, line.split("\t"))) for line in document.top):
        return True
    if "\t" in text:
        return _usual_width(document, "\t") > 2  # which no line of a BATS file may have
    return "," in text or ";" in text or _is_spaced_triples(document)


def _is_spaced_triples(document: Document) -> bool:
    if suffix(document.file) in (".csv", ".tsv"):  # there they are one column of phrases
        return False
    has_separator = any(mark in document.text for mark in tables.SEPARATORS)
    return not has_separator and _usual_width(document, " ") == 3


def _usual_width(document: Document, separator: str) -> int:
    """The median number of fields in the first lines."""
    lines = [line.split(separator) for line in document.top if line.strip()]
    return median_low([sum(1 for field in fields if field.strip()) for fields in lines] or [0])


def _has_sections(document: Document) -> bool:
    return bool(re.match(r"\s*:", document.text))


def _read_analogies(document: Document, guesses: Guesses) -> list[Relation]:
    """Read `: section` lines, each followed by questions `a b c d`: the pairs a–b and c–d."""
    sections: dict[str, list[tuple[str, str]]] = {}
    pairs, where = None, document.place.where
    for number, line in enumerate(map(tidy, document.text.split("\n")), 1):
        words = line.split()
        if line.startswith(":") and line[1:]:
            pairs = sections.setdefault(line[1:].strip(), [])
        elif len(words) == 4 and pairs is not None:
            pairs += [(words[0], words[1]), (words[2], words[3])]
        elif words:
            raise RelinError(
                f"{where}, line {number}: expected ': section', or four words below one, "
                f"got {line[:80]!r}."
            )
    return [Relation(name, pairs) for name, pairs in sections.items() if pairs]


def _read_lre(document: Document, guesses: Guesses) -> list[Relation]:
    """Read `{"name": ..., "samples": [{"subject": ..., "object": ...}, ...]}`.

    Its group is its folder if that is one of `LRE_GROUPS`, or else its `relation_type`, or else
    its folder if the source has several. Its prompts are its `prompt_templates`, and then its
    `prompt_templates_zs`.
    """
    file, where = document.file, document.place.where
    try:
        content = json.loads(document.text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise RelinError(f"{where}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    samples = content.get("samples") if isinstance(content, dict) else None
    if not samples or not isinstance(samples, list):
        raise RelinError(f"{where}: expected an object with a list of 'samples'.")
    pairs = []
    for number, sample in enumerate(samples, 1):
        match sample:
            case {"subject": str(head), "object": str(tail)} if tidy(head) and tidy(tail):
                pairs.append((tidy(head), tidy(tail)))
            case _:
                raise RelinError(
                    f"{where}, sample {number}: expected a 'subject' and an 'object' that are "
                    f"texts, got {sample!r}."
                )
    folder = PurePath(where).parent.name
    match content:
        case _ if folder.casefold() in LRE_GROUPS:
            group = folder
        case {"properties": {"relation_type": str(kind)}} if tidy(kind):
            group = tidy(kind)
        case _:
            group = folder if document.sorted_into_folders else ""
    name = str(content.get("name") or stem(file))
    listed = []
    for field in ("prompt_templates", "prompt_templates_zs"):
        value = content.get(field) or []
        listed += value if isinstance(value, list) else [value]
    prompts = prompts_among(listed, where, guesses)
    return [Relation(name, pairs, group=group, aliases=(stem(file), file.name), prompts=prompts)]


def _holds_records(document: Document) -> bool:
    """Whether a JSON text holds records, and not one document."""
    return bool(LINES.match(document.text) or LIST_OF_OBJECTS.match(document.text))


def _read_records(document: Document, guesses: Guesses) -> list[Relation]:
    """Read JSON Lines with an object or a list on each line, or one JSON list of objects."""
    text, place, layout = document.text, document.place, document.options
    if LIST_OF_OBJECTS.match(text):
        place = place._replace(unit="item")
        records = dict(_items(text, place))
    else:
        records = dict(_lines(text, place))
    if not records:
        raise RelinError(f"{place.where} holds no pairs.")
    if isinstance(next(iter(records.values())), dict):
        return _from_objects(records, place, layout, guesses)
    rows = [
        Row(line, [_text(value, line, place) for value in values])
        for line, values in records.items()
    ]
    return tables.from_rows([row for row in rows if row.filled], place, layout, guesses)


def _items(text: str, place: Place) -> Iterator[tuple[int, Any]]:
    try:
        items = DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise RelinError(
            f"{place.where}, line {error.lineno}: not valid JSON ({error.msg})."
        ) from None
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise RelinError(f"{place.at(number)}: expected an object, got {str(item)[:80]!r}.")
        if item:
            yield number, item


def _lines(text: str, place: Place) -> Iterator[tuple[int, Any]]:
    """The number and value of each line that is not empty. All are objects, or all are lists."""
    kind: type | None = None
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().removeprefix("\ufeff")
        if not line:
            continue
        try:
            record = DECODER.decode(line)
        except json.JSONDecodeError as error:
            raise RelinError(
                f"{place.at(number)}: not valid JSON ({error.msg}). Expected {EXPECTED_RECORDS}, "
                f"got {line[:80]!r}."
            ) from None
        kind = kind or type(record)
        if not isinstance(record, dict | list) or not isinstance(record, kind):
            raise RelinError(f"{place.at(number)}: expected {EXPECTED_RECORDS}, got {line[:80]!r}.")
        if record:
            yield number, record


def _from_objects(
    records: dict[int, dict[str, Any]], place: Place, layout: Layout, guesses: Guesses
) -> list[Relation]:
    names: dict[str, str] = {}
    for name in dict.fromkeys(name for record in records.values() for name in record):
        names.setdefault(key(name), name)
    header = Row(next(iter(records)), list(names.values()))
    unclaimed = set(names) - layout.named
    names_no_relation = layout.relation_column is None and "relation" not in names
    if names_no_relation and "predicate" in unclaimed and len(names) > 2:
        layout = replace(layout, relation_column="predicate")
    # Until the columns are known, a value may be of any type.
    unchecked = [
        Row(line, [str(record.get(name, "")) for name in header.fields])
        for line, record in records.items()
    ]
    found = find_columns(header, unchecked, place, layout, guesses)
    keys = list(names)
    used = {keys[column]: column for column in found if column is not None}
    if "prompt" in keys:
        used["prompt"] = keys.index("prompt")
    rows = [
        row
        for line, record in records.items()
        for row in _rows_of_object(line, record, used, found, len(keys), place)
    ]
    return tables.collect(header, rows, found, place, guesses)


def _rows_of_object(
    line: int,
    record: dict[str, Any],
    used: dict[str, int],
    found: Columns,
    width: int,
    place: Place,
) -> Iterator[Row]:
    """A row for each pair of an object, whose head, tail and prompt may be lists."""
    choices: dict[int, list[str]] = {}
    for name, value in record.items():
        column = used.get(key(name))
        if column is None:
            continue
        if column in choices:
            raise RelinError(f"{place.at(line)}: two keys are named {name!r}.")
        if column not in found:  # the prompts, where anything but text is ignored
            items = value if isinstance(value, list) else [value]
            choices[column] = [tidy(item) for item in items if isinstance(item, str)] or [""]
            continue
        several = isinstance(value, list) and value and column in (found.head, found.tail)
        choices[column] = [_text(item, line, place) for item in (value if several else [value])]
    for fields in product(*(choices.get(column, [""]) for column in range(width))):
        yield Row(line, list(fields))


def _text(value: Any, line: int, place: Place) -> str:
    if isinstance(value, dict | list):
        raise RelinError(f"{place.at(line)}: expected a text, got {str(value)[:80]}.")
    if isinstance(value, bool):
        return json.dumps(value)
    return tidy(value or "")


class Format(NamedTuple):
    """A format of relation files."""

    about: str
    read: Callable[[Document, Guesses], list[Relation]]
    #: A file with a suffix that no format has is taken for a .txt.
    suffixes: tuple[str, ...]
    #: Decides among formats that share a suffix. The first in `FORMATS` that fits is taken.
    fits: Callable[[Document], bool] = lambda document: True
    #: Files with these suffixes often lie beside their own export, or hold something else, such as
    #: a log. So in a folder they are read only if it has no other relation file.
    in_reserve: tuple[str, ...] = ()


FORMATS = {
    "table": Format("delimited text", _read_table, (".csv", ".tsv", ".txt"), _is_table),
    "analogies": Format("Google's analogy questions", _read_analogies, (".txt",), _has_sections),
    "bats": Format("a head and its tails on each line", _read_bats, (".txt",)),
    "jsonl": Format(
        "JSON records",
        _read_records,
        (".jsonl", ".ndjson", ".json"),
        _holds_records,
        in_reserve=(".jsonl", ".ndjson"),
    ),
    "lre": Format("the JSON of Hernandez et al.", _read_lre, (".json",)),
    "workbook": Format(
        "an Excel workbook", _read_workbook, (".xlsx", ".xlsm"), in_reserve=(".xlsx", ".xlsm")
    ),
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
    max_megabytes: float = option(
        100,
        "Refuse, unread, a source whose files are larger than this when unpacked.",
        kind=float,
        metavar="MB",
    )
