"""Turn whatever names some relations into a `RelationSet`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from relin.errors import RelinError, suggest, warn
from relin.relations import bats, documents, files, tables
from relin.relations.guesses import Guesses
from relin.relations.relation import Relation, RelationSet
from relin.storage import DATA

Source: TypeAlias = (
    str | os.PathLike | pd.DataFrame | Relation | Mapping[str, Relation] | Iterable[Relation]
)

NAMED = ("extended-bats", "bats", "extension", "sentences")
DEFAULT = NAMED[0]


def load_relations(
    source: Source = DEFAULT,
    *,
    head_column: str | int | None = None,
    tail_column: str | int | None = None,
    relation_column: str | int | None = None,
    group_column: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    keep_underscores: bool = False,
    sheet: str | Sequence[str] | None = None,
    max_megabytes: float = files.MAX_MEGABYTES,
) -> RelationSet:
    """Load relations, as a mapping from name to `Relation`.

    Args:
        source: "extended-bats", "bats", "extension" or "sentences"; a file, folder or zip; a
            DataFrame; or relations already in memory.
        head_column: The name of a table's column of heads, or its number from 1.
        tail_column: Likewise, of tails.
        relation_column: Likewise, of relation names. One called "relation" is used unasked.
        group_column: Likewise, of the relations' groups. One called "group" is used unasked.
        header: Whether a table's first row names its columns. By default its words decide.
        separator: A table's separator. By default a comma, semicolon or tab is found.
        encoding: The encoding of the files.
        format: "bats", "table", "jsonl", "analogies" or "lre". By default the suffix decides.
        keep_underscores: Do not read `_` as a space in the BATS format.
        sheet: The title of a workbook's sheet to read, or several. By default all with a table.
        max_megabytes: Refuse, unread, a source whose files are larger than this when unpacked.
    """
    options = documents.Options(
        head_column=head_column,
        tail_column=tail_column,
        relation_column=relation_column,
        group_column=group_column,
        header=header,
        separator=separator,
        encoding=encoding,
        format=format,
        keep_underscores=keep_underscores,
        sheet=sheet,
        max_megabytes=max_megabytes,
    )
    if isinstance(source, RelationSet):
        return source
    guesses = Guesses()
    if isinstance(source, pd.DataFrame):
        found = tables.from_frame(source, options, guesses)
        guesses.warn()
        return RelationSet(found, "DataFrame")
    if isinstance(source, Relation):
        return RelationSet([source], source.name)
    if not isinstance(source, str | os.PathLike):
        return RelationSet(source.values() if isinstance(source, Mapping) else source)
    if source in NAMED:
        warn_of_namesake(str(source))
        return _named(str(source), keep_underscores)
    path = existing(source)
    found = [
        relation
        for document in documents.read(path, options)
        for relation in document.relations(guesses)
    ]
    guesses.warn()
    return RelationSet(found, path.resolve().name)


def existing(source: str | os.PathLike) -> Path:
    path = Path(source).expanduser()
    if not str(source) or not path.exists():
        nearby = [str(sibling) for sibling in path.parent.glob("*")]
        raise RelinError(
            f"No file, folder or source {str(source)!r}.{suggest(source, [*NAMED, *nearby])} "
            f"The named sources are {', '.join(NAMED)}."
        )
    return path


def warn_of_namesake(name: str) -> None:
    if Path(name).exists() and Path(name).resolve().parent != DATA.resolve():
        warn(f"{name!r} is relin's own set. For the one in this folder, write ./{name}.")


def extend(base: Source, extension: Source, *, name: str | None = None) -> RelationSet:
    """Join the relations of the same name. One that is in only one set is kept as it is."""
    base, extension = load_relations(base), load_relations(extension)
    joined = dict(base)
    for key, added in extension.items():
        old = joined.get(key, added)
        joined[key] = replace(
            old, pairs=old.pairs + added.pairs, aliases=old.aliases + added.aliases
        )
    return RelationSet(joined.values(), name or f"{base.name} + {extension.name}")


def _named(name: str, keep_underscores: bool) -> RelationSet:
    if name == "extended-bats":
        base = _named("bats", keep_underscores)
        label = name if base.name == "bats" else None
        return extend(base, _named("extension", keep_underscores), name=label)
    path = bats.locate() if name == "bats" else DATA / name
    found = load_relations(path, keep_underscores=keep_underscores)
    usual = load_relations(path) if keep_underscores else found  # as the checksum was taken
    if name == "bats" and usual.checksum != bats.CHECKSUM:
        name = f"{found.name} (not BATS 3.0)"
        warn(f"The pairs in {path} differ from those of BATS 3.0. Results are labelled {name!r}.")
    return RelationSet(found.values(), name)
