"""Relations from JSON with one record to a pair, which is read as a table is."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from relin.errors import RelinError
from relin.relations import tables
from relin.relations.layout import (
    Columns,
    Guesses,
    Layout,
    Place,
    Row,
    as_pairs,
    find_columns,
    key,
    names_sides,
)
from relin.relations.relation import Relation, tidy, tidy_cell

#: Numbers stay as they are written, and NaN is missing.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
EXPECTED_RECORDS = 'one object on each line, such as {"head": "a", "tail": "b"}'
#: An object that ends its line, with another below it.
LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
#: Keys under which an object holds its text, as in {"target_true": {"str": "Paris"}}.
TEXT_KEYS = ("str", "text", "name", "label")


def holds_records(text: str) -> bool:
    """Whether a JSON text holds records, and not one document."""
    return bool(LINES.match(text) or LIST_OF_OBJECTS.match(text))


def read(text: str, place: Place, layout: Layout, guesses: Guesses) -> list[Relation]:
    """Read JSON Lines with an object or a list on each line, or one JSON list of objects."""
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
                f"{place.at(number)}: not valid JSON ({error.msg}). Expected {EXPECTED_RECORDS}, "
                f"got {line[:80]!r}."
            ) from None
        kind = kind or type(record)
        if not isinstance(record, dict | list) or not isinstance(record, kind):
            raise RelinError(f"{place.at(number)}: expected {EXPECTED_RECORDS}, got {line[:80]!r}.")
        if record:
            yield number, record


def _from_objects(
    records: dict[int, dict[str, Any]], place: Place, layout: Layout, guesses: Guesses
) -> list[Relation]:
    records = _flattened(records, layout)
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
        Row(line, [_shown(record.get(name)) for name in header.fields])
        for line, record in records.items()
    ]
    if as_pairs(header, unchecked[:1], layout)[0] != header:
        return tables.from_table(header, unchecked, place, layout, guesses)
    found = find_columns(header, unchecked, place, layout)
    columns = {name: column for column, name in enumerate(names)}
    rows = [
        row
        for line, record in records.items()
        for row in _rows_of_object(line, record, columns, found, place)
    ]
    return tables.collect(header, rows, found, place, layout, guesses)


def _flattened(records: dict[int, dict[str, Any]], layout: Layout) -> dict[int, dict[str, Any]]:
    """The records, with each nested value also under its dotted path.

    If the head and the tail are not at the top, a path's last name stands for it, where that is
    the only one of its kind and the user did not give the path.
    """
    flat = {line: dict(_paths(record)) for line, record in records.items()}
    top = Row(0, list({name for record in records.values() for name in record}))
    if names_sides(top) or layout.named & set(top.keys):
        return flat
    texts = {p for record in flat.values() for p, v in record.items() if not isinstance(v, dict)}
    given = key([layout.columns, layout.where])
    short = {path: _last_name(path) for path in texts if "." in path and key(path) not in given}
    counts = Counter(map(key, [*short.values(), *top.fields]))
    short = {path: name for path, name in short.items() if counts[key(name)] == 1}
    if not layout.named and not names_sides(Row(0, [*short.values(), *top.fields])):
        return flat
    return {n: {short.get(p, p): v for p, v in record.items()} for n, record in flat.items()}


def _paths(record: dict[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        yield above + name, value
        if isinstance(value, dict):
            yield from _paths(value, f"{above}{name}.")


def _last_name(path: str) -> str:
    *_, parent, last = path.split(".")
    return parent if last in TEXT_KEYS and path.count(".") > 1 else last


def _rows_of_object(
    line: int, record: dict[str, Any], columns: dict[str, int], found: Columns, place: Place
) -> Iterator[Row]:
    """A row for each pair of an object, whose head, tail and prompt may be lists."""
    choices: dict[int, list[str]] = {}
    for name, value in record.items():
        column, items = columns[key(name)], value if isinstance(value, list) else [value]
        is_prompt = key(name) == "prompt"
        if column in choices and (column in found or is_prompt):
            raise RelinError(f"{place.at(line)}: two keys are named {name!r}.")
        if column in found:
            several = items and column in (found.head, found.tail)
            choices[column] = [_text(item, line, place) for item in (items if several else [value])]
        elif is_prompt:  # where anything but text is ignored
            choices[column] = [tidy_cell(item) for item in items if isinstance(item, str)] or [""]
        elif not isinstance(value, dict | list):
            choices[column] = [_shown(value)]
    for fields in product(*(choices.get(column, [""]) for column in range(len(columns)))):
        yield Row(line, list(fields))


def _shown(value: Any) -> str:
    return "" if value is None else tidy(str(value))


def _text(value: Any, line: int, place: Place) -> str:
    if isinstance(value, dict | list):
        raise RelinError(f"{place.at(line)}: expected a text, got {str(value)[:80]}.")
    if isinstance(value, bool):
        return json.dumps(value)
    return tidy(value or "")
