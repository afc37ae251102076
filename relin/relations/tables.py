"""Relations from a table with one pair to a row: CSV, TSV or a DataFrame."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

import pandas as pd

from relin.errors import RelinError, suggest, warn
from relin.relations.bats import tidy
from relin.relations.delimited import Row, split
from relin.relations.relation import Relation

#: Names that mark a row as the header, as (head column, tail column).
HEADERS = [("head", "tail"), ("heads", "tails"), ("subject", "object"), ("source", "target"),
           ("word1", "word2"), ("text1", "text2"), ("sentence1", "sentence2")]  # fmt: skip
#: Words that name a column as often as they are one. A first row of these alone is ambiguous.
LABELS = set(
    "active adjective adverb animal answer antonym base capital category city color "  # noqa: SIM905
    "colour comparative country currency definition english female first form from head hypernym "
    "hyponym input key label language left lemma male name negation noun object occupation output "
    "part passive past person plural present question right second sentence singular sound source "
    "relation subject superlative synonym tail target term text thing to translation value "
    "verb whole word".split()
)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What the user said of a table. A column is given by its name, or its number from 1."""

    head_column: str | int | None = None
    tail_column: str | int | None = None
    relation_column: str | int | None = None
    header: bool | None = None
    separator: str | None = None

    @property
    def columns(self) -> list[str | int | None]:
        return [self.head_column, self.tail_column, self.relation_column]

    @property
    def named(self) -> set[str]:
        return {_key(c) for c in self.columns if c is not None and not str(c).isdigit()}

    def is_header(self, row: Row) -> bool:
        keys = set(_keys(row))
        wanted = [self.named] if self.named else map(set, HEADERS)
        return len(keys) > 1 and any(names <= keys for names in wanted)


def parse(text: str, name: str, where: str, layout: Layout) -> list[Relation]:
    """The relations in delimited text. Without a relation column there is one, called `name`."""
    rows = split(text, where, layout.separator, layout.is_header)
    start = next((n for n, row in enumerate(rows) if len(row.filled) > 1), None)
    if start is None:
        raise RelinError(
            f"{where}, line {rows[0].line if rows else 1}: expected a head and a tail separated "
            f"by a comma, semicolon or tab, got {rows[0] if rows else 'nothing'}."
        )
    at = _header_position(rows, start, where, layout)
    if at is None:
        if layout.header is None:
            warn_of_first_pair(rows, start, where)
        elif start:
            warn(f"{where}, line {rows[0].line}: {rows[0]} has one cell; it is read as a title.")
        return _relations(None, rows[start:], name, f"{where}, line", layout)
    header, body = rows[at], rows[at + 1 :]
    repeats = [row for row in body if _keys(row) == _keys(header)]
    if len(header.filled) > 2:  # as where files were joined end to end
        body = [row for row in body if row not in repeats]
    elif repeats and layout.header is None:
        raise RelinError(
            f"{where}, line {repeats[0].line}: {header} could be the header again, or a pair. "
            "Delete the line, or pass --header to read it as a pair."
        )
    if not body:
        raise RelinError(f"{where} has a header on line {header.line} and no pairs.")
    return _relations(header, body, name, f"{where}, line", layout)


def from_frame(frame: pd.DataFrame, name: str, layout: Layout) -> list[Relation]:
    if frame.map(lambda cell: isinstance(cell, list | tuple | set)).any(axis=None):
        raise RelinError("The DataFrame holds lists. Give each pair a row, with frame.explode().")
    rows = [
        Row(number, ["" if pd.isna(cell) is True else tidy(str(cell)) for cell in cells])
        for number, cells in enumerate(frame.itertuples(index=False), 1)
    ]
    header = Row(0, [str(column) for column in frame.columns])
    if not (rows := [row for row in rows if row.filled]):
        raise RelinError("The DataFrame holds no pairs.")
    try:
        return _relations(header, rows, name, "The DataFrame, row", layout)
    except RelinError as error:
        hint = " pandas reads words such as 'null' as missing, unless keep_default_na=False."
        raise RelinError(f"{error}{hint if frame.isna().any(axis=None) else ''}") from None


def _key(cell: object) -> str:
    return re.sub(r"[\s_#-]", "", str(cell).casefold())


def _keys(row: Row) -> list[str]:
    return [_key(cell) for cell in row.cells if cell]


def _header_position(rows: list[Row], start: int, where: str, layout: Layout) -> int | None:
    """Which row is the header, if any. `start` is the first with more than one cell."""
    if layout.header is False:
        return None
    first = rows[start]
    at = next((n for n, row in enumerate(rows) if layout.is_header(row)), None)
    if at is not None:
        if all(len(row.filled) < len(rows[at].filled) for row in rows[:at]):
            return at
        if layout.named:
            return at
        raise RelinError(
            f"{where}, line {rows[at].line}: {rows[at]} looks like the header, but line "
            f"{first.line} above it looks like a pair. Delete what is above the header, or pass "
            "--no-header if every row is a pair, or name the columns with --head-column and "
            "--tail-column."
        )
    if (
        layout.header
        and not layout.named
        and rows[start + 1 :]
        and _is_labels(rows[start + 1], where)
        and not _is_labels(first, where)
    ):
        raise RelinError(
            f"{where}, line {first.line}: either {first} or {rows[start + 1]} below it could be "
            "the header. Name the columns with --head-column and --tail-column."
        )
    if layout.header or layout.named:
        return start
    if "relation" in _keys(first) and len(first.filled) > 2:
        return start
    refuse_likely_header(rows[start:], where)
    return None


def _is_labels(row: Row, where: str) -> bool:
    labels = LABELS | set(re.findall(r"[^\W_]+", PurePath(where).stem.casefold()))
    words = re.findall(r"[^\W\d_]+", " ".join(row.cells).casefold())
    return bool(words) and all({word, word.removesuffix("s")} & labels for word in words)


def warn_of_first_pair(rows: list[Row], start: int, where: str) -> None:
    title = f", and what is above it as a title ({rows[0]})" if start else ""
    warn(
        f"{where}, line {rows[start].line}: read {rows[start]} as a pair{title}. Pass --header if "
        "it names the columns, or --no-header to confirm."
    )


def refuse_likely_header(rows: list[Row], where: str) -> None:
    """Stop at a first row of labels or the file's name, or in capitals above lower-case rows."""
    first, *others = rows
    below = "".join(cell for row in others for cell in row.cells)
    if _is_labels(first, where) or (
        below.islower() and all(first.cells[c][0].isupper() for c in first.filled)
    ):
        raise RelinError(
            f"{where}, line {first.line}: {first} could name the columns or be a pair. Pass "
            "--header or --no-header (header=True or False in Python), or call the columns "
            "'head' and 'tail'."
        )


def _columns(
    header: Row | None, rows: list[Row], where: str, layout: Layout
) -> tuple[int, int, int | None]:
    """The positions of the head, the tail and the relation's name."""
    names = header.cells if header else []
    keys = [_key(name) for name in names]
    here = f"{where} {(header or rows[0]).line}"

    def position(column: str | int) -> int:
        if keys.count(_key(column)) > 1:
            raise RelinError(f"{here}: two columns are named {column!r}. Give one by its number.")
        if isinstance(column, str) and _key(column) in keys:
            return keys.index(_key(column))
        if str(column).isdigit() and 0 < int(column) <= max(len(row.cells) for row in rows):
            return int(column) - 1
        raise RelinError(
            f"{here}: no column {column!r} in {header or rows[0]}.{suggest(column, names)}"
        )

    usual = next((pair for pair in HEADERS if set(pair) <= set(keys)), None)
    head, tail, relation = (None if c is None else position(c) for c in layout.columns)
    if usual and head is None and tail is None:
        head, tail = map(position, usual)
    if relation is None and "relation" in keys and keys.index("relation") not in (head, tail):
        relation = position("relation")
    if head is None or tail is None:
        common = Counter(tuple(row.filled) for row in rows).most_common(1)[0][0]
        free = [c for c in (header.filled if header else common) if c not in (head, tail, relation)]
        if len(free) != [head, tail].count(None):
            raise RelinError(
                f"{here}: cannot tell the head and the tail among {header or rows[0]}. Give "
                "--head-column and --tail-column (and --relation-column), by name or number."
            )
        head = free.pop(0) if head is None else head
        tail = free.pop(0) if tail is None else tail
    if len({head, tail, relation}) < 3:
        raise RelinError(f"{here}: the head, the tail and the relation need a column each.")
    return head, tail, relation


def _relations(
    header: Row | None, rows: list[Row], name: str, where: str, layout: Layout
) -> list[Relation]:
    head, tail, relation = _columns(header, rows, where, layout)
    last = Counter(row.filled[-1] for row in rows).most_common(1)[0][0]
    width = max(header.filled[-1] if header else last, head, tail, relation or 0) + 1
    found: dict[str, list[tuple[str, str]]] = {}
    spelling: dict[str, str] = {}
    for row in rows:
        if row.filled[-1] >= width:
            raise RelinError(
                f"{where} {row.line}: {row} has more than the {width} columns of the table. "
                "Quote a text that holds the separator, and give each tail a row of its own."
            )
        cells = row.cells + [""] * width
        for role, column in [("head", head), ("tail", tail), ("relation", relation)]:
            if column is not None and not cells[column]:
                raise RelinError(f"{where} {row.line}: {row} has no {role}.")
        label = name if relation is None else cells[relation]
        label = spelling.setdefault(label.casefold(), label)
        found.setdefault(label, []).append((cells[head], cells[tail]))
    plain: dict[str, str] = {}
    for label in found:
        key = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", label).casefold())
        if plain.setdefault(key, label) != label:
            warn(f"{plain[key]!r} and {label!r} are read as two relations. Is one a typing error?")
    return [Relation(label, pairs) for label, pairs in found.items()]
