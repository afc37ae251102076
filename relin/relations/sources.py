"""Turn whatever names some relations into a `RelationSet`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from relin.errors import RelinError, suggest, warn
from relin.relations import bats, files, tables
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
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    keep_underscores: bool = False,
) -> RelationSet:
    """Load relations, as a mapping from name to `Relation`.

    Args:
        source: "extended-bats", "bats", "extension" or "sentences"; a file, folder or zip; a
            DataFrame; or relations already in memory.
        head_column: The name of a table's column of heads, or its number from 1.
        tail_column: Likewise, of tails.
        relation_column: Likewise, of relation names. One called "relation" is used unasked.
        header: Whether a table's first row names its columns. By default its words decide.
        separator: A table's separator. By default a comma, semicolon or tab is found.
        encoding: The encoding of the files.
        format: "bats", "table", "analogies" or "lre". By default the suffix decides.
        keep_underscores: Do not read `_` as a space in the BATS format.
    """
    layout = tables.Layout(
        head_column=head_column,
        tail_column=tail_column,
        relation_column=relation_column,
        header=header,
        separator=separator,
    )
    if isinstance(source, RelationSet):
        return source
    if isinstance(source, pd.DataFrame):
        return RelationSet(tables.from_frame(source, "relation", layout), "DataFrame")
    if isinstance(source, Relation):
        return RelationSet([source], source.name)
    if not isinstance(source, str | os.PathLike):
        return RelationSet(source.values() if isinstance(source, Mapping) else source)
    if source in NAMED:
        if Path(str(source)).exists() and Path(str(source)).resolve().parent != DATA.resolve():
            warn(f"{source!r} is relin's own set. For the one in this folder, write ./{source}.")
        return _named(str(source), keep_underscores)
    path = Path(source).expanduser()
    if not str(source) or not path.exists():
        nearby = [str(sibling) for sibling in path.parent.glob("*")]
        raise RelinError(
            f"No file, folder or source {str(source)!r}.{suggest(source, [*NAMED, *nearby])} "
            f"The named sources are {', '.join(NAMED)}."
        )
    found = [
        relation
        for file in files.walk(path)
        for relation in files.read(
            file, layout, format=format, encoding=encoding, keep_underscores=keep_underscores
        )
    ]
    return RelationSet(found, path.resolve().name)


def extend(base: Source, extension: Source, *, name: str | None = None) -> RelationSet:
    """Join the relations of the same name. One that is in only one set is kept as it is."""
    base, extension = load_relations(base), load_relations(extension)
    joined = dict(base)
    for key, added in extension.items():
        old = base.get(key, added)
        joined[key] = Relation(key, old.pairs + added.pairs, group=old.group, title=old.title)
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
