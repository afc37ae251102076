"""Which of a table's rows are meant. Where a column could decide that, the user is asked."""

import difflib
import operator
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import median_high

import numpy as np

from relin.errors import RelinError
from relin.options import listed
from relin.relations.layout import EVERY_ROW, NUMBER, PREDICATES, SIDES, Columns, Layout, Table, key

TEST = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
TRUE, FALSE = {"true", "yes", "1", "1.0"}, {"false", "no", "0", "0.0"}
#: More ways to write truth values, which are such only if a column has both.
TRUE_AND_FALSE = [("y", "n"), ("t", "f"), ("1", "-1"), ("positive", "negative"), ("pos", "neg")]
#: A column of truth values with such a name says whether each pair holds.
HOLDS = ("label", "gold", "goldlabel", "truth", "true", "correct", "valid", "holds")
RATING = re.compile(
    r"score|rating|sim(lex|$)|similarity|relatedness|confidence|plausib|typicality|probab"
    r"|judge?ment|^(human|mean|avg|average|weight|strength|prob|votes|grade|[()])+$"
)
#: A column with such a name may sort the pairs into relations.
KIND = re.compile(
    rf"({'|'.join(PREDICATES)}|label|type|kind|category|section|class)(s|id|label|name|type)?"
)


def meant(table: Table, found: Columns, layout: Layout) -> Table:
    """The rows that pass the option `where`, less those that the table itself calls false."""
    tests = layout.tests
    table, tested = _passing(table, tests)
    if EVERY_ROW in listed(layout.where or ()):
        return table
    unused = [column for column in table.cells if column not in (*found, *tested)]
    unused = [column for column in unused if not table.names or table.names[column]]
    for column in unused:
        name, plain = table.name(column), set(map(_plain, table.cells[column]))
        if key(name).removeprefix("is") in HOLDS and {"false"} <= plain <= {"true", "false"}:
            table = _true_rows(table, column)
            tests.append(f"{name}=true")
    if any(is_rating(table.name(column)) for column in tested):  # one rating has decided
        unused = [column for column in unused if not is_rating(table.name(column))]
    doubts = [doubt for column in unused if (doubt := _doubt(table, column, found, tests))]
    if doubts := [*doubts, *[*_near_names(table, found), *_mixed_groups(table, found)][:1]]:
        raise RelinError(
            f"{table.place.where}: {' '.join(doubts)} To take the rows as they stand, pass "
            f"{_where(*tests, EVERY_ROW)}."
        )
    return table


def is_rating(name: str) -> bool:
    return bool(RATING.search(key(name.rstrip(".").rpartition(".")[2])))


def group_key(group: str) -> str:
    """Return one spelling for `Nature` and `nature.`."""
    return unicodedata.normalize("NFKC", str(group)).casefold().rstrip(".")


def _passing(table: Table, tests: list[str]) -> tuple[Table, list[int]]:
    """The rows that pass, and the columns that were tested. Of a column's values any will do."""
    passed: dict[object, np.ndarray] = {}
    tested = []
    for test in tests:
        parts = TEST.fullmatch(str(test))
        if not parts or (parts[2] in ORDERS and _number(parts[3]) is None):
            raise RelinError(
                f"Expected a condition such as 'label=hyper' or 'score>=4.5', or only "
                f"{EVERY_ROW!r}, for `where`: {test!r}."
            )
        name, sign, value = parts.groups()
        tested.append(column := table.position(name))
        cells = table.cells[column]
        if sign in ORDERS:
            numbers = cells.map(_number).astype(float)
            if len(texts := cells[numbers.isna() & cells.ne("")]):
                raise RelinError(
                    f"{table.place.at(texts.index[0])}: expected a number to compare with {value}, "
                    f"such as 4.5, got {texts.iloc[0]!r}."
                )
            passed[test] = ORDERS[sign](numbers.to_numpy(), float(value))
        else:
            is_equal = np.array([_plain(cell) == _plain(value) for cell in cells])
            if sign == "!=":
                passed[test] = ~is_equal
            else:
                passed[column] = passed.get(column, False) | is_equal
    if not (rows := np.all([np.ones(len(table.cells), bool), *passed.values()], axis=0)).any():
        raise RelinError(f"{table.place.where}: no row has {' and '.join(tests)}.")
    return replace(table, cells=table.cells[rows]), tested


def _true_rows(table: Table, column: int) -> Table:
    name, place, cells = table.name(column), table.place, table.cells
    remedy = f"To keep every row, pass {_where(EVERY_ROW)}."
    if (kept := cells[cells[column].map(_plain) == "true"]).empty:
        raise RelinError(f"{place.where}: its column {name!r} calls every pair false. {remedy}")
    place.guess(
        "false rows",
        f"{place.where}: left out {len(cells) - len(kept):,} of {len(cells):,} rows, which its "
        f"column {name!r} does not call true. Pass --where {name}=true to confirm. {remedy}",
    )
    return replace(table, cells=kept)


def _doubt(table: Table, column: int, found: Columns, tests: list[str]) -> str | None:
    """Say how an unused column could change which pairs are meant, and how to settle that."""
    name, values = table.name(column), table.values(column)
    last, folded = key(name.rpartition(".")[2]), {value.casefold() for value in values}
    truth = next((true for true, false in TRUE_AND_FALSE if folded == {true, false}), None)
    if truth or (folded & FALSE and folded <= TRUE | FALSE and values != {"0"}):
        test = f"{name}={truth or 'true'}" if truth or folded & TRUE else f"{name}!=false"
        return f"Its column {name!r} is false in some rows. Drop them with {_where(*tests, test)}."
    tail = table.keys[found.tail] if table.keys else ""
    if values and tail in SIDES and last.rstrip("0123456789") == tail.rstrip("0123456789"):
        return f"Its column {name!r} has more words, which would be lost. Give each pair a row."
    if len(values) < 2:
        return None
    numbers = [number for value in values if (number := _number(value)) is not None]
    are_numbers = len(numbers) == len(values)
    # A column with no name, or between the head and the tail, can be told only by its values.
    unnamed = not table.names and found.relation is None
    between = table.cells.shape[1] == 3 and (found.head, found.tail) == (0, 2)
    has_fractions = are_numbers and not all(number.is_integer() for number in numbers)
    if is_rating(name) or (are_numbers and last in HOLDS) or (unnamed and has_fractions):
        test = f"{name}>={median_high(numbers)}" if are_numbers else f"{name}={min(values)}"
        return (
            f"It may have ratings in its column {name!r}, and a pair with a low one may not hold. "
            f"Choose the rows with a test such as {_where(*tests, test.removesuffix('.0'))}."
        )
    repeats = len(values) < table.cells[column].ne("").sum()
    sorts = KIND.fullmatch(last) or (repeats and (unnamed or (between and not numbers)))
    if sorts and found.relation is None:
        return (
            f"Its column {name!r} has {len(values):,} values, which may be several relations. For "
            f"a relation of each, pass {_as_relations(name)}. To keep one, pass "
            f"{_where(*tests, f'{name}={min(values)}')}."
        )
    if last.removeprefix("is") in HOLDS and len(values) == 2:
        return (
            f"Its column {name!r} may say which pairs are true. Choose them with a test such as "
            f"{_where(*tests, f'{name}={max(values)}')}."
        )
    return None


def _near_names(table: Table, found: Columns) -> Iterator[str]:
    """Name two relations that differ only in punctuation, or by a letter where one is rare."""
    names = [] if found.relation is None else table.cells[found.relation]
    sizes, seen = Counter(str(name).casefold() for name in names), dict[str, str]()
    for name, size in sizes.most_common():
        letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)) or name
        larger = [
            own for own, n in seen.items() if size < sizes[n] and size <= max(2, sizes[n] / 10)
        ]
        near = difflib.get_close_matches(letters, larger, 1, 0.85) if letters.isalpha() else []
        if other := seen.get(letters) or (near and seen[near[0]]):
            yield f"It names the relations {other!r} and {name!r}. Correct any typing error."
        seen.setdefault(letters, name)


def _mixed_groups(table: Table, found: Columns) -> Iterator[str]:
    """Name two groups that the rows of one relation are put in."""
    if found.group is None:
        return
    groups = table.cells[found.group].map(group_key)
    names = [""] * len(groups) if found.relation is None else table.cells[found.relation]
    first: dict[str, str] = {}
    for name, group in dict.fromkeys(zip(map(group_key, names), groups, strict=True)):
        if group and first.setdefault(name, group) != group:
            yield (
                f"One relation has the groups {first[name]!r} and {group!r}. Give it one. If these "
                f"are relations, pass {_as_relations(table.name(found.group))}."
            )


def _as_relations(name: str) -> str:
    return f"--relation-column {shlex.quote(name)} (relation_column={name!r} in Python)"


def _where(*tests: str) -> str:
    """Write tests as flags and as a keyword."""
    flags = " ".join(f"--where {shlex.quote(test)}" for test in tests)
    return f"{flags} (where={tests[0] if len(tests) == 1 else list(tests)!r} in Python)"


def _number(cell: object) -> float | None:
    with suppress(ValueError):
        return float(str(cell)) if NUMBER.fullmatch(str(cell)) else None
    return None


def _plain(cell: object) -> str | float:
    """A value in one spelling, so that TRUE is yes, and 5.0 is 5."""
    if (text := str(cell).casefold()) in TRUE | FALSE:
        return "true" if text in TRUE else "false"
    return text if (number := _number(text)) is None else number
