"""Read the relations of a file, folder or zip, and refuse too much before any of it is read."""

import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from relin.errors import RelinError, warn
from relin.relations.formats import FORMATS, ZIP_ERRORS, Document, File, FileOptions, stem, suffix
from relin.relations.layout import Guesses
from relin.relations.relation import RelationSet

AnyFile = TypeVar("AnyFile", bound=File)

NOT_RELATIONS = re.compile(r"[.~]|__macosx|(readme|licen[cs]e|notices?|metadata)(\.\w+)?$", re.I)


def load(path: Path, options: FileOptions) -> RelationSet:
    """The relations of a file, folder or zip, under its name."""
    guesses = Guesses()
    found = [
        relation for document in read(path, options) for relation in document.relations(guesses)
    ]
    guesses.warn()
    return RelationSet(found, path.resolve().name)


def read(path: Path, options: FileOptions) -> Iterator[Document]:
    """The documents of a file, folder or zip. Those of a zip can be read until the loop ends."""
    with listing(path) as (chosen, left_out):
        check_size(path, chosen, options.max_megabytes)
        exported = {stem(file) for file in chosen}
        if unread := [file.name for file in left_out if stem(file) not in exported]:
            warn(
                f"{path}: left out {', '.join(unread[:5])}{', ...' if len(unread) > 5 else ''}. "
                f"Beside {chosen[0].name} and its like, workbooks and JSON Lines are not read. "
                "Give them as a source of their own."
            )
        sorted_into_folders = len({str(file.parent) for file in chosen}) > 1
        for file in chosen:
            yield Document(file, options, sorted_into_folders)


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

    def ending(suffixes: set[str]) -> list[AnyFile]:
        return [file for file in contents if suffix(file) in suffixes and not file.is_dir()]

    reserve = {each for format in FORMATS.values() for each in format.in_reserve}
    usual = {each for format in FORMATS.values() for each in format.suffixes} - reserve
    return (chosen, ending(reserve)) if (chosen := ending(usual)) else (ending(reserve), [])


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
    if (
        suffix(file) in FORMATS["workbook"].suffixes
    ):  # zips themselves; the reader names a damaged one
        with suppress(*ZIP_ERRORS), file.open("rb") as stream, zipfile.ZipFile(stream) as workbook:
            return sum(part.file_size for part in workbook.infolist())
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size
