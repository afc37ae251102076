"""Turn whatever names some relations into a `RelationSet`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from relin.errors import RelinError, suggest
from relin.relations import documents, files, named, tables, templates
from relin.relations.guesses import Guesses
from relin.relations.named import DEFAULT, NAMED
from relin.relations.relation import Relation
from relin.relations.sets import RelationSet, join

Source: TypeAlias = (
    str | os.PathLike | pd.DataFrame | Relation | Mapping[str, Relation] | Iterable[Relation]
)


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
    prompt: str | Sequence[str] | None = None,
    as_written: bool = False,
) -> RelationSet:
    """Load relations, as a mapping from name to `Relation`.

    Args:
        source: "extended-bats", "bats", "extension", "sentences", "sentence-sets",
            "extended-bats-0.1" or "extension-0.1"; a file, folder or zip; a DataFrame; or
            relations already in memory.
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
        prompt: A template such as "The capital of {} is", or several, in place of each relation's
            own prompts.
        as_written: Spell the words of BATS and of the extension as in running text, and not in
            lower case.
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
    prompts = () if prompt is None else templates.checked(prompt, "The option 'prompt'")
    found = _load(source, options)
    if prompts:
        found = RelationSet((replace(r, prompts=prompts) for r in found.values()), found.name)
    return found.as_written() if as_written else found


def _load(source: Source, options: documents.Options) -> RelationSet:
    if isinstance(source, RelationSet):
        return source
    if isinstance(source, pd.DataFrame):
        guesses = Guesses()
        found = tables.from_frame(source, options, guesses)
        guesses.warn()
        return RelationSet(found, "DataFrame")
    if isinstance(source, Relation):
        return RelationSet([source], source.name)
    if not isinstance(source, str | os.PathLike):
        return RelationSet(source.values() if isinstance(source, Mapping) else source)
    named.warn_of_namesake(source)
    if named.is_named(source):
        return named.load(source, options.keep_underscores)
    return documents.load(existing(source), options)


def existing(source: str | os.PathLike) -> Path:
    path = Path(source).expanduser()
    if not str(source) or not path.exists():
        nearby = [str(sibling) for sibling in path.parent.glob("*")]
        raise RelinError(
            f"No file, folder or source {str(source)!r}.{suggest(source, [*NAMED, *nearby])} "
            f"The named sources are {', '.join(NAMED)}."
        )
    return path


def extend(base: Source, extension: Source, *, name: str | None = None) -> RelationSet:
    """Join the relations of the same name. One that is in only one set is kept as it is."""
    return join(load_relations(base), load_relations(extension), name)
