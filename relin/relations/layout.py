"""A table's rows, where they come from, and what is known of their columns."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from relin.relations.templates import SLOT

#: Names that mark a row as the header, as (head column, tail column).
HEADERS = [("head", "tail"), ("heads", "tails"), ("subject", "object"), ("source", "target"),
           ("word1", "word2"), ("text1", "text2"), ("sentence1", "sentence2")]  # fmt: skip
#: What files of triples call their middle column, besides "relation".
PREDICATES = ("predicate", "property", "rel", "relationship", "p", "r")
_PUNCTUATION = re.compile(r"[\s_#-]")


def key(name: object) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return _PUNCTUATION.sub("", str(name).casefold())


class Row(NamedTuple):
    line: int
    fields: list[str]

    @property
    def filled(self) -> list[int]:
        return [column for column, field in enumerate(self.fields) if field]

    @property
    def keys(self) -> list[str]:
        return [key(field) for field in self.fields if field]

    def field(self, column: int) -> str:
        return self.fields[column] if column < len(self.fields) else ""

    def __str__(self) -> str:
        return repr(", ".join(filter(None, self.fields))[:80])


def prompt_columns(header: Row, rows: list[Row]) -> list[int]:
    """The columns called "prompt" that hold a template. One with other text is like any other."""
    return [
        column
        for column, name in enumerate(header.fields)
        if key(name) == "prompt" and any(SLOT in row.field(column) for row in rows)
    ]


class Place(NamedTuple):
    """Where a table is."""

    where: str  #: as messages say it
    name: str  #: of its relation, if no column names one
    unit: str = "line"

    def at(self, line: int) -> str:
        return f"{self.where}, {self.unit} {line}"


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user said of a table. A column is given by its name, or its number from 1."""

    head_column: str | int | None = None
    tail_column: str | int | None = None
    relation_column: str | int | None = None
    group_column: str | int | None = None
    header: bool | None = None
    separator: str | None = None

    @property
    def columns(self) -> list[str | int | None]:
        return [self.head_column, self.tail_column, self.relation_column, self.group_column]

    @property
    def has_columns(self) -> bool:
        return any(column is not None for column in self.columns)

    @cached_property
    def named(self) -> set[str]:
        return {key(c) for c in self.columns if c is not None and not str(c).isdigit()}

    def is_header(self, row: Row) -> bool:
        keys = set(row.keys)
        wanted = [self.named] if self.named else HEADERS
        return len(keys) > 1 and any(map(keys.issuperset, wanted))
