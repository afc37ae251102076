"""Find a table's layout: which row is its header, and which columns hold the head and the tail."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from relin.errors import RelinError, suggest, warn
from relin.options import Options, listed, option
from relin.relations.relation import EXPECTED_PROMPT, SLOT, Relation, is_template

#: Names that mark a row as the header, as (head column, tail column).
HEADERS = [("head", "tail"), ("heads", "tails"), ("subject", "object"), ("source", "target"),
           ("word1", "word2"), ("text1", "text2"), ("sentence1", "sentence2")]  # fmt: skip
#: More such names. They can be a pair too, so they mark a header only at the top of a table.
NAMES = [*HEADERS, ("input", "output"), ("question", "answer"), ("prompt", "completion"),
         ("sublabel", "objlabel"), ("subjectlabel", "objectlabel"), ("sub", "obj"),
         ("subj", "obj"), ("src", "tgt"), ("src", "trg"), ("subject", "targettrue"),
         ("hyponym", "hypernym")]  # fmt: skip
SIDES = {name for pair in NAMES for name in pair}
#: The columns of an analogy question, a : b :: c : d.
QUESTIONS = [("word1", "word2", "word3", "word4"), ("word1", "word2", "word3", "target"),
             ("worda", "wordb", "wordc", "wordd"), ("a", "b", "c", "d")]  # fmt: skip
SECTIONS = ("relation", "type", "category", "section")  #: They name such a question's relation.
#: What files of triples call their middle column, besides "relation".
PREDICATES = ("predicate", "property", "rel", "relationship", "p", "r")
#: Other columns of a table, which may well hold their own name.
TABLE_WORDS = ("relation", "group", "prompt", "note", "notes")
#: Words that often name a column. A row of these alone may be a header.
LABELS = set(
    "abbreviation active adjective adult adverb after animal answer antonym artist author baby "  # noqa: SIM905
    "base before book brand capital category cause child chinese city class code col color "
    "colour column company comparative concept continent country cue currency de definition "
    "demonym derivation derived effect element en english entity es female feminine field first "
    "food form fr french from fruit gender german gerund gloss habitat head holonym home "
    "hypernym hyponym infinitive inflected inflection input insect instrument italian item job "
    "key kind label landmark language left lemma location male masculine meaning member meronym "
    "name nation nationality negation noun number object occupation opposite original output "
    "paraphrase parent part participle passive past person place player plural present "
    "preterite product profession question region relation response right root russian second "
    "sentence singular sound source spanish species sport state stem subject superlative symbol "
    "synonym tail target tense term text thing title to tool translation type use value verb "
    "whole word year young".split()
)
IDENTIFIER = re.compile(
    r"<?(https?|ftp|urn):\S*|/\w+/\w\S+"  # an address, or a path as in ConceptNet and Freebase
    r"|[A-Za-z]+:[^\s:]\S+|[QP]\d+|[A-Z]+_?\d{5,}"  # dbr:Paris, Wikidata's Q90, UMLS's C0018681
    r"|\S+\.[nvasr]\.\d\d|0\d{7}(-[nvasr])?|[\da-f]{8}(-[\da-f]{4,12}){4}"  # synsets, and a UUID
)
EVERY_ROW = "all"  #: As the option `where`, it takes the rows as they stand, with no question.
NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.I)
TITLE_ROWS = 10  #: the most that are searched for a header with those names
_PUNCTUATION = re.compile(r"[\s_#-]")


class Guesses:
    """What the readers assumed of one source, so that a guess for many files is one warning."""

    def __init__(self) -> None:
        self._messages: dict[str, list[str]] = {}

    def add(self, kind: str, message: str) -> None:
        self._messages.setdefault(kind, []).append(message)

    def warn(self) -> None:
        for first, *others in self._messages.values():
            noun = "file or sheet" if len(others) == 1 else "files or sheets"
            warn(f"{first} The same goes for {len(others)} more {noun}." if others else first)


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


def prompts_among(values: list, where: str, guesses: Guesses) -> list[str]:
    """The templates among a file's prompts. The others must not stop its pairs from being read."""
    if wrong := [value for value in values if not is_template(value)]:
        guesses.add(
            "prompts left out",
            f"{where}: left out the prompt {str(wrong[0])[:80]!r}, and any other that is not "
            f"{EXPECTED_PROMPT}.",
        )
    return [value for value in values if is_template(value)]


class Place(NamedTuple):
    """Where a table is."""

    where: str  #: as messages say it
    name: str  #: of its relation, if no column names one
    unit: str = "line"

    def at(self, line: int) -> str:
        return f"{self.where}, {self.unit} {line}"


class Columns(NamedTuple):
    """The position of each column that is read, from 0."""

    head: int
    tail: int
    relation: int | None
    group: int | None


@dataclass(frozen=True, kw_only=True)
class Layout(Options):
    """What the user said of a table."""

    head_column: str | int | None = option(
        None,
        "The name of a table's column of heads, its number from 1, or in JSON a path such as a.b.",
        metavar="COLUMN",
    )
    tail_column: str | int | None = option(None, "Likewise, of tails.", metavar="COLUMN")
    relation_column: str | int | None = option(
        None,
        'Likewise, of relation names. One called "relation" is used unasked.',
        metavar="COLUMN",
    )
    group_column: str | int | None = option(
        None, 'Likewise, of groups. One called "group" is used unasked.', metavar="COLUMN"
    )
    header: bool | None = option(
        None,
        "Whether a table's first row names its columns. By default relin asks, unless it knows "
        "the names.",
        kind=bool,
    )
    separator: str | None = option(
        None,
        """A table's separator: one character, or "tab". By default a comma, semicolon or tab is """
        "found.",
    )

    where: str | Sequence[str] | None = option(
        None,
        'Keep the rows with such a value, as in "label=hyper" or "score>=4.5". "all" keeps every '
        "row that no other test drops, even one that the table calls false.",
        repeatable=True,
        metavar="TEST",
    )
    keep_identifiers: bool = option(
        False, "Read addresses and identifiers, such as /c/en/cat or Q146, as words."
    )

    @property
    def tests(self) -> list[str]:
        """The tests of the option `where`, without "all"."""
        return [test for test in listed(self.where or ()) if test != EVERY_ROW]

    @property
    def keeps_all(self) -> bool:
        return EVERY_ROW in listed(self.where or ())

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


def names_sides(row: Row) -> bool:
    """Whether a row has the known names of a head and a tail, or those of an analogy question."""
    return any(map(set(row.keys).issuperset, [*NAMES, *QUESTIONS[:-1]]))


def find_header(rows: list[Row], start: int, place: Place, layout: Layout) -> int | None:
    """Which row is the header, if any. `start` is the first with more than one field."""
    if layout.header is False:
        return None
    first = rows[start]
    if layout.named:
        return next((n for n, row in enumerate(rows) if layout.is_header(row)), start)
    for n, row in enumerate(rows):
        if not (layout.is_header(row) or (n < TITLE_ROWS and names_sides(row))):
            continue
        if all(len(above.filled) < len(row.filled) for above in rows[:n]):
            if layout.header is None and _is_like_data(row, rows):
                raise _header_or_pair(row, place)
            return n
        if layout.is_header(row) and not _is_like_data(row, rows):
            raise RelinError(
                f"{place.at(row.line)}: {row} looks like the header, but {place.unit} {first.line} "
                "above it looks like a pair. Delete what is above the header, or pass --no-header "
                "(header=False in Python) if every row is a pair, or give --head-column and "
                "--tail-column the names that the header has."
            )
    if layout.header:
        second = rows[start + 1] if start + 1 < len(rows) else None
        if second and _is_labels(second, place) and not _is_labels(first, place):
            raise RelinError(
                f"{place.at(first.line)}: either {first} or {second} below it could be the header. "
                "Name the columns with --head-column and --tail-column."
            )
        return start
    if "relation" in first.keys and len(first.filled) > 2:
        return start
    below = rows[start + 1 :]
    heads_prompts = len(first.filled) > 2 and prompt_columns(first, below)
    if not layout.has_columns and (heads_prompts or _heads_triples(first, below)):
        return start
    return None


def _is_like_data(row: Row, rows: list[Row]) -> bool:
    """Whether a row such as `head, Opposite, tail` has a fraction, or a value that others have."""
    keys = row.keys
    return any(
        re.fullmatch(r"-?\d+[.,]\d+", field)
        or any(other.field(column) == field and other.keys != keys for other in rows)
        for column, field in enumerate(row.fields)
        if field and key(field) not in {*SIDES, *TABLE_WORDS}
    )


def _heads_triples(first: Row, below: list[Row]) -> bool:
    """Whether `first` is a header such as `h, r, t`, and no triple of a relation called `r`."""
    if len(first.keys) != 3 or first.keys[1] not in PREDICATES:
        return False
    middle = first.filled[1]
    return all(row.field(middle) != first.fields[middle] for row in below)


def _is_labels(row: Row, place: Place) -> bool:
    labels = LABELS | set(re.findall(r"[^\W_]+", place.name.casefold()))
    words = re.findall(r"[^\W\d_]+", " ".join(row.fields).casefold())
    return bool(words) and all({word, word.removesuffix("s")} & labels for word in words)


def require_first_pair(rows: list[Row], found: Columns, place: Place) -> None:
    """Ask whether a table's first row is its header, unless a word of it recurs in its column."""
    first, *others = rows
    columns = [column for column in (found.head, found.tail, found.relation) if column is not None]
    if not any(first.field(column) == row.field(column) for row in others for column in columns):
        raise _header_or_pair(first, place)


def check_first_line(first: Row, place: Place, guesses: Guesses) -> None:
    """Take the first line of a word list, which has no header, for a pair unless it has labels."""
    if _is_labels(first, place) and first.fields[1] != f"{first.fields[0]}s":
        raise _header_or_pair(first, place)
    guesses.add(
        "no header",
        f"{place.at(first.line)}: read {first} as a pair, since a word list has no header. Pass "
        "--header if it names the columns, or --no-header to confirm.",
    )


def _header_or_pair(row: Row, place: Place) -> RelinError:
    return RelinError(
        f"{place.at(row.line)}: {row} could name the columns or be a pair. Pass --header or "
        "--no-header (header=True or False in Python), or call the columns 'head' and 'tail'."
    )


def without_repeats(header: Row, body: list[Row], place: Place, layout: Layout) -> list[Row]:
    """The rows that are not the header again, as where files were joined end to end."""
    keys = header.keys
    if len(keys) > 2:
        return [row for row in body if row.keys != keys]
    if layout.header is None and (repeat := next((r for r in body if r.keys == keys), None)):
        raise RelinError(
            f"{place.at(repeat.line)}: {header} could be the header again, or a pair. Delete the "
            f"{place.unit}, or pass --header to read it as a pair."
        )
    return body


def position_of(column: str | int, header: Row | None, rows: list[Row], place: Place) -> int:
    """The position from 0 of a column that is given by its name, or by its number from 1."""
    names, top = header.fields if header else [], header or rows[0]
    keys = [key(name) for name in names]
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


def as_pairs(header: Row, rows: list[Row], layout: Layout) -> tuple[Row, list[Row]]:
    """A table of analogy questions, with two rows for each. Any other table stays as it is."""
    keys = [key(name) for name in header.fields]
    question = next((names for names in QUESTIONS if set(names) <= set(keys)), None)
    if not question or layout.head_column or layout.tail_column:
        return header, rows
    a, b, c, d = map(keys.index, question)
    renamed = {a: "head", b: "tail", c: "", d: ""}
    if (section := next((n for n in SECTIONS if n in keys), None)) and not layout.relation_column:
        renamed[keys.index(section)] = "relation"

    def changed(row: Row, new: dict[int, str]) -> Row:
        width = max(len(row.fields), len(keys))
        return Row(row.line, [new.get(column, row.field(column)) for column in range(width)])

    return changed(header, renamed), [
        changed(row, {a: row.field(head), b: row.field(tail), c: "", d: ""})
        for row in rows
        for head, tail in [(a, b), (c, d)]
    ]


def find_columns(header: Row | None, rows: list[Row], place: Place, layout: Layout) -> Columns:
    keys, top = [key(name) for name in header.fields] if header else [], header or rows[0]
    position = partial(position_of, header=header, rows=rows, place=place)
    usual = next((pair for pair in NAMES if set(pair) <= set(keys)), None)
    head, tail, relation, group = (None if c is None else position(c) for c in layout.columns)
    if usual and head is None and tail is None:
        head, tail = (_label_column(position(name), keys, rows, layout) for name in usual)
    if relation is None and "relation" in keys and keys.index("relation") not in (head, tail):
        relation = position("relation")
    called_group = keys.index("group") if group is None and "group" in keys else None

    if head is None or tail is None:
        filled = header.filled if header else max(_usually_filled(rows), top.filled, key=len)
        free = [c for c in filled if c not in (head, tail, relation, group)]
        needed = [head, tail].count(None)
        if header and len(free) > needed:  # otherwise "prompt" is a side, as in "prompt, answer"
            prompts = prompt_columns(header, rows)
            free = [c for c in free if c not in prompts]
        if len(free) > needed:  # otherwise "group" is a side, as in "member, group"
            free = [c for c in free if c != called_group]
        if len(free) == 3 and needed == 2 and relation is None:
            _require_triples(header, rows, free, place)
            relation = free.pop(1)
        if len(free) != needed:
            raise RelinError(
                f"{place.at(top.line)}: cannot tell the head and the tail among {top}. Give "
                "--head-column and --tail-column (and --relation-column), by name or number. In "
                "Python they are head_column=, tail_column= and relation_column=."
            )
        head = free.pop(0) if head is None else head
        tail = free.pop(0) if tail is None else tail
    elif not header and relation is None and tail == head + 2 and not layout.where:
        between = {row.field(head + 1) for row in rows}
        if 1 < len(between) < len(rows) and "" not in between and not are_numbers(between):
            relation = head + 1
    if head == tail or relation in (head, tail):
        raise RelinError(
            f"{place.at(top.line)}: the head, the tail and the relation need a column each."
        )
    if group is None and called_group not in (head, tail, relation):
        group = called_group
    return Columns(head, tail, relation, group)


def _label_column(column: int, keys: list[str], rows: list[Row], layout: Layout) -> int:
    """Return `subjectLabel` in place of a column `subject` of identifiers, or else the column."""
    names = [keys[column] + end for end in ("label", "name")]
    labels = [keys.index(name) for name in names if name in keys]
    if not labels or layout.keep_identifiers:
        return column
    values = {row.field(column) for row in rows}
    return labels[0] if _identifier_among(values) or are_numbers(values) else column


def _identifier_among(words: Collection[str]) -> str | None:
    """Return an address, or an identifier if over a tenth are such. Real sets have a stray one."""
    found = [word for word in words if IDENTIFIER.fullmatch(word)]
    return next((word for word in found if len(found) > len(words) / 10 or "://" in word), None)


def refuse_identifiers(relations: list[Relation], where: str, layout: Layout) -> None:
    """Stop at heads or tails that are addresses or identifiers, unless the user means them."""
    for relation in [] if layout.keep_identifiers else relations:
        if word := _identifier_among(relation.heads) or _identifier_among(relation.tails):
            raise RelinError(
                f"{where}: expected words, got {word[:80]!r}, which looks like an address or an "
                "identifier. Put labels in the place of such entries, or choose columns of labels "
                "with --head-column and --tail-column. If the model is to read them as they are, "
                "pass --keep-identifiers (keep_identifiers=True in Python)."
            )


def _usually_filled(rows: list[Row]) -> list[int]:
    return list(Counter(tuple(row.filled) for row in rows).most_common(1)[0][0])


def _require_triples(header: Row | None, rows: list[Row], three: list[int], place: Place) -> None:
    """Stop unless these three columns are plainly a head, a relation and a tail."""
    if header:
        plain = key(header.fields[three[1]]) in PREDICATES
    else:
        left, middle, right = ({row.field(column) for row in rows} for column in three)
        # Several values in the middle could be tails, and numbers on one side an index or a weight.
        plain = len(middle) == 1 < min(len(left), len(right))
        plain = plain and are_numbers(left) == are_numbers(right)
    if not plain:
        top = header or rows[0]
        first, second, third = (column + 1 for column in three)
        if_header = "" if header else " If this row names the columns, pass --header."
        raise RelinError(
            f"{place.at(top.line)}: cannot tell the head and the tail among the three columns of "
            f"{top}. If one names the relation, give it: --relation-column {second} for head, "
            f"relation, tail, or else {first} or {third}. If none does, give --head-column and "
            f"--tail-column.{if_header} In Python they are relation_column=, head_column= and "
            "tail_column=."
        )


def are_numbers(fields: Iterable[str]) -> bool:
    return all(NUMBER.fullmatch(field) for field in fields if field)
