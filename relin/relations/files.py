"""Find the relation files in a file, folder or zip, and refuse too much before any is read."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import TypeVar

from relin.errors import RelinError

File = Path | zipfile.Path
AnyFile = TypeVar("AnyFile", bound=File)

MAX_MEGABYTES = 100
SUFFIXES = (".txt", ".csv", ".tsv", ".json")
#: These often lie beside their own export, or hold something else, such as a log. So in a folder
#: they are read only if it has no file with one of `SUFFIXES`.
RESERVE_SUFFIXES = (".xlsx", ".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")
NOT_RELATIONS = re.compile(r"[.~]|__macosx|(readme|licen[cs]e|notices?|metadata)(\.\w+)?$", re.I)
#: What zipfile raises for a damaged member, a password or a compression that it lacks.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def suffix(file: File) -> str:
    return PurePath(file.name).suffix.lower()


def stem(file: File) -> str:
    return PurePath(file.name).stem


@contextmanager
def listing(path: Path) -> Iterator[tuple[list[File], list[File]]]:
    """The files of a source that are read, and those left out. A zip stays open meanwhile."""
    if path.is_dir():
        yield choose(list(below(path)))
    elif suffix(path) == ".zip":
        try:
            archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile as error:
            raise RelinError(f"{path} is not a whole zip file: {error}.") from None
        with archive:
            yield choose(list(below(zipfile.Path(archive))))
    elif suffix(path) in (".xls", ".xlsb", ".ods", ".numbers"):
        raise RelinError(f"{path} is a workbook that is not read. Save it as .xlsx or 'CSV UTF-8'.")
    else:
        yield [path], []


def below(folder: File) -> Iterator[File]:
    """The folders and files below `folder` in order of name, but for hidden ones and READMEs."""
    children: list[File] = list(folder.iterdir())
    for child in sorted(children, key=lambda child: child.name):
        if not NOT_RELATIONS.match(child.name):
            yield child
            if child.is_dir():
                yield from below(child)


def choose(contents: list[AnyFile]) -> tuple[list[AnyFile], list[AnyFile]]:
    """Of a folder's contents, the files that are read, and the reserves that are left out."""
    usual = [file for file in contents if suffix(file) in SUFFIXES and not file.is_dir()]
    reserve = [file for file in contents if suffix(file) in RESERVE_SUFFIXES and not file.is_dir()]
    return (usual, reserve) if usual else (reserve, [])


def check_size(source: Path, files: list[File], max_megabytes: float) -> None:
    """Refuse files that unpack to more than the limit in all."""
    if not isinstance(max_megabytes, int | float) or not max_megabytes > 0:
        raise RelinError(f"Expected max_megabytes to be a number above 0, got {max_megabytes!r}.")
    try:
        megabytes = sum(map(_unpacked_bytes, files)) / 1e6
    except OSError as error:
        raise RelinError(f"Cannot read {source}: {error}.") from None
    if megabytes > max_megabytes:
        needed = math.ceil(megabytes)
        raise RelinError(
            f"{source} holds {needed:,} MB of relations, unpacked; the limit is "
            f"{max_megabytes:,g} MB. Cut it down to the rows that you need, or pass "
            f"--max-megabytes {needed} (max_megabytes={needed} in Python), which may take "
            "minutes and 20 to 60 times that much memory. --sample applies only once all is read."
        )


def _unpacked_bytes(file: File) -> int:
    if suffix(file) in WORKBOOKS:  # which are zips themselves; the reader names a damaged one
        with suppress(*ZIP_ERRORS), file.open("rb") as stream, zipfile.ZipFile(stream) as workbook:
            return sum(part.file_size for part in workbook.infolist())
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size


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
