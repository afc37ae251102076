"""Find which columns of a table hold the head, the tail, the relation and its group."""

import re
from collections import Counter
from typing import NamedTuple

from relin.errors import RelinError, suggest
from relin.relations.guesses import Guesses
from relin.relations.layout import HEADERS, PREDICATES, Layout, Place, Row, key, prompt_columns

NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.I)


class Columns(NamedTuple):
    """Positions, from 0."""

    head: int
    tail: int
    relation: int | None
    group: int | None


def find(
    header: Row | None, rows: list[Row], place: Place, layout: Layout, guesses: Guesses
) -> Columns:
    names = header.fields if header else []
    keys = [key(name) for name in names]
    top = header or rows[0]

    def position(column: str | int) -> int:
        if keys.count(key(column)) > 1:
            raise RelinError(
                f"{place.at(top.line)}: two columns are named {column!r}. Give one by its number."
            )
        if isinstance(column, str) and key(column) in keys:
            return keys.index(key(column))
        if str(column).isdigit() and 0 < int(column) <= max(len(row.fields) for row in rows):
            return int(column) - 1
        raise RelinError(
            f"{place.at(top.line)}: no column {column!r} in {top}.{suggest(column, names)}"
        )

    usual = next((pair for pair in HEADERS if set(pair) <= set(keys)), None)
    head, tail, relation, group = (None if c is None else position(c) for c in layout.columns)
    if usual and head is None and tail is None:
        head, tail = map(position, usual)
    if relation is None and "relation" in keys and keys.index("relation") not in (head, tail):
        relation = position("relation")
    called_group = keys.index("group") if group is None and "group" in keys else None

    if head is None or tail is None:
        filled = header.filled if header else _usually_filled(rows)
        free = [c for c in filled if c not in (head, tail, relation, group)]
        needed = [head, tail].count(None)
        if header and len(free) > needed:  # otherwise "prompt" is a side, as in "prompt, answer"
            prompts = prompt_columns(header, rows)
            free = [c for c in free if c not in prompts]
        if len(free) > needed:  # otherwise "group" is a side, as in "member, group"
            free = [c for c in free if c != called_group]
        if len(free) == 3 and needed == 2 and relation is None:
            _require_triples(header, rows, free, place, guesses)
            relation = free.pop(1)
        if len(free) != needed:
            raise RelinError(
                f"{place.at(top.line)}: cannot tell the head and the tail among {top}. Give "
                "--head-column and --tail-column (and --relation-column), by name or number."
            )
        head = free.pop(0) if head is None else head
        tail = free.pop(0) if tail is None else tail
    if head == tail or relation in (head, tail):
        raise RelinError(
            f"{place.at(top.line)}: the head, the tail and the relation need a column each."
        )
    if group is None and called_group not in (head, tail, relation):
        group = called_group
    columns = Columns(head, tail, relation, group)
    if header and relation is None:
        _note_unused_predicates(header, rows, columns, place, guesses)
    return columns


def _usually_filled(rows: list[Row]) -> list[int]:
    return list(Counter(tuple(row.filled) for row in rows).most_common(1)[0][0])


def _require_triples(
    header: Row | None, rows: list[Row], three: list[int], place: Place, guesses: Guesses
) -> None:
    """Stop unless these three columns are plainly a head, a relation and a tail."""
    if header:
        plain = key(header.fields[three[1]]) in PREDICATES
    else:
        left, middle, right = ({row.field(column) for row in rows} for column in three)
        # Numbers on one side only are more likely an index or a weight than words.
        one_side_is_numbers = _are_numbers(left) != _are_numbers(right)
        plain = len(middle) < min(len(left), len(right)) and not one_side_is_numbers
        if plain and len(middle) > 1:  # it could still be a tail that many heads share
            guesses.add(
                "triples",
                f"{place.at(rows[0].line)}: read {rows[0]} as a head, a relation and a tail. Pass "
                f"--relation-column {three[1] + 1} to confirm, or else --head-column and "
                "--tail-column.",
            )
    if not plain:
        top = header or rows[0]
        first, second, third = (column + 1 for column in three)
        if_header = "" if header else " If this row names the columns, pass --header."
        raise RelinError(
            f"{place.at(top.line)}: cannot tell the head and the tail among the three columns of "
            f"{top}. If one names the relation, give it: --relation-column {second} for head, "
            f"relation, tail, or else {first} or {third}. If none does, give --head-column and "
            f"--tail-column.{if_header}"
        )


def _are_numbers(fields: set[str]) -> bool:
    return all(NUMBER.fullmatch(field) for field in fields if field)


def _note_unused_predicates(
    header: Row, rows: list[Row], columns: Columns, place: Place, guesses: Guesses
) -> None:
    for column, name in enumerate(header.fields):
        if key(name) not in PREDICATES or column in columns:
            continue
        values = {row.field(column) for row in rows}
        if len(values) > 1 and not _are_numbers(values):
            guesses.add(
                "predicates",
                f"{place.where} is read as one relation, though its column {name!r} has "
                f"{len(values)} values. For a relation of each, pass --relation-column {name}.",
            )
