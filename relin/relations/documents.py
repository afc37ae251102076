"""Decide each file's format, and hand it to the reader of that format."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median_low

from relin.errors import one_of, warn
from relin.relations import (
    additions,
    bats,
    delimited,
    files,
    formats,
    headers,
    records,
    tables,
    workbooks,
)
from relin.relations.guesses import Guesses
from relin.relations.layout import Layout, Place, Row
from relin.relations.relation import Relation
from relin.relations.sets import RelationSet

FORMATS = ("bats", "table", "jsonl", "analogies", "lre")


@dataclass(frozen=True, kw_only=True)
class Options(Layout):
    """The options of `load_relations` that say how files are read."""

    encoding: str = "utf-8"
    format: str | None = None
    keep_underscores: bool = False
    sheet: str | Sequence[str] | None = None
    max_megabytes: float = files.MAX_MEGABYTES


@dataclass(frozen=True)
class Document:
    """One file of a source. Its text is read once, when it is first needed."""

    file: files.File
    options: Options
    sorted_into_folders: bool  #: whether the source's files lie in several folders

    @property
    def place(self) -> Place:
        return Place(str(self.file), files.stem(self.file))

    @cached_property
    def text(self) -> str:
        return files.read_text(self.file, self.options.encoding)

    @cached_property
    def format(self) -> str:
        """One of `FORMATS`, or "workbook". The suffix decides, if only one format uses it."""
        suffix, options = files.suffix(self.file), self.options
        if suffix in files.WORKBOOKS:
            return "workbook"
        if options.format:
            return one_of("format", options.format, FORMATS)
        if suffix in (".jsonl", ".ndjson"):
            return "jsonl"
        if suffix == ".json":
            return "jsonl" if records.are_in(self.text) else "lre"
        if suffix in (".csv", ".tsv"):
            return "table"
        if options.has_columns or options.header or options.separator is not None:
            return "table"
        if re.match(r"\s*:", self.text):
            return "analogies"
        if bats.FILE_NAME.fullmatch(self.place.name):
            return "bats"
        return "table" if self._looks_like_a_table() else "bats"

    def relations(self, guesses: Guesses) -> list[Relation]:
        place, options = self.place, self.options
        match self.format:
            case "bats":
                return [additions.annotated_if_bats(self._bats(guesses))]
            case "analogies":
                return formats.parse_analogies(self.text, place.where)
            case "lre":
                in_folders = self.sorted_into_folders
                return [
                    formats.parse_lre(self.text, self.file, guesses, sorted_into_folders=in_folders)
                ]
            case "jsonl":
                return records.parse(self.text, place, options, guesses)
            case "workbook":
                stream = io.BytesIO(files.read_bytes(self.file))
                return workbooks.parse(stream, place, options, options.sheet, guesses)
            case _:
                if not options.separator and self._is_spaced_triples():
                    options = replace(options, separator=" ")
                rows = delimited.split(self.text, place.where, options)
                return tables.from_rows(rows, place, options, guesses)

    def _bats(self, guesses: Guesses) -> Relation:
        place, options = self.place, self.options
        if not (options.format or options.header is False or bats.FILE_NAME.fullmatch(place.name)):
            # It may be a spreadsheet's export with a header.
            rows = [Row(line, [head, *tails]) for line, head, tails in bats.entries(self.text)]
            if rows and rows[0].filled:
                headers.refuse_likely_header(rows, place)
                headers.note_first_pair(rows, 0, place, guesses)
        keep = options.keep_underscores
        return bats.parse(self.text, place.name, place.where, keep_underscores=keep)

    @cached_property
    def _top(self) -> list[str]:
        return self.text.strip().split("\n", 10)[:10]

    def _looks_like_a_table(self) -> bool:
        if any(self.options.is_header(Row(0, line.split("\t"))) for line in self._top):
            return True
        if "\t" in self.text:
            return self._usual_width("\t") > 2  # which no line of a BATS file may have
        return "," in self.text or ";" in self.text or self._is_spaced_triples()

    def _is_spaced_triples(self) -> bool:
        if files.suffix(self.file) in (".csv", ".tsv"):  # there they are one column of phrases
            return False
        has_separator = any(mark in self.text for mark in delimited.SEPARATORS)
        return not has_separator and self._usual_width(" ") == 3

    def _usual_width(self, separator: str) -> int:
        """The median number of fields in the first lines."""
        lines = [line.split(separator) for line in self._top if line.strip()]
        counts = [sum(1 for field in fields if field.strip()) for fields in lines]
        return median_low(counts or [0])


def load(path: Path, options: Options) -> RelationSet:
    """The relations of a file, folder or zip, under its name."""
    guesses = Guesses()
    found = [
        relation for document in read(path, options) for relation in document.relations(guesses)
    ]
    guesses.warn()
    return RelationSet(found, path.resolve().name)


def read(path: Path, options: Options) -> Iterator[Document]:
    """The documents of a file, folder or zip. Those of a zip can be read until the loop ends."""
    with files.listing(path) as (chosen, left_out):
        files.check_size(path, chosen, options.max_megabytes)
        exported = {files.stem(file) for file in chosen}
        if unread := [file.name for file in left_out if files.stem(file) not in exported]:
            warn(
                f"{path}: left out {', '.join(unread[:5])}{', ...' if len(unread) > 5 else ''}. "
                f"Beside {chosen[0].name} and its like, workbooks and JSON Lines are not read. "
                "Give them as a source of their own."
            )
        sorted_into_folders = len({str(file.parent) for file in chosen}) > 1
        for file in chosen:
            yield Document(file, options, sorted_into_folders)
