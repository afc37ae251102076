"""The formats of relation files: a reader for each, and the table `FORMATS` that lists them."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from statistics import median_low
from typing import NamedTuple

from relin.errors import RelinError
from relin.options import option
from relin.relations import bats, records, tables
from relin.relations.layout import (
    Columns,
    Guesses,
    Layout,
    Place,
    Row,
    check_first_line,
    names_sides,
    prompts_among,
    refuse_identifiers,
    require_first_pair,
)
from relin.relations.relation import Relation, tidy

#: A file on disk, or in a zip.
File = Path | zipfile.Path
#: What zipfile raises for a damaged member, a password or a compression that it lacks.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)

#: The folders of Hernandez et al.
LRE_GROUPS = ("bias", "commonsense", "factual", "linguistic")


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
        if self.options.tests and not FORMATS[self.format].has_columns:
            raise RelinError(
                f"{self.file} has no columns, so the test {self.options.tests[0]!r} does not "
                "apply. Leave out --where (where= in Python)."
            )
        found = FORMATS[self.format].read(self, guesses)
        refuse_identifiers(found, str(self.file), self.options)
        return found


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
        rows = [Row(line, [head, "/".join(tails)]) for line, head, tails in bats.entries(text)]
        if rows and all(row.filled for row in rows):  # or else the malformed line is named below
            if "\t" in text and "/" not in text:  # nothing shows that it is no table
                require_first_pair(rows, Columns(0, 1, None, None), place)
            else:
                check_first_line(rows[0], place, guesses)
    found = bats.parse(text, place.name, place.where, keep_underscores=options.keep_underscores)
    return [bats.annotated_if_bats(found)]


def _read_workbook(document: Document, guesses: Guesses) -> list[Relation]:
    stream, options = io.BytesIO(read_bytes(document.file)), document.options
    return tables.from_workbook(stream, document.place, options, options.sheet, guesses)


def _read_table(document: Document, guesses: Guesses) -> list[Relation]:
    place, options = document.place, document.options
    if not options.separator and (_is_spaced_triples(document) or _has_spaced_header(document)):
        options = replace(options, separator=" ")
    rows = tables.split(document.text, place.where, options)
    return tables.from_rows(rows, place, options, guesses)


def _is_table(document: Document) -> bool:
    """Whether a plain text is a table, by the options that are given or by its first lines."""
    options, text = document.options, document.text
    if options.has_columns or options.header or options.separator is not None:
        return True
    if _has_questions(document) or bats.FILE_NAME.fullmatch(document.place.name):
        return False
    if any(options.is_header(Row(0, line.split("\t"))) for line in document.top):
        return True
    if names_sides(Row(0, document.top[0].split("\t"))) or _has_spaced_header(document):
        return True
    if "\t" in text:  # no line of a BATS file has three fields, or an address with its slashes
        return _usual_width(document, "\t") > 2 or bool(re.search(r"://|\t/\w+/", text))
    if all(len(line.split()) in (0, 2) for line in document.top):  # a comma may be a word's own
        return max(_usual_width(document, mark) for mark in ",;") > 1
    return "," in text or ";" in text or _is_spaced_triples(document)


def _has_spaced_header(document: Document) -> bool:
    """Whether the first line names three columns or more, with only spaces between them."""
    first = Row(0, document.top[0].split())
    if any(mark in line for mark in tables.SEPARATORS for line in document.top):
        return False
    return len(first.fields) > 2 and (names_sides(first) or document.options.is_header(first))


def _is_spaced_triples(document: Document) -> bool:
    if suffix(document.file) in (".csv", ".tsv"):  # there they are one column of phrases
        return False
    has_separator = any(mark in document.text for mark in tables.SEPARATORS)
    return not has_separator and _usual_width(document, " ") == 3


def _usual_width(document: Document, separator: str) -> int:
    """The median number of fields in the first lines."""
    lines = [line.split(separator) for line in document.top if line.strip()]
    return median_low([sum(1 for field in fields if field.strip()) for fields in lines] or [0])


def _has_questions(document: Document) -> bool:
    """Whether it starts with a section, or has four words to a line and a pair on both sides."""
    if re.match(r"\s*:", document.text):
        return True
    if any(len(line.split()) not in (0, 4) or "," in line for line in document.top):
        return False
    lines = [tuple(line.split()) for line in document.text.split("\n") if line.strip()]
    return not {line[:2] for line in lines}.isdisjoint(line[2:] for line in lines)


def _read_analogies(document: Document, guesses: Guesses) -> list[Relation]:
    """Read questions `a b c d`, which hold the pairs a–b and c–d, under any `: section` lines."""
    sections: dict[str, list[tuple[str, str]]] = {}
    pairs, where = sections.setdefault(document.place.name, []), document.place.where
    for number, line in enumerate(map(tidy, document.text.split("\n")), 1):
        words = line.split()
        if line.startswith(":") and line[1:]:
            pairs = sections.setdefault(line[1:].strip(), [])
        elif len(words) == 4:
            pairs += [(words[0], words[1]), (words[2], words[3])]
        elif words:
            raise RelinError(
                f"{where}, line {number}: expected ': section', or four words, got {line[:80]!r}."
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


def _read_records(document: Document, guesses: Guesses) -> list[Relation]:
    return records.read(document.text, document.place, document.options, guesses)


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
    has_columns: bool = True  #: by which the option `where` can choose rows


FORMATS = {
    "table": Format("delimited text", _read_table, (".csv", ".tsv", ".txt"), _is_table),
    "analogies": Format(
        "Google's analogy questions", _read_analogies, (".txt",), _has_questions, has_columns=False
    ),
    "bats": Format("a head and its tails on each line", _read_bats, (".txt",), has_columns=False),
    "jsonl": Format(
        "JSON records",
        _read_records,
        (".jsonl", ".ndjson", ".json"),
        lambda document: records.holds_records(document.text),
        in_reserve=(".jsonl", ".ndjson"),
    ),
    "lre": Format("the JSON of Hernandez et al.", _read_lre, (".json",), has_columns=False),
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
    skip_unread: bool = option(
        False, "Read a folder or zip even if it also holds data files that relin does not read."
    )
    max_megabytes: float = option(
        100,
        "Refuse, unread, a source whose files are larger than this when unpacked.",
        kind=float,
        metavar="MB",
    )
