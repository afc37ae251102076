"""Tell a table's header from its title and from its first pair."""

import re

from relin.errors import RelinError
from relin.relations.guesses import Guesses
from relin.relations.layout import PREDICATES, Layout, Place, Row, prompt_columns

#: Words that name a column as often as they are one. A first row of these alone is ambiguous.
LABELS = set(
    "active adjective adverb animal answer antonym base capital category city color "  # noqa: SIM905
    "colour comparative country currency definition english female first form from head hypernym "
    "hyponym input key label language left lemma male name negation noun object occupation output "
    "part passive past person plural present question right second sentence singular sound source "
    "relation subject superlative synonym tail target term text thing to translation value "
    "verb whole word".split()
)


def position(rows: list[Row], start: int, place: Place, layout: Layout) -> int | None:
    """Which row is the header, if any. `start` is the first with more than one field."""
    if layout.header is False:
        return None
    first = rows[start]
    at = next((n for n, row in enumerate(rows) if layout.is_header(row)), None)
    if at is not None:
        if layout.named or all(len(row.filled) < len(rows[at].filled) for row in rows[:at]):
            return at
        raise RelinError(
            f"{place.at(rows[at].line)}: {rows[at]} looks like the header, but {place.unit} "
            f"{first.line} above it looks like a pair. Delete what is above the header, or pass "
            "--no-header if every row is a pair, or name the columns with --head-column and "
            "--tail-column."
        )
    if layout.named:
        return start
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
    refuse_likely_header(rows[start:], place)
    return None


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


def refuse_likely_header(rows: list[Row], place: Place) -> None:
    """Stop at a first row of labels or the file's name, or in capitals above lower-case rows."""
    first, *others = rows
    in_capitals = all(field[0].isupper() for field in first.fields if field)
    if _is_labels(first, place) or (
        in_capitals and "".join(field for row in others for field in row.fields).islower()
    ):
        raise RelinError(
            f"{place.at(first.line)}: {first} could name the columns or be a pair. Pass --header "
            "or --no-header (header=True or False in Python), or call the columns 'head' and "
            "'tail'."
        )


def note_first_pair(rows: list[Row], start: int, place: Place, guesses: Guesses) -> None:
    title = f", and what is above it as a title ({rows[0]})" if start else ""
    guesses.add(
        "no header below a title" if start else "no header",
        f"{place.at(rows[start].line)}: read {rows[start]} as a pair{title}. Pass --header if it "
        "names the columns, or --no-header to confirm.",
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
