"""Find the relation files in a file, folder or zip, and hand each to its reader."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePath

from relin.errors import RelinError, one_of
from relin.relations import bats, formats, tables
from relin.relations.delimited import Row
from relin.relations.relation import Relation

File = Path | zipfile.Path

UNSPECIFIED = tables.Layout()
NOT_OF_A_TABLE = (UNSPECIFIED, tables.Layout(header=False))
FORMATS = ("bats", "table", "analogies", "lre")
SUFFIXES = (".txt", ".csv", ".tsv", ".json")
NOT_RELATIONS = re.compile(r"[.~]|__macosx|(readme|licen[cs]e|notices?|metadata)(\.\w+)?$", re.I)


def walk(path: Path) -> Iterator[File]:
    """`path` itself, or the relation files below it in order of name."""
    if path.is_dir():
        yield from _below(path)
    elif path.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                yield from _below(zipfile.Path(archive))
        except zipfile.BadZipFile as error:
            raise RelinError(f"{path} is not a whole zip file: {error}.") from None
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise RelinError(f"{path} is a workbook. Save its sheet as 'CSV UTF-8' and give that.")
    else:
        yield path


def _below(folder: File) -> Iterator[File]:
    children: list[File] = list(folder.iterdir())
    for child in sorted(children, key=lambda child: child.name):
        if NOT_RELATIONS.match(child.name):
            continue
        if child.is_dir():
            yield from _below(child)
        elif child.name.lower().endswith(SUFFIXES):
            yield child


def read_text(file: File, encoding: str = "utf-8") -> str:
    remedy = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."
    try:
        text = file.read_text(encoding=encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RelinError(f"{file}, line {line}: not {encoding.upper()} text. {remedy}") from None
    except (LookupError, UnicodeError, OSError) as error:
        raise RelinError(f"Cannot read {file}: {error}.") from None
    if "\0" in text:
        raise RelinError(f"{file}, line 1: not {encoding.upper()} text. {remedy}")
    return text.removeprefix("\ufeff")


def read(
    file: File, layout: tables.Layout, *, format: str | None, encoding: str, keep_underscores: bool
) -> list[Relation]:
    text, name, where = read_text(file, encoding), PurePath(file.name), str(file)
    match one_of("format", format, FORMATS) if format else format_of(name, text, layout):
        case "bats":
            if not (format or layout.header is False or bats.FILE_NAME.fullmatch(name.stem)):
                rows = [Row(line, [head, *tails]) for line, head, tails in bats.entries(text)]
                if rows and rows[0].filled:  # it may be a spreadsheet's export with a header
                    tables.refuse_likely_header(rows, where)
                    tables.warn_of_first_pair(rows, 0, where)
            return [bats.parse(text, name.stem, where, keep_underscores=keep_underscores)]
        case "analogies":
            return formats.parse_analogies(text, where)
        case "lre":
            return [formats.parse_lre(text, name.stem, where)]
        case _:
            return tables.parse(text, name.stem, where, layout)


def format_of(name: PurePath, text: str, layout: tables.Layout = UNSPECIFIED) -> str:
    """The suffix decides, except `.txt`, which three of the formats use."""
    if name.suffix.lower() == ".json":
        return "lre"
    if name.suffix.lower() in (".csv", ".tsv") or layout not in NOT_OF_A_TABLE:
        return "table"
    if re.match(r"\s*:", text):
        return "analogies"
    if bats.FILE_NAME.fullmatch(name.stem):
        return "bats"
    top = text.strip().split("\n")[:10]
    has_header = any(layout.is_header(Row(0, line.split("\t"))) for line in top)
    return "table" if has_header or ("\t" not in text and re.search("[,;]", text)) else "bats"
