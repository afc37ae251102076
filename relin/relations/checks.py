"""Check an extension for repeated heads, overlap with its base and malformed entries."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from relin.errors import RelinError
from relin.relations import bats, files
from relin.relations.relation import RelationSet
from relin.relations.sources import Source, load_relations
from relin.storage import DATA

Problem = tuple[str, str, str, str]


def check_extension(extension: Source, base: Source | None = None, **options: Any) -> pd.DataFrame:
    """One row per problem, with the columns relation, head, problem and detail.

    A problem is "malformed", "repeated head", "overlap" (a head that the base has in the same
    relation) or "not in base" (a relation that the base lacks). No rows means a clean extension.
    `options` are those of `load_relations`, for the extension.
    """
    problems: list[Problem] = []
    path = (
        DATA / extension if isinstance(extension, str) and extension == "extension" else extension
    )
    heads: dict[str, list[str]] = {}
    if isinstance(path, str | os.PathLike) and Path(path).exists():
        for file in files.walk(Path(path)):
            text, name = (
                files.read_text(file, options.get("encoding", "utf-8")),
                PurePath(file.name),
            )
            if options.get("format", files.format_of(name, text)) == "bats" and not options.get(
                "header"
            ):
                code = bats.identify(name.stem)[0]
                problems += _line_problems(code, text)
                heads[code] = [head for _, head, _ in bats.entries(text) if head]
    try:
        heads |= {
            name: list(relation.heads)
            for name, relation in load_relations(extension, **options).items()
        }
    except RelinError:
        if not any(problem == "malformed" for _, _, problem, _ in problems):
            raise
    if base is not None:
        problems += _overlaps(heads, load_relations(base))
    return pd.DataFrame(problems, columns=["relation", "head", "problem", "detail"])


def _overlaps(heads: dict[str, list[str]], base: RelationSet) -> Iterator[Problem]:
    for code, own in heads.items():
        if code not in base:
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
