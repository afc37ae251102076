"""Which of a table's rows are meant. No column that could decide that is passed over silently."""

import operator
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from statistics import median_high
from typing import NamedTuple

from relin.errors import RelinError
from relin.relations.layout import (
    EVERY_ROW,
    NUMBER,
    PREDICATES,
    SIDES,
    Columns,
    Guesses,
    Layout,
    Place,
    Row,
    key,
    position_of,
)

CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

TRUE, FALSE = {"true", "yes", "1", "1.0"}, {"false", "no", "0", "0.0"}
#: A column of truth values with such a name says whether each pair holds.
HOLDS = ("label", "gold", "goldlabel", "truth", "true", "correct", "valid", "holds")
#: More ways to write truth values, which are such only if a column has both.
TRUE_AND_FALSE = [("y", "n"), ("t", "f"), ("1", "-1"), ("positive", "negative"), ("pos", "neg")]
RATING = re.compile(
    r"score|rating|sim(lex|$)|similarity|relatedness|confidence|plausib|typicality|probab"
    r"|judge?ment|^(human|mean|avg|average|weight|strength|prob|votes|grade|[()])+$"
)
#: A column with such a name may sort the pairs into relations.
KIND = re.compile(
    rf"({'|'.join(PREDICATES)}|relation|label|type|kind|category|section|class)"
    r"(s|id|label|name|type)?"
)


class Condition(NamedTuple):
    """One test of a column, such as score > 5."""

    column: int
    sign: str
    value: str

    def holds(self, row: Row, place: Place) -> bool:
        field = row.field(self.column)
        if self.sign not in ORDERS:
            return (_plain(field) == _plain(self.value)) != (self.sign == "!=")
        if not field:
            return False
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
    asked = layout.tests
    conditions = [_condition(text, header, rows, place) for text in asked]
    rows = _meeting(conditions, rows, place)
    if not rows:
        raise RelinError(f"{place.where}: no row has {' and '.join(asked)}.")
    if layout.keeps_all:
        return rows
    tested = [each.column for each in conditions]
    unused = [column for column in _columns(header, rows) if column not in (*found, *tested)]
    for column in unused:
        name, plain = _name(header, column), set(map(_plain, _values(rows, column)))
        says_if_true = key(name).removeprefix("is") in HOLDS
        if says_if_true and "false" in plain and plain <= {"true", "false"}:
            rows = _true_rows(rows, column, name, place, guesses)
            asked.append(f"{name}=true")
    if any(_is_rating(_name(header, column)) for column in tested):  # one rating has decided
        unused = [column for column in unused if not _is_rating(_name(header, column))]
    doubts = [doubt for column in unused if (doubt := _doubt(column, header, rows, found, asked))]
    doubts += [*_near_names(rows, found), *_mixed_groups(header, rows, found)][:1]
    if doubts:
        raise RelinError(
            f"{place.where}: {' '.join(doubts)} To take the rows as they stand, pass "
            f"{_where(*asked, EVERY_ROW)}."
        )
    return rows


def has_ratings(header: Row, found: Columns) -> bool:
    """Whether an unused column is called a rating."""
    return any(_is_rating(name) for n, name in enumerate(header.fields) if n not in found)


def group_key(group: str) -> str:
    """Return one spelling for `Nature` and `nature.`."""
    return unicodedata.normalize("NFKC", group).casefold().rstrip(".")


def _is_rating(name: str) -> bool:
    return bool(RATING.search(key(name.rstrip(".").rpartition(".")[2])))


def _where(*tests: str) -> str:
    """Write tests as flags and as a keyword."""
    flags = " ".join(f"--where {shlex.quote(test)}" for test in tests)
    return f"{flags} (where={tests[0] if len(tests) == 1 else list(tests)!r} in Python)"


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
    remedy = f"To keep every row, pass {_where(EVERY_ROW)}."
    if not kept:
        raise RelinError(f"{place.where}: its column {name!r} calls every pair false. {remedy}")
    guesses.add(
        "false rows",
        f"{place.where}: left out {len(rows) - len(kept):,} of {len(rows):,} rows, which its "
        f"column {name!r} does not call true. Pass --where {name}=true to confirm. {remedy}",
    )
    return kept


def _doubt(
    column: int, header: Row | None, rows: list[Row], found: Columns, asked: list[str]
) -> str | None:
    """Say how an unused column could change which pairs are meant, and how to settle that."""
    name, values = _name(header, column), _values(rows, column) - {""}
    if not values or (len(rows) <= 2 and not key(name).isalpha() and values <= {"0", "1"}):
        return None  # an index, whose 0 and 1 are no truth values
    last, folded = key(name.rpartition(".")[2]), {value.casefold() for value in values}
    truth = next((true for true, false in TRUE_AND_FALSE if folded == {true, false}), None)
    if truth or (folded & FALSE and folded <= TRUE | FALSE and values != {"0"}):
        test = f"{name}={truth or 'true'}" if truth or folded & TRUE else f"{name}!=false"
        return f"Its column {name!r} is false in some rows. Drop them with {_where(*asked, test)}."
    tail = key(header.fields[found.tail]) if header else ""
    if tail in SIDES and last != tail and _stem(last) == _stem(tail):
        return f"Its column {name!r} has more words, which would be lost. Give each pair a row."
    if len(values) < 2:
        return None
    numbers = [number for value in values if (number := _number(value)) is not None]
    are_numbers = len(numbers) == len(values)
    # A column with no name, or between the head and the tail, can be told only by its values.
    unnamed = not header and found.relation is None
    between = len(_columns(header, rows)) == 3 and (found.head, found.tail) == (0, 2)
    has_fractions = are_numbers and not all(number.is_integer() for number in numbers)
    if _is_rating(name) or (are_numbers and last in HOLDS) or (unnamed and has_fractions):
        test = f"{name}>={median_high(numbers)}" if are_numbers else f"{name}={min(values)}"
        return (
            f"It may have ratings in its column {name!r}, and a pair with a low one may not hold. "
            f"Choose the rows with a test such as {_where(*asked, test.removesuffix('.0'))}."
        )
    repeats = len(values) < sum(bool(row.field(column)) for row in rows)
    sorts = KIND.fullmatch(last) or (repeats and (unnamed or (between and not numbers)))
    if sorts and found.relation is None:
        return (
            f"Its column {name!r} has {len(values):,} values, which may be several relations. For "
            f"a relation of each, pass --relation-column {shlex.quote(name)} (relation_column="
            f"{name!r} in Python). To keep one, pass {_where(*asked, f'{name}={min(values)}')}."
        )
    return None


def _near_names(rows: list[Row], found: Columns) -> Iterator[str]:
    """Name the relations that differ only in punctuation, or by one letter where one is rare."""
    if found.relation is None:
        return
    sizes = Counter(row.field(found.relation).casefold() for row in rows)
    seen: dict[str, str] = {}
    for name, size in sizes.most_common():
        letters = _letters(name)
        slips = [letters[:n] + letters[n + 1 :] for n, c in enumerate(letters) if c.isalpha()]
        for spelling in filter(None, [letters, *(slips if len(letters) > 3 else [])]):
            other = seen.setdefault(spelling, name)
            is_rare = size < sizes[other] and size <= max(2, sizes[other] / 10)
            if other != name and (is_rare or letters == _letters(other)):
                yield (
                    f"It names the relations {other!r} and {name!r}. If one is a typing error, "
                    "correct it."
                )


def _mixed_groups(header: Row | None, rows: list[Row], found: Columns) -> Iterator[str]:
    """Name two groups that the rows of one relation are put in, if there are such."""
    if found.group is None:
        return
    groups: dict[str, str] = {}
    for row in rows:
        relation = "" if found.relation is None else row.field(found.relation).casefold()
        group = group_key(row.field(found.group))
        if group and groups.setdefault(relation, group) != group:
            name = _name(header, found.group)
            yield (
                f"One relation has the groups {groups[relation]!r} and {group!r}. Give it one. If "
                f"these are relations, pass --relation-column {shlex.quote(name)} "
                f"(relation_column={name!r} in Python)."
            )
            return


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name))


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
