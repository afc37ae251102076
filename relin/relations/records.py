"""Relations from JSON Lines: a table with an object, or a list, on each line.

One JSON list of such objects is read likewise.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from relin.errors import RelinError
from relin.relations import columns, tables
from relin.relations.bats import tidy
from relin.relations.columns import Columns
from relin.relations.guesses import Guesses
from relin.relations.layout import Layout, Place, Row, key
from relin.relations.relation import Relation

#: Numbers stay as they are written, and NaN is missing.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
EXPECTED = 'one object on each line, such as {"head": "a", "tail": "b"}'
#: An object that ends its line, with another below it.
LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")


def are_in(text: str) -> bool:
    """Whether a JSON text holds records, and not one document."""
    return bool(LINES.match(text) or LIST_OF_OBJECTS.match(text))


def parse(text: str, place: Place, layout: Layout, guesses: Guesses) -> list[Relation]:
    if LIST_OF_OBJECTS.match(text):
        place = place._replace(unit="item")
        records = dict(_items(text, place))
    else:
        records = dict(_lines(text, place))
    if not records:
        raise RelinError(f"{place.where} holds no pairs.")
    if isinstance(next(iter(records.values())), dict):
        return _from_objects(records, place, layout, guesses)
    rows = [
        Row(line, [_text(value, line, place) for value in values])
        for line, values in records.items()
    ]
    return tables.from_rows([row for row in rows if row.filled], place, layout, guesses)


def _items(text: str, place: Place) -> Iterator[tuple[int, Any]]:
    try:
        items = DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise RelinError(
            f"{place.where}, line {error.lineno}: not valid JSON ({error.msg})."
        ) from None
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise RelinError(f"{place.at(number)}: expected an object, got {str(item)[:80]!r}.")
        if item:
            yield number, item


def _lines(text: str, place: Place) -> Iterator[tuple[int, Any]]:
    """The number and value of each line that is not empty. All are objects, or all are lists."""
    kind: type | None = None
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().removeprefix("\ufeff")
        if not line:
            continue
        try:
            record = DECODER.decode(line)
        except json.JSONDecodeError as error:
            raise RelinError(
                f"{place.at(number)}: not valid JSON ({error.msg}). Expected {EXPECTED}, "
                f"got {line[:80]!r}."
            ) from None
        kind = kind or type(record)
        if not isinstance(record, dict | list) or not isinstance(record, kind):
            raise RelinError(f"{place.at(number)}: expected {EXPECTED}, got {line[:80]!r}.")
        if record:
            yield number, record


def _from_objects(
    records: dict[int, dict[str, Any]], place: Place, layout: Layout, guesses: Guesses
) -> list[Relation]:
    names: dict[str, str] = {}
    for name in dict.fromkeys(name for record in records.values() for name in record):
        names.setdefault(key(name), name)
    header = Row(next(iter(records)), list(names.values()))
    unclaimed = set(names) - layout.named
    names_no_relation = layout.relation_column is None and "relation" not in names
    if names_no_relation and "predicate" in unclaimed and len(names) > 2:
        layout = replace(layout, relation_column="predicate")
    # Until the columns are known, a value may be of any type.
    unchecked = [
        Row(line, [str(record.get(name, "")) for name in header.fields])
        for line, record in records.items()
    ]
    found = columns.find(header, unchecked, place, layout, guesses)
    keys = list(names)
    used = {keys[column]: column for column in found if column is not None}
    if "prompt" in keys:
        used["prompt"] = keys.index("prompt")
    rows = [
        row
        for line, record in records.items()
        for row in _rows(line, record, used, found, len(keys), place)
    ]
    return tables.collect(header, rows, found, place, guesses)


def _rows(
    line: int,
    record: dict[str, Any],
    used: dict[str, int],
    found: Columns,
    width: int,
    place: Place,
) -> Iterator[Row]:
    """A row for each pair of an object, whose head, tail and prompt may be lists."""
    choices: dict[int, list[str]] = {}
    for name, value in record.items():
        column = used.get(key(name))
        if column is None:
            continue
        if column in choices:
            raise RelinError(f"{place.at(line)}: two keys are named {name!r}.")
        if column not in found:  # the prompts, where anything but text is ignored
            items = value if isinstance(value, list) else [value]
            choices[column] = [tidy(item) for item in items if isinstance(item, str)] or [""]
            continue
        several = isinstance(value, list) and value and column in (found.head, found.tail)
        choices[column] = [_text(item, line, place) for item in (value if several else [value])]
    for fields in product(*(choices.get(column, [""]) for column in range(width))):
        yield Row(line, list(fields))


def _text(value: Any, line: int, place: Place) -> str:
    if isinstance(value, dict | list):
        raise RelinError(f"{place.at(line)}: expected a text, got {str(value)[:80]}.")
    if isinstance(value, bool):
        return json.dumps(value)
    return tidy(value or "")
