"""Relations from the rows of a table with one pair to a row, whatever file they came from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from relin.errors import RelinError, warn
from relin.relations import columns, headers, templates
from relin.relations.bats import tidy
from relin.relations.columns import Columns
from relin.relations.guesses import Guesses
from relin.relations.layout import Layout, Place, Row, prompt_columns
from relin.relations.relation import Relation


class EmptyField(RelinError):
    """A row lacks its head, its tail or its relation."""


def from_rows(rows: list[Row], place: Place, layout: Layout, guesses: Guesses) -> list[Relation]:
    """The relations in rows that are not empty, and may start with a title and a header."""
    start = next((n for n, row in enumerate(rows) if len(row.filled) > 1), None)
    if start is None:
        raise RelinError(
            f"{place.at(rows[0].line if rows else 1)}: expected a head and a tail separated "
            f"by a comma, semicolon or tab, got {rows[0] if rows else 'nothing'}."
        )
    at = headers.position(rows, start, place, layout)
    if at is not None:
        header = rows[at]
        body = headers.without_repeats(header, rows[at + 1 :], place, layout)
        if not body:
            raise RelinError(
                f"{place.where} has a header on {place.unit} {header.line} and no pairs."
            )
        found = columns.find(header, body, place, layout, guesses)
        return collect(header, body, found, place, guesses)

    body = rows[start:]
    found = columns.find(None, body, place, layout, guesses)
    if layout.header is None and not _first_relation_recurs(body, found):
        headers.note_first_pair(rows, start, place, guesses)
    elif start:
        guesses.add(
            "title", f"{place.at(rows[0].line)}: {rows[0]} has one cell; it is read as a title."
        )
    return collect(None, body, found, place, guesses)


def from_frame(frame: pd.DataFrame, layout: Layout, guesses: Guesses) -> list[Relation]:
    if frame.map(lambda value: isinstance(value, list | tuple | set)).any(axis=None):
        raise RelinError("The DataFrame holds lists. Give each pair a row, with frame.explode().")
    rows = [
        Row(number, ["" if pd.isna(value) is True else tidy(str(value)) for value in values])
        for number, values in enumerate(frame.itertuples(index=False), 1)
    ]
    rows = [row for row in rows if row.filled]
    if not rows:
        raise RelinError("The DataFrame holds no pairs.")
    header = Row(0, [str(column) for column in frame.columns])
    place = Place("The DataFrame", "relation", "row")
    try:
        found = columns.find(header, rows, place, layout, guesses)
        return collect(header, rows, found, place, guesses)
    except RelinError as error:
        hint = " pandas reads words such as 'null' as missing, unless keep_default_na=False."
        raise RelinError(f"{error}{hint if frame.isna().any(axis=None) else ''}") from None


def collect(
    header: Row | None, rows: list[Row], found: Columns, place: Place, guesses: Guesses
) -> list[Relation]:
    """The relations in the rows below the header. Names that differ only in case are one."""
    if header:
        last = header.filled[-1]
    else:
        last = Counter(row.filled[-1] for row in rows).most_common(1)[0][0]
    width = max(last, *(column for column in found if column is not None)) + 1

    def required(row: Row, column: int, role: str) -> str:
        if not (field := row.field(column)):
            raise EmptyField(f"{place.at(row.line)}: {row} has no {role}.")
        return field

    with_prompts = [c for c in prompt_columns(header, rows) if c not in found] if header else []
    pairs: dict[str, list[tuple[str, str]]] = {}
    prompts: dict[str, list[str]] = {}
    groups: dict[str, set[str]] = {}
    names: dict[str, str] = {}
    group_names: dict[str, str] = {}
    for row in rows:
        if any(row.fields[width:]):
            raise RelinError(
                f"{place.at(row.line)}: {row} has more than the {width} columns of the table. "
                "Quote a text that holds the separator, and give each tail a row of its own."
            )
        pair = required(row, found.head, "head"), required(row, found.tail, "tail")
        name = place.name if found.relation is None else required(row, found.relation, "relation")
        name = names.setdefault(name.casefold(), name)
        pairs.setdefault(name, []).append(pair)
        for column in with_prompts:
            if prompt := row.field(column):
                prompts.setdefault(name, []).append(prompt)
        if found.group is not None and (group := row.field(found.group)):
            plain = unicodedata.normalize("NFKC", group).casefold().rstrip(".")
            groups.setdefault(name, set()).add(group_names.setdefault(plain, group))
    _warn_of_near_names(pairs)
    return [
        Relation(
            name,
            own,
            group=_only_group(name, groups.get(name, set()), place, guesses),
            prompts=templates.among(prompts.get(name, []), place.where, guesses),
        )
        for name, own in pairs.items()
    ]


def _first_relation_recurs(rows: list[Row], found: Columns) -> bool:
    """If another row names the same relation, the first is no header."""
    if found.relation is None:
        return False
    first = rows[0].field(found.relation)
    return any(row.field(found.relation) == first for row in rows[1:])


def _only_group(name: str, groups: set[str], place: Place, guesses: Guesses) -> str:
    if len(groups) > 1:
        one, another = sorted(groups)[:2]
        guesses.add(
            "several groups",
            f"{place.where}: {name!r} is given no group, since its rows name several, such as "
            f"{one!r} and {another!r}. If these are relations, give their column as "
            "--relation-column.",
        )
        return ""
    return next(iter(groups), "")


def _warn_of_near_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
        earlier = seen.setdefault(letters, name)
        if earlier != name:
            warn(f"{earlier!r} and {name!r} are read as two relations. Is one a typing error?")
