"""Turn a source into a `RelationSet`.

A source is a name such as "extended-bats", a path, a DataFrame, or relations in memory.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, TypeGuard

import pandas as pd

from relin.errors import RelinError, suggest, warn
from relin.options import Options, option, takes
from relin.relations import bats, files, tables
from relin.relations.downloads import DOWNLOADS
from relin.relations.formats import FileOptions
from relin.relations.layout import Place
from relin.relations.relation import Relation, RelationSet, checked_prompts, join
from relin.storage import DATA, PROJECT

Source: TypeAlias = (
    str | os.PathLike | pd.DataFrame | Relation | Mapping[str, Relation] | Iterable[Relation]
)
#: Before a named source, it says that relin's own set is meant and no file of that name.
OWN = "relin:"
#: The extension that this source joins to BATS.
EXTENDED = {"extended-bats": f"{OWN}extension"}
SHIPPED = {
    name: DATA / name
    for name in ("extension", "wordnet", "languages", "sentences", "sentence-sets", "decoys")
} | {"example": PROJECT / "book" / "past.csv"}
NAMED = ("extended-bats", *DOWNLOADS, *SHIPPED)
DEFAULT = NAMED[0]
#: The help of the option `as_written`, which is on by default where a model reads running text.
AS_WRITTEN = (
    "Spell the words of BATS and of the extension as in running text, such as French, and not in "
    "lower case. Your own words stay as you typed them."
)


@dataclass(frozen=True, kw_only=True)
class Wording(Options):
    """Reading relations."""

    prompt: str | Sequence[str] | None = option(
        None,
        """A template such as "The capital of {} is", in place of each relation's own prompts.""",
        repeatable=True,
    )
    as_written: bool = option(False, AS_WRITTEN)


@takes(FileOptions, Wording)
def load_relations(
    source: Source = DEFAULT,
    *,
    head_column: str | int | None = None,
    tail_column: str | int | None = None,
    relation_column: str | int | None = None,
    group_column: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    where: str | Sequence[str] | None = None,
    keep_identifiers: bool = False,
    encoding: str = "utf-8",
    format: str | None = None,
    keep_underscores: bool = False,
    sheet: str | Sequence[str] | None = None,
    skip_unread: bool = False,
    max_megabytes: float = 100,
    prompt: str | Sequence[str] | None = None,
    as_written: bool = False,
) -> RelationSet:
    """Load relations, as a mapping from name to `Relation`.

    Args:
        source: "extended-bats", "bats", "hernandez", "extension", "wordnet", "languages",
            "sentences", "sentence-sets", "decoys" or "example"; a file, folder or zip; a DataFrame;
            or relations in memory. If a file has one of those names, write "./bats" or
            "relin:bats".

    Example:
        >>> relations = relin.load_relations("extension")
        >>> len(relations), relations["E01"].title
        (40, 'capital – country')
    """
    options = dict(locals())
    wording = Wording.of(options)
    prompts = (
        () if wording.prompt is None else checked_prompts(wording.prompt, "The option 'prompt'")
    )
    found = _load(source, FileOptions.of(options))
    if prompts:
        found = RelationSet((replace(r, prompts=prompts) for r in found.values()), found.name)
    return found.as_written() if wording.as_written else found


def decoys() -> RelationSet:
    """Load lists of word pairs that look like a relation and are none, to test a measure with.

    An example is a capital with a neighbouring country. Each list's `group` is its kind.

    Example:
        >>> relin.decoys()["near-miss-fact-1"].pairs[0]
        ('Paris', 'Belgium')
    """
    return _load_named("decoys", keep_underscores=False)


def _load(source: Source, options: FileOptions) -> RelationSet:
    if isinstance(source, RelationSet):
        return source
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, options)
    if isinstance(source, Relation):
        return RelationSet([source], source.name)
    if not isinstance(source, str | os.PathLike):
        return RelationSet(source.values() if isinstance(source, Mapping) else source)
    if is_named(source):
        name = own_name(source)
        if options.tests:  # no error, since a book gives the same options to every chapter
            warn(f"`where` does not apply to the named source {name!r}, and all of it is read.")
        return _load_named(name, options.keep_underscores)
    return files.load(existing(source), options)


def _from_frame(frame: pd.DataFrame, options: FileOptions) -> RelationSet:
    place = Place("The DataFrame", "relation", "row")
    try:
        found = tables.from_frame(frame.set_axis(range(1, len(frame) + 1)), place, options)
    except RelinError as error:
        hint = " pandas reads words such as 'null' as missing, unless keep_default_na=False."
        raise RelinError(f"{error}{hint if frame.isna().any(axis=None) else ''}") from None
    tables.refuse_identifiers(found, place.where, options)
    return files.settled(found, replace(place, name="DataFrame"))


def existing(source: str | os.PathLike) -> Path:
    path = Path(source).expanduser()
    if not str(source) or not path.exists():
        nearby = [str(sibling) for sibling in path.parent.glob("*")]
        raise RelinError(
            f"No file, folder or source {str(source)!r}.{suggest(source, [*NAMED, *nearby])} "
            f"The named sources are {', '.join(NAMED)}."
        )
    return path


def is_named(source: object) -> TypeGuard[str]:
    """Whether a source stands for one of relin's own sets, and not for a path."""
    return isinstance(source, str) and source.removeprefix(OWN) in NAMED


def own_name(source: str) -> str:
    """Return a named source's name, or ask which is meant if a file or folder has that name too."""
    path = Path(source)
    if source in NAMED and path.exists() and not any(_same(path, own) for own in _roots(source)):
        raise RelinError(
            f"{source!r} names both one of relin's sets and {path.absolute()}. Write "
            f"'./{source}' for yours, or '{OWN}{source}' for relin's, or else rename yours."
        )
    return source.removeprefix(OWN)


def _parts(source: str) -> list[str]:
    """What a named source is read from: keys of `DOWNLOADS` or of `SHIPPED`."""
    name = source.removeprefix(OWN)
    return ["bats", "extension"] if name in EXTENDED else [name]


def _load_named(name: str, keep_underscores: bool) -> RelationSet:
    if name in EXTENDED:
        return _extended(name, keep_underscores)
    options = FileOptions(keep_underscores=keep_underscores, skip_unread=True)
    if name in DOWNLOADS:
        return _downloaded(name, options)
    found = files.load(SHIPPED[name], options)
    if name == "decoys":  # each is named by its kind and a number
        return RelationSet(
            (replace(r, group=r.name.rpartition("-")[0]) for r in found.values()), name
        )
    if name == "extension":
        return RelationSet((bats.annotated(r, code) for code, r in found.items()), name)
    return RelationSet(found.values(), name)


def _downloaded(name: str, options: FileOptions) -> RelationSet:
    own = DOWNLOADS[name]
    found = files.load(path := own.locate(), options)
    # The checksum was taken with spaces for underscores.
    usual = files.load(path, FileOptions(skip_unread=True)) if options.keep_underscores else found
    if usual.checksum != own.checksum:
        name = f"{found.name} (not {own.title})"
        warn(f"The pairs in {path} differ from those of {own.title}. They are labelled {name!r}.")
    return RelationSet(found.values(), name)


def _extended(name: str, keep_underscores: bool) -> RelationSet:
    base, extension = (_load_named(part, keep_underscores) for part in _parts(name))
    if base.name != "bats":  # the cross pairs were judged for BATS's own words
        return join(base, extension)
    joined = join(base, extension, name)
    return RelationSet(
        (bats.with_cross_pairs(r, keep_underscores=keep_underscores) for r in joined.values()),
        name,
    )


def would_read(source: Source, path: Path) -> bool:
    """Whether `load_relations` reads `path`, by any link, or may once it has been written."""
    return any(_same(path, root) or files.would_join(root, path) for root in _roots(source))


def _roots(source: Source) -> list[Path]:
    """The files, folders and zips that a source stands for."""
    if not isinstance(source, str | os.PathLike) or source == "":
        return []
    if not is_named(source):
        return [Path(source).expanduser()]
    return [SHIPPED.get(part) or DOWNLOADS[part].place for part in _parts(source)]


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
