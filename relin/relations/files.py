"""Read the relations of a file, folder or zip, and refuse too much before any of it is read."""

import json
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from relin.errors import RelinError
from relin.relations.formats import (
    FORMATS,
    ZIP_ERRORS,
    Document,
    File,
    FileOptions,
    read_text,
    stem,
    suffix,
)
from relin.relations.layout import Guesses, prompts_among
from relin.relations.relation import RelationSet

AnyFile = TypeVar("AnyFile", bound=File)

METADATA = re.compile(r"metadata([_-]\w+)?\.json$", re.I)
NOT_RELATIONS = re.compile(
    rf"[.~]|__macosx|(readme|licen[cs]e|notices?|metadata)(\.\w+)?$|{METADATA.pattern}", re.I
)
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
#: Files that may hold pairs, in a form that relin does not read from a folder.
UNREAD = {*OTHER_WORKBOOKS, ".parquet", ".feather", ".arrow", ".pkl", ".tab", ".psv", ".dat", ".nt",
          ".ttl", ".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".tgz", ".7z"}  # fmt: skip
#: A template whose subject is [X], and which ends with its object [Y].
CLOZE = re.compile(r"(.*)\[X\](.*?) *\[Y\]\W*")


def load(path: Path, options: FileOptions) -> RelationSet:
    """The relations of a file, folder or zip, under its name."""
    guesses = Guesses()
    found = []
    metadata: dict[str, dict[str, Any]] = {}  # by folder
    for document in read(path, options):
        prompts: tuple[str, ...] = ()
        if document.file != path:
            folder = cast(File, document.file.parent)
            if str(folder) not in metadata:
                metadata[str(folder)] = _metadata_in(folder, options.encoding)
            prompts = _prompts_of(stem(document.file), metadata[str(folder)], guesses)
        for relation in document.relations(guesses):
            takes_them = prompts and not relation.prompts
            found.append(replace(relation, prompts=prompts) if takes_them else relation)
    guesses.warn()
    return RelationSet(found, path.resolve().name)


def _metadata_in(folder: File, encoding: str) -> dict[str, Any]:
    """The content of each of a folder's metadata files that is JSON, by its path."""
    found = {}
    for file in (each for each in folder.iterdir() if METADATA.match(each.name)):
        with suppress(RelinError, ValueError):
            found[str(file)] = json.loads(read_text(file, encoding))
    return found


def _prompts_of(name: str, metadata: dict[str, Any], guesses: Guesses) -> tuple[str, ...]:
    """A file's prompts, from metadata such as {"its name": {"templates": [...]}}."""
    for where, about in metadata.items():
        templates = []
        with suppress(LookupError, TypeError):  # it may hold anything
            listed = about[name]["templates"]
            templates = [CLOZE.sub(r"\1{}\2", t) if CLOZE.fullmatch(t) else t for t in listed]
        if prompts := prompts_among(templates, where, guesses):
            return tuple(dict.fromkeys(prompts))
    return ()


def read(path: Path, options: FileOptions) -> Iterator[Document]:
    """The documents of a file, folder or zip. Those of a zip can be read until the loop ends."""
    with listing(path) as (chosen, left_out):
        check_size(path, chosen, options.max_megabytes)
        exported = {name for file in chosen for name in (stem(file), file.name)}
        unread = [file.name for file in left_out if stem(file) not in exported]
        if unread and not options.skip_unread:
            raise RelinError(
                f"{path} holds files that may have pairs, and that would be left out: "
                f"{', '.join(unread[:5])}{', ...' if len(unread) > 5 else ''}. Unpack them or save "
                "them as CSV. A workbook or JSON Lines can also be a source of its own. To read "
                "only the other files, pass --skip-unread (skip_unread=True in Python)."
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
    elif suffix(path) in OTHER_WORKBOOKS:
        raise RelinError(f"{path} is a workbook that is not read. Save it as .xlsx or 'CSV UTF-8'.")
    else:
        yield [path], []


def below(folder: AnyFile) -> Iterator[AnyFile]:
    """The folders and files below `folder` in order of name, but for hidden ones and READMEs."""
    children = cast(Iterator[AnyFile], folder.iterdir())
    for child in sorted(children, key=lambda child: child.name):
        if not NOT_RELATIONS.match(child.name):
            yield child
            if child.is_dir():
                yield from below(child)


def choose(contents: list[AnyFile]) -> tuple[list[AnyFile], list[AnyFile]]:
    """Of a folder's contents, the files that are read, and others that may hold pairs."""

    def ending(suffixes: set[str]) -> list[AnyFile]:
        return [file for file in contents if suffix(file) in suffixes and not file.is_dir()]

    reserve = {each for format in FORMATS.values() for each in format.in_reserve}
    usual = {each for format in FORMATS.values() for each in format.suffixes} - reserve
    if chosen := ending(usual):
        return chosen, ending(reserve | UNREAD)
    return ending(reserve), ending(UNREAD)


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
    if suffix(file) in FORMATS["workbook"].suffixes:  # a zip; the reader names a damaged one
        with suppress(*ZIP_ERRORS), file.open("rb") as stream, zipfile.ZipFile(stream) as workbook:
            return sum(part.file_size for part in workbook.infolist())
    if isinstance(file, Path):
        return file.stat().st_size
    return file.root.getinfo(file.at).file_size
