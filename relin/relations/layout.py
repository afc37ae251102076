"""Find a table's layout: which row is its header, and which columns hold the head and the tail.

Where a table could be read in two ways, the error asks, and shows the flag that answers it.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from relin.errors import RelinError, suggest
from relin.options import Options, listed, option
from relin.relations.relation import EXPECTED_PROMPT, SLOT, is_template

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
#: What files of triples call their middle column.
PREDICATES = ("relation", "predicate", "property", "rel", "relationship", "p", "r")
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
NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.I)
EVERY_ROW = "all"  #: As the option `where`, it takes the rows as they stand, with no question.
TITLE_ROWS = 50  #: the most that are searched for a header
OTHER_SHAPES = (
    "For any other shape, load it with pandas, and pass a DataFrame with the columns head and tail."
)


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
    def columns(self) -> list[str | int | None]:
        return [self.head_column, self.tail_column, self.relation_column, self.group_column]

    @property
    def named(self) -> set[str]:
        """The `key` of each column that is given by its name."""
        return {key(c) for c in self.columns if c is not None and not str(c).isdigit()}

    def is_header(self, row: Iterable[str]) -> bool:
        """Whether a row has the names that were given, or with none those of a head and a tail."""
        keys = set(map(key, row)) - {""}
        wanted: Sequence[Iterable[str]] = [self.named] if self.named else [*NAMES, *QUESTIONS[:-1]]
        return len(keys) > 1 and any(map(keys.issuperset, wanted))


@dataclass(frozen=True)
class Place:
    """Where some pairs are, and what was assumed of the source that they are part of."""

    where: str  #: as messages say it
    name: str  #: of its relation, if no column names one
    unit: str = "line"
    #: Warnings by their kind, so that a guess for many files is said once.
    guesses: dict[str, list[str]] = field(default_factory=dict)
    #: By relation, a question that is asked if no other row of the source is in that relation.
    if_alone: dict[str, RelinError] = field(default_factory=dict)

    def at(self, line: object) -> str:
        return f"{self.where}, {self.unit} {line}"

    def guess(self, kind: str, message: str) -> None:
        self.guesses.setdefault(kind, []).append(message)

    def prompts_among(self, values: Collection[Any]) -> list[str]:
        """The templates among some prompts. The others must not stop the pairs from being read."""
        if wrong := [value for value in values if not is_template(value)]:
            self.guess(
                "prompts",
                f"{self.where}: left out the prompt {str(wrong[0])[:80]!r}, and any other that is "
                f"not {EXPECTED_PROMPT}.",
            )
        return list(filter(is_template, values))


@dataclass(frozen=True)
class Table:
    """Rows of texts. Each is labelled by its line, and each column by its position from 0."""

    cells: pd.DataFrame  #: "" where one is empty, and a tuple where it holds a list
    place: Place
    names: Sequence[str] = ()  #: of the columns, once a header is found
    keys: Sequence[str] = ()  #: the same, as `key` spells them

    def titled(self, names: Iterable[str]) -> "Table":
        return replace(self, names=(names := list(names)), keys=list(map(key, names)))

    @property
    def top(self) -> str:
        """The header, or else the first row, as a message quotes it."""
        return quoted(self.names or self.cells.iloc[0])

    def name(self, column: int) -> str:
        return (self.names[column] if self.names else "") or str(column + 1)

    def values(self, column: int) -> set[str]:
        return {value for value in self.cells[column] if value and isinstance(value, str)}

    def position(self, column: str | int) -> int:
        """Find a column by its name, or by its number from 1."""
        for keys in (list(map(key, self.names)), self.keys):
            if keys.count(key(column)) > 1:
                raise RelinError(
                    f"{self.place.where}: two columns are named {column!r}. Give one by its number."
                )
            if isinstance(column, str) and key(column) in keys:
                return keys.index(key(column))
        if str(column).isdigit() and 0 < int(column) <= self.cells.shape[1]:
            return int(column) - 1
        raise RelinError(
            f"{self.place.where}: no column {column!r} in {self.top}.{suggest(column, self.names)}"
        )

    def prompt_columns(self) -> list[int]:
        """The columns called "prompt" that hold a template. One with other text is no prompt."""
        called = [column for column, name in enumerate(self.keys) if name == "prompt"]
        return [column for column in called if any(SLOT in str(v) for v in self.cells[column])]


class Columns(NamedTuple):
    """The position of each column that is read."""

    head: int
    tail: int
    relation: int | None
    group: int | None


def key(name: object) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return re.sub(r"[\s_#-]", "", str(name).casefold())


def quoted(row: Iterable[Any]) -> str:
    return repr(", ".join(str(cell) for cell in row if cell)[:80])


def are_numbers(texts: Iterable[str]) -> bool:
    return all(NUMBER.fullmatch(text) for text in texts if text)


def are_labels(row: Iterable[str], place: Place) -> bool:
    """Whether each word of a row often names a column, or is in the file's name."""
    labels = LABELS | set(re.findall(r"[^\W_]+", place.name.casefold()))
    words = re.findall(r"[^\W\d_]+", " ".join(row).casefold())
    return bool(words) and all({word, word.removesuffix("s")} & labels for word in words)


def identifier_among(words: Collection[str]) -> str | None:
    """Return an address, or an identifier if over a tenth are such. Real sets have a stray one."""
    found = [word for word in words if IDENTIFIER.fullmatch(word)]
    return next((word for word in found if len(found) > len(words) / 10 or "://" in word), None)


def header_or_pair(row: Iterable[str], where: str) -> RelinError:
    return RelinError(
        f"{where}: {quoted(row)} could name the columns or be a pair. Pass --header or "
        "--no-header (header=True or False in Python), or call the columns 'head' and 'tail'."
    )


def find_header(table: Table, layout: Layout) -> int | None:
    """Return the number of rows above the header, if there is one."""
    cells, place = table.cells, table.place
    widths = cells.ne("").sum(axis=1).to_numpy()
    start = int((widths > 1).argmax())
    if layout.header is False:
        return None
    for n in range(start, min(start + TITLE_ROWS, len(cells))):
        if not layout.is_header(row := cells.iloc[n]):
            continue
        if layout.named:
            return n
        is_top, is_like_data = (widths[:n] < widths[n]).all(), _is_like_data(row, cells)
        if is_top and is_like_data and layout.header is None:
            raise header_or_pair(row, place.at(row.name))
        if is_top:
            return n
        if not is_like_data and any(map(set(map(key, row)).issuperset, HEADERS)):
            raise RelinError(
                f"{place.at(row.name)}: {quoted(row)} looks like the header, but a {place.unit} "
                "above it looks like a pair. Delete what is above the header, or pass --no-header "
                "(header=False in Python) if every row is a pair."
            )
    two = cells.iloc[start : start + 2].to_numpy()
    if layout.header and not layout.named and [are_labels(r, place) for r in two] == [False, True]:
        raise RelinError(
            f"{place.where}: either {quoted(two[0])} or {quoted(two[1])} below it could be the "
            "header. Name the columns with --head-column and --tail-column."
        )
    below = replace(table, cells=cells.iloc[start + 1 :]).titled(cells.iloc[start])
    keys = list(filter(None, below.keys))
    is_of_triples = len(keys) == 3 and keys[1] in PREDICATES
    is_of_triples = is_of_triples and not _recurs(cells, start, [below.keys.index(keys[1])])
    has_known_name = len(keys) > 2 and ("relation" in keys or bool(below.prompt_columns()))
    return start if layout.header or layout.named or is_of_triples or has_known_name else None


def _is_like_data(row: pd.Series, cells: pd.DataFrame) -> bool:
    """Whether a row such as `head, Opposite, tail` has a fraction, or a value that others have."""
    usual = {*SIDES, "", "relation", "group", "note", "notes"}
    others = [column for column, cell in enumerate(row) if key(cell) not in usual]
    has_fraction = any(re.fullmatch(r"-?\d+[.,]\d+", row[column]) for column in others)
    return has_fraction or _recurs(cells, cells.index.get_loc(row.name), others)


def _recurs(cells: pd.DataFrame, n: int, columns: list[int]) -> bool:
    """Whether another row has one of these cells of row n, and is not that row again."""
    same = cells.eq(cells.iloc[n])
    return bool((same[columns].any(axis=1) & ~same.all(axis=1)).any())


def require_first_pair(table: Table, found: Columns) -> None:
    """Ask whether a table's first row is its header, unless a word of it recurs in its column."""
    if not _recurs(table.cells, 0, [found.head, found.tail]):
        first = table.cells.iloc[0]
        question = header_or_pair(first, table.place.at(first.name))
        if found.relation is None:
            raise question
        table.place.if_alone[first[found.relation]] = question


def find_columns(table: Table, layout: Layout) -> Columns:
    """Choose the head and the tail: as the user says, by their names, or as the only two left."""
    keys, cells = table.keys, table.cells
    head, tail, relation, group = (None if c is None else table.position(c) for c in layout.columns)
    usual = next((pair for pair in NAMES if set(pair) <= set(keys)), None)
    if usual and head is None and tail is None:
        head, tail = (_words_column(table, name, layout) for name in usual)
    if relation is None and "relation" in keys and keys.index("relation") not in (head, tail):
        relation = table.position("relation")
    called_group = keys.index("group") if group is None and "group" in keys else None

    if needed := [head, tail].count(None):
        is_filled = cells.ne("")
        in_use = keys or is_filled.iloc[0] | (is_filled.mean() > 0.5)
        free = [
            c for c, used in enumerate(in_use) if used and c not in (head, tail, relation, group)
        ]
        for aside in (table.prompt_columns(), [called_group]):
            if len(free) > needed:  # or else it is a side, as in "member, group"
                free = [column for column in free if column not in aside]
        if len(free) == 3 and needed == 2 and relation is None and _are_triples(table, free):
            relation = free.pop(1)
        if len(free) != needed:
            raise RelinError(
                f"{table.place.where}: cannot tell the head and the tail among {table.top}. Give "
                "--head-column and --tail-column, by name or number. If a column names the "
                "relation, give it too, as in --relation-column 2 for head, relation, tail. In "
                f"Python they are head_column=, tail_column= and relation_column=. {OTHER_SHAPES}"
            )
        head, tail = (free.pop(0) if side is None else side for side in (head, tail))
    elif not keys and relation is None and not layout.where and head is not None:
        between = table.values(head + 1) if tail == head + 2 else set()
        if 1 < len(between) < len(cells) and not are_numbers(between):
            relation = head + 1
    assert head is not None and tail is not None
    if head == tail or relation in (head, tail):
        raise RelinError(
            f"{table.place.where}: the head, the tail and the relation need a column each."
        )
    if group is None and called_group not in (head, tail, relation):
        group = called_group
    return Columns(head, tail, relation, group)


def _words_column(table: Table, name: str, layout: Layout) -> int:
    """The column of this name, or `subjectLabel` in place of a `subject` that has identifiers."""
    column = table.position(name)
    labels = [name + end for end in ("label", "name") if name + end in table.keys]
    if not labels or layout.keep_identifiers:
        return column
    values = table.values(column)
    return table.position(labels[0]) if identifier_among(values) or are_numbers(values) else column


def _are_triples(table: Table, three: list[int]) -> bool:
    """Whether these columns are plainly a head, a relation and a tail."""
    if table.keys:
        return table.keys[three[1]] in PREDICATES
    # Several values in the middle could be tails, and numbers on one side an index or a weight.
    left, middle, right = map(table.values, three)
    return len(middle) == 1 < min(len(left), len(right)) and are_numbers(left) == are_numbers(right)
