"""Read the relations of a file, folder or zip, and refuse too much before any of it is read."""

import json
import math
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from relin.errors import RelinError, warn
from relin.relations.formats import FORMATS, Document, FileOptions
from relin.relations.layout import Place
from relin.relations.relation import Relation, RelationSet, merged
from relin.storage import File, is_compressed, opened, read_text, stem, suffix

METADATA = re.compile(r"metadata([_-]\w+)?\.json$", re.I)
NOT_RELATIONS = re.compile(
    rf"[.~]|__macosx|(readme|licen[cs]e|notices?|metadata)(\.\w+)?$|{METADATA.pattern}", re.I
)
#: A folder's files with the first of these are read if it has any, or else those with the next.
#: The later ones often lie beside their own export, or hold something else, such as a log.
TIERS = [{".csv", ".tsv", ".txt", ".json"}, {".jsonl", ".ndjson", ".xlsx", ".xlsm"}, {".parquet"}]
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
#: Files that may hold pairs, in a form that relin does not read.
UNREAD = {*OTHER_WORKBOOKS, ".feather", ".arrow", ".pkl", ".tab", ".psv", ".dat", ".nt", ".ttl",
          ".yaml", ".yml", ".zst", ".zip", ".tar", ".tgz", ".7z"}  # fmt: skip
#: A template whose subject is [X], and which ends with its object [Y].
CLOZE = re.compile(r"(.*)\[X\](.*?) *\[Y\]\W*")


def load(path: Path, options: FileOptions) -> RelationSet:
    """The relations of a file, folder or zip, under its name."""
    source, found = Place(str(path), path.resolve().name), []
    for document in read(path, source, options):
        prompts = () if document.file == path else _prompts_beside(document)
        found += [
            (replace(r, prompts=r.prompts or prompts), document) for r in document.relations()
        ]
    # The splits of a data set name the same relations. Two files that share a name are a slip.
    relations: dict[object, Relation] = {}
    for n, (relation, document) in enumerate(found):
        at = n if relation.aliases or relation.name == document.place.name else relation.name
        relations[at] = merged(relations[at], relation) if at in relations else relation
    return settled(relations.values(), source)


def settled(relations: Iterable[Relation], source: Place) -> RelationSet:
    """All of a source's relations, once what was left open is asked, and what was guessed said."""
    found = RelationSet(relations, source.name)
    for relation in found.values():
        if len(relation.pairs) == 1 and relation.name in source.if_alone:
            raise source.if_alone[relation.name]
    for first, *others in source.guesses.values():
        warn(f"{first} The same goes for {len(others)} more." if others else first)
    return found


def _prompts_beside(document: Document) -> tuple[str, ...]:
    """A file's prompts, from its folder's metadata such as {"its name": {"templates": [...]}}."""
    for file in cast(File, document.file.parent).iterdir():
        with suppress(ValueError, LookupError, TypeError):  # it may hold anything
            if METADATA.match(file.name):
                listed = json.loads(read_text(file))[document.place.name]["templates"]
                own = [CLOZE.sub(r"\1{}\2", t) if CLOZE.fullmatch(t) else t for t in listed]
                return tuple(replace(document.place, where=str(file)).prompts_among(own))
    return ()


def read(path: Path, source: Place, options: FileOptions) -> Iterator[Document]:
    """The documents of a file, folder or zip. Those of a zip can be read until the loop ends."""
    with _listing(path) as (chosen, others):
        _check_size(path, chosen, options.max_megabytes)
        exported = set(map(stem, chosen))
        unread = [file.name for file in others if stem(file) not in exported]
        if unread and not options.skip_unread:
            raise RelinError(
                f"{path} holds files that may have pairs, and that would be left out: "
                f"{', '.join(unread[:5])}{', ...' if len(unread) > 5 else ''}. Save them all in "
                "one format, such as CSV, or give one file as the source. To read only the other "
                "files, pass --skip-unread (skip_unread=True in Python)."
            )
        sorted_into_folders = len({str(file.parent) for file in chosen}) > 1
        for file in chosen:
            place = replace(source, where=str(file), name=stem(file))
            yield Document(file, place, options, sorted_into_folders)


@contextmanager
def _listing(path: Path) -> Iterator[tuple[list[File], list[File]]]:
    """The files of a source that are read, and others that may hold pairs."""
    if path.is_dir():
        yield _chosen(path)
    elif suffix(path) == ".zip":
        try:
            archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile as error:
            raise RelinError(f"{path} is not a whole zip file: {error}.") from None
        with archive:
            yield _chosen(zipfile.Path(archive))
    elif suffix(path) in OTHER_WORKBOOKS:
        raise RelinError(f"{path} is a workbook that is not read. Save it as .xlsx or 'CSV UTF-8'.")
    else:
        yield [path], []


def _chosen(folder: File) -> tuple[list[File], list[File]]:
    data = [f for f in _below(folder) if is_compressed(f) or suffix(f) in UNREAD.union(*TIERS)]
    tiers = (
        [file for file in data if suffix(file) in suffixes and is_compressed(file) == is_packed]
        for is_packed in (False, True)
        for suffixes in TIERS
    )
    chosen = next(filter(None, tiers), [])
    return chosen, [file for file in data if not any(file is own for own in chosen)]


def _below(folder: Any) -> Iterator[File]:
    """The files below a folder in order of name, but for hidden ones and READMEs."""
    for child in sorted(folder.iterdir(), key=lambda child: child.name):
        if not NOT_RELATIONS.match(child.name):
            yield from _below(child) if child.is_dir() else [child]


def would_join(folder: Path, target: Path) -> bool:
    """Whether a file that is written to `target` may be among those read from `folder`."""
    folder, target = folder.resolve(), target.resolve()
    if not target.is_relative_to(folder) or suffix(target) not in TIERS[0]:
        return False
    return not any(map(NOT_RELATIONS.match, target.relative_to(folder).parts))


def _check_size(source: Path, files: list[File], max_megabytes: float) -> None:
    """Refuse files that unpack to more than the limit in all."""
    if not isinstance(max_megabytes, int | float) or not max_megabytes > 0:
        raise RelinError(f"Expected max_megabytes to be a number above 0, got {max_megabytes!r}.")
    if (megabytes := sum(map(_unpacked_bytes, files)) / 1e6) > max_megabytes:
        needed = math.ceil(megabytes)
        raise RelinError(
            f"{source} holds {needed:,} MB of relations, unpacked; the limit is "
            f"{max_megabytes:,g} MB. Cut it down to the rows that you need, or pass "
            f"--max-megabytes {needed} (max_megabytes={needed} in Python), which may take "
            "minutes and 20 to 60 times that much memory. --sample applies only once all is read."
        )


def _unpacked_bytes(file: File) -> int:
    if isinstance(file, Path) and not file.is_file():  # a pipe, which can be read only once
        return 0
    with opened(file) as stream:
        if suffix(file) in FORMATS["workbook"].suffixes and zipfile.is_zipfile(stream):
            return sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
        return stream.seek(0, 2)
