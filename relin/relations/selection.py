"""Which of a table's rows are meant. No column that could decide that is passed over silently."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from relin.errors import RelinError
from relin.options import listed
from relin.relations.layout import (
    NUMBER,
    PREDICATES,
    SIDES,
    Columns,
    Guesses,
    Layout,
    Place,
    Row,
    are_numbers,
    key,
    position_of,
)

EVERY_ROW = "all"  #: As the option `where`, it keeps all rows, and no unused column is noted.
CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

TRUE, FALSE = {"true", "yes", "1", "1.0"}, {"false", "no", "0", "0.0"}
#: A column of truth values with such a name says whether each pair holds.
HOLDS = ("label", "gold", "goldlabel", "truth", "true", "correct", "valid", "holds")
RATING = re.compile(r"score|rating|sim(lex|$)|similarity|relatedness|confidence")
#: A column with such a name may sort the pairs into relations.
KINDS = (*PREDICATES, "label", "type", "category", "section", "class", "relationid", "predicateid")


class Condition(NamedTuple):
    """One test of a column, such as score > 5."""

    column: int
    sign: str
    value: str

    def holds(self, row: Row, place: Place) -> bool:
        field = row.field(self.column)
        if self.sign not in ORDERS:
            return (_plain(field) == _plain(self.value)) != (self.sign == "!=")
        if (number := _number(field)) is None:
            raise RelinError(
                f"{place.at(row.line)}: expected a number to compare with {self.value}, such as "
                f"4.5, got {field!r}."
            )
        return ORDERS[self.sign](number, float(self.value))


def meant(
    header: Row | None,
    rows: list[Row],
    found: Columns,
    place: Place,
    layout: Layout,
    guesses: Guesses,
) -> list[Row]:
    """The rows that meet the option `where`, less those that the table itself calls false."""
    asked = listed(layout.where or ())
    if asked == [EVERY_ROW]:
        return rows
    conditions = [_condition(text, header, rows, place) for text in asked]
    rows = _meeting(conditions, rows, place)
    if not rows:
        raise RelinError(f"{place.where}: no row has {' and '.join(asked)}.")
    used = {*found, *(each.column for each in conditions)}
    unused = [column for column in _columns(header, rows) if column not in used]
    for column in unused:
        name, plain = _name(header, column), set(map(_plain, _values(rows, column)))
        says_if_true = key(name).removeprefix("is") in HOLDS
        if says_if_true and "false" in plain and plain <= {"true", "false", ""}:
            rows = _true_rows(rows, column, name, place, guesses)
    doubts: dict[str, str] = {}
    for column in unused:
        name, values = _name(header, column), _values(rows, column) - {""}
        if len(rows) <= 2 and values <= {"0", "1"}:
            continue  # an index, whose 0 and 1 are no truth values
        for kind, doubt in _doubts(name, values, header, found):
            doubts.setdefault(kind, doubt)
    if any(each.sign in ORDERS for each in conditions):  # the user has chosen among the ratings
        doubts.pop("ratings", None)
    for kind, doubt in doubts.items():
        guesses.add(kind, f"{place.where} {doubt}")
    return rows


def rating_among(header: Row, found: Columns) -> str | None:
    """The name of the first unused column that is called a rating."""
    names = (name for column, name in enumerate(header.fields) if column not in found)
    return next((name for name in names if RATING.search(key(name))), None)


def of_ratings(name: str) -> str:
    """What to tell the user of a column of ratings, after the file's name."""
    return (
        f"has ratings in its column {name!r}, and a pair with a low one may not hold. Keep the "
        f"rows above some rating with --where '{name}>5', or every row with --where {EVERY_ROW}."
    )


def _condition(text: object, header: Row | None, rows: list[Row], place: Place) -> Condition:
    parts = CONDITION.fullmatch(str(text))
    if not parts or (parts[2] in ORDERS and _number(parts[3]) is None):
        raise RelinError(
            f"Expected a condition such as 'label=hyper' or 'score>=4.5', or only {EVERY_ROW!r}, "
            f"for `where`: {text!r}."
        )
    column = position_of(parts[1], header, rows, place)
    return Condition(column, parts[2].replace("==", "="), parts[3])


def _meeting(conditions: list[Condition], rows: list[Row], place: Place) -> list[Row]:
    """All conditions must hold, but of several values for one column any will do."""
    choices = defaultdict(list)
    for each in conditions:
        choices[each.column if each.sign == "=" else each].append(each)
    for options in choices.values():
        rows = [row for row in rows if any(each.holds(row, place) for each in options)]
    return rows


def _true_rows(
    rows: list[Row], column: int, name: str, place: Place, guesses: Guesses
) -> list[Row]:
    kept = [row for row in rows if _plain(row.field(column)) == "true"]
    remedy = f"To keep every row, pass --where {EVERY_ROW}."
    if not kept:
        raise RelinError(f"{place.where}: its column {name!r} calls every pair false. {remedy}")
    guesses.add(
        "false rows",
        f"{place.where}: left out {len(rows) - len(kept):,} of {len(rows):,} rows, which its "
        f"column {name!r} does not call true. Pass --where {name}=true to confirm. {remedy}",
    )
    return kept


def _doubts(
    name: str, values: set[str], header: Row | None, found: Columns
) -> Iterator[tuple[str, str]]:
    """How an unused column could change which pairs are meant, with the kind of that doubt."""
    plain, last = {_plain(value) for value in values}, key(name.rpartition(".")[2])
    tail = key(header.fields[found.tail]) if header else ""
    if "false" in plain and plain <= {"true", "false"} and values != {"0"}:
        yield (
            "truth values",
            f"is read whole, though its column {name!r} is false in some rows. Keep the true ones "
            f"with --where {name}=true, or confirm with --where {EVERY_ROW}.",
        )
    elif are_numbers(values):
        has_fractions = any(re.search(r"[.,]\d*[1-9]", value) for value in values)
        if len(values) > 1 and (RATING.search(last) or last in HOLDS or has_fractions):
            yield "ratings", of_ratings(name)
    elif len(values) > 1 and found.relation is None and (last in KINDS or not header):
        yield (
            "predicates",
            f"is read as one relation, though its column {name!r} has {len(values)} values. For a "
            f"relation of each, pass --relation-column {name}. To keep one, pass --where "
            f"'{name}={min(values)}', or confirm with --where {EVERY_ROW}.",
        )
    elif tail in SIDES and last != tail and _stem(last) == _stem(tail):
        yield (
            "more words",
            f"has more words in its column {name!r}, which are left out. Give each pair a row, or "
            f"confirm with --where {EVERY_ROW}.",
        )


def _columns(header: Row | None, rows: list[Row]) -> range:
    return range(len((header or rows[0]).fields))


def _values(rows: list[Row], column: int) -> set[str]:
    return {row.field(column) for row in rows}


def _name(header: Row | None, column: int) -> str:
    return (header.fields[column] if header else "") or str(column + 1)


def _stem(name: str) -> str:
    return name.rstrip("0123456789")


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text) if NUMBER.fullmatch(text) else None
    return None


def _plain(text: str) -> str | float:
    """A value in one spelling, so that TRUE is yes, and 5.0 is 5."""
    text = text.casefold()
    if text in TRUE | FALSE:
        return "true" if text in TRUE else "false"
    return text if (number := _number(text)) is None else number
