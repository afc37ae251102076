"""Extend a set of relations, and check an extension for overlap, repeats and malformed lines."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from relin.options import among, options_of, takes
from relin.relations import bats, files, formats, sources
from relin.relations.layout import Place
from relin.relations.relation import Relation, RelationSet, join
from relin.relations.sources import Source, existing, load_relations

Problem = tuple[str, str, str, str]
Heads = dict[str, list[str]]  #: by the relation's name


def extend(base: Source, extension: Source, *, name: str | None = None) -> RelationSet:
    """Join the relations of the same name. One that is in only one set is kept as it is.

    Example:
        >>> base = relin.Relation("home", [("bee", "hive")])
        >>> more = relin.Relation("home", [("wasp", "nest")])
        >>> relin.extend(base, more)["home"].heads
        ('bee', 'wasp')
    """
    return join(load_relations(base), load_relations(extension), name)


@takes(options_of(load_relations))
def check_extension(
    extension: Source,
    base: Source | None = None,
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
) -> pd.DataFrame:
    """Find an extension's problems: a row for each, with its relation, head, problem and detail.

    A problem is "malformed", "repeated head", "overlap" (a head that the base has in the same
    relation) or "not in base" (a relation that the base lacks). No rows means a clean extension.

    Args:
        extension: Anything that `load_relations` takes. The options are for its files.
        base: The set that it extends.

    Example:
        >>> base = relin.Relation("home", [("bee", "hive")])
        >>> more = relin.Relation("home", [("bee", "nest")])
        >>> relin.check_extension(more, base)["problem"].tolist()
        ['overlap']
    """
    options = among(locals(), options_of(load_relations))
    if sources.is_named(extension) and sources.own_name(extension) == "extension":
        extension = sources.SHIPPED["extension"]
    problems: list[Problem]
    if isinstance(extension, str | os.PathLike) and not sources.is_named(extension):
        problems, heads = _check_files(existing(extension), formats.FileOptions.of(options))
    else:
        problems, heads = [], _heads(load_relations(extension, **options))
    if base is not None:
        problems += _overlaps(heads, load_relations(base))
    return pd.DataFrame(problems, columns=["relation", "head", "problem", "detail"])


def _check_files(path: Path, options: formats.FileOptions) -> tuple[list[Problem], Heads]:
    """The problems in the lines of BATS files, and the heads of all relations, malformed or not."""
    problems: list[Problem] = []
    heads: Heads = {}
    relations: list[Relation] = []
    source = Place(str(path), path.resolve().name)
    for document in files.read(path, source, options):
        if document.format == "bats":
            code, _, _ = bats.identify(document.place.name)
            found = list(_line_problems(code, document.text))
            problems += found
            if any(problem == "malformed" for _, _, problem, _ in found):
                heads[code] = [head for _, head, _ in bats.entries(document.text) if head]
                continue
        relations += document.relations()
    if relations or not heads:  # the set refuses a repeated name, and a source with no relation
        heads |= _heads(files.settled(relations, source))
    return problems, heads


def _heads(relations: RelationSet) -> Heads:
    return {name: list(relation.heads) for name, relation in relations.items()}


def _overlaps(heads: Heads, base: RelationSet) -> Iterator[Problem]:
    names = set(base)  # without aliases, as `extend` joins them
    for code, own in heads.items():
        if code not in names:
            yield code, "", "not in base", f"{base.name} has no such relation"
            continue
        taken = {_folded(head) for head in base[code].heads}
        for head in own:
            if _folded(head) in taken:
                yield code, head, "overlap", f"already a head in {base.name}"


def _folded(word: str) -> str:
    return word.replace("_", " ").casefold()


def _line_problems(code: str, text: str) -> Iterator[Problem]:
    seen: dict[str, int] = {}
    for line, head, tails in bats.entries(text):
        if not head:
            yield code, "", "malformed", f"line {line}: expected a head, a tab and tails"
            continue
        if not all(tails):
            yield code, head, "malformed", f"line {line}: an empty alternative"
        elif len(set(map(_folded, tails))) < len(tails):
            yield code, head, "malformed", f"line {line}: a repeated alternative"
        if (first := seen.setdefault(_folded(head), line)) != line:
            yield code, head, "repeated head", f"line {line}: already on line {first}"
