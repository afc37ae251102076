"""Turn a table with one pair to a row into relations."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from relin.errors import RelinError
from relin.relations.layout import (
    OTHER_SHAPES,
    QUESTIONS,
    Columns,
    Layout,
    Place,
    Table,
    are_numbers,
    find_columns,
    find_header,
    identifier_among,
    key,
    quoted,
    require_first_pair,
)
from relin.relations.relation import Relation, tidy_cell
from relin.relations.selection import group_key, is_rating, meant

SECTIONS = ("relation", "type", "category", "section")  #: They name an analogy's relation.
#: Keys under which a JSON object holds its text, as in {"target_true": {"str": "Paris"}}.
TEXT_KEYS = ("str", "text", "name", "label")
IN_SHEETS = "A merged cell fills its first row only, and a formula needs its saved value. "


def as_table(frame: pd.DataFrame, place: Place) -> Table:
    """Make each cell a text, and drop the empty rows. The index must have their numbers."""
    texts = {n: list(map(_text, frame.iloc[:, n])) for n in range(frame.shape[1])}
    cells = pd.DataFrame(texts, frame.index, dtype=object)
    if (cells := cells[cells.ne("").any(axis=1)]).empty:
        raise RelinError(f"{place.where} holds no pairs.")
    return Table(cells, place)


def _text(value: Any) -> str | tuple:
    if isinstance(value, bytes):  # as older Parquet files hold text
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return tidy_cell(value)
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_text, value))
    if isinstance(value, dict | set):
        return ()
    if isinstance(value, bool | np.bool_):
        return json.dumps(bool(value))
    return "" if pd.isna(value) else tidy_cell(str(value))


def from_frame(frame: pd.DataFrame, place: Place, layout: Layout) -> list[Relation]:
    """The relations in a frame whose columns have names. Those of nested JSON are paths."""
    table = as_table(frame, place).titled(map(str, frame.columns))
    last_names = [key(_last_name(name)) for name in table.names]
    if not layout.is_header(table.names) or any("." in name for name in layout.named):
        table = replace(table, keys=last_names)
    return _from_named(table, layout)


def _last_name(path: str) -> str:
    *above, last = path.split(".")
    return above[-1] if last in TEXT_KEYS and len(above) > 1 else last or path


def from_rows(frame: pd.DataFrame, place: Place, layout: Layout) -> list[Relation]:
    """The relations in some rows, which may start with a title and a header."""
    table = as_table(frame, place)
    cells, is_wide = table.cells, table.cells.ne("").sum(axis=1) > 1
    first = f"{place.at(cells.index[0])}: {table.top}"
    if not is_wide.any():
        raise RelinError(
            f"{first} has one cell. Expected a head and a tail, with a comma, semicolon or tab "
            "between them."
        )
    if (above := find_header(table, layout)) is not None:
        return _from_named(_below_header(table, above, layout), layout)
    table = replace(table, cells=cells.iloc[is_wide.argmax() :])
    found = find_columns(table, layout)
    if is_wide.iloc[0]:
        if layout.header is None:
            require_first_pair(table, found)
    elif layout.header is None:
        raise RelinError(
            f"{first} has one cell, and could be a title or a broken pair. Mend it if it is a "
            f"pair. To skip it, say whether {table.top} names the columns: --header or --no-header "
            "(header=True or False in Python)."
        )
    else:
        place.guess("title", f"{first} has one cell; it is read as a title.")
    return _collected(table, found, layout)


def _below_header(table: Table, above: int, layout: Layout) -> Table:
    """The rows that are not the header again, as they are where files were joined end to end."""
    place, table = table.place, table.titled(table.cells.iloc[above])
    body, named = table.cells.iloc[above + 1 :], [n for n, name in enumerate(table.keys) if name]
    again = body
    for column in named:
        again = again.loc[[key(cell) == table.keys[column] for cell in again[column]]]
    if len(named) > 2:
        body = body.drop(again.index)
    elif len(again) and layout.header is None:
        raise RelinError(
            f"{place.at(again.index[0])}: {table.top} could be the header again, or a pair. Delete "
            f"the {place.unit}, or pass --header to read it as a pair."
        )
    if body.empty:
        raise RelinError(f"{place.where} has a header and no pairs.")
    return replace(table, cells=body)


def _from_named(table: Table, layout: Layout) -> list[Relation]:
    """A table of analogy questions first gets two rows for each."""
    question = next((names for names in QUESTIONS if set(names) <= set(table.keys)), None)
    if question and not (layout.head_column or layout.tail_column):
        a, b, c, d = map(table.keys.index, question)
        cells = pd.concat([table.cells, table.cells.rename(columns={a: c, b: d, c: a, d: b})])
        cells[[c, d]] = ""
        renamed = {a: "head", b: "tail", c: "", d: ""}
        if not layout.relation_column:
            sections = [table.keys.index(name) for name in SECTIONS if name in table.keys]
            renamed |= dict.fromkeys(sections[:1], "relation")
        names = [renamed.get(column, name) for column, name in enumerate(table.names)]
        table = replace(table, cells=cells.sort_index(kind="stable")).titled(names)
    return _collected(table, find_columns(table, layout), layout)


def _collected(table: Table, found: Columns, layout: Layout) -> list[Relation]:
    """The relations in the rows that are meant. Names that differ only in case are one."""
    with_prompts = [column for column in table.prompt_columns() if column not in found]
    cells = table.cells
    for column in (found.head, found.tail, *with_prompts):
        cells = cells.explode(column)  # a list has a row for each item
    table = meant(replace(table, cells=cells.astype(object).fillna("")), found, layout)
    _require_whole_rows(table, found, layout)

    cells, place, relations = table.cells, table.place, []
    names = [place.name] * len(cells) if found.relation is None else cells[found.relation]
    groups: dict[str, str] = {}  # the first spelling of each
    for _, rows in cells.groupby(np.array([name.casefold() for name in names], object), sort=False):
        own = [] if found.group is None else filter(None, rows[found.group])
        group, *others = {groups.setdefault(group_key(each), each) for each in own} or [""]
        prompts = [prompt for prompt in rows[with_prompts].to_numpy().flat if prompt]
        relation = Relation(
            place.name if found.relation is None else rows[found.relation].iloc[0],
            zip(rows[found.head], rows[found.tail], strict=True),
            group="" if others else group,
            prompts=place.prompts_among(prompts),
        )
        relations.append(relation)
    return relations


def _require_whole_rows(table: Table, found: Columns, layout: Layout) -> None:
    """Refuse a row that lacks a part, or that has more cells than the table has columns."""
    cells, place = table.cells, table.place
    is_sheet = ", sheet " in place.where
    for role, column in list(zip(Columns._fields, found, strict=True))[:3]:
        if column is not None and len(rows := cells[~cells[column].map(_is_word)]):
            raise RelinError(
                f"{place.at(rows.index[0])}: {quoted(rows.iloc[0])} has no {role}. Expected a text "
                f"in the column {table.name(column)!r} of every row. {IN_SHEETS * is_sheet}"
                f"{OTHER_SHAPES}"
            )
    if table.names:
        last = max(column for column, name in enumerate(table.names) if name or not column)
    else:
        lasts = cells.ne("").iloc[:, ::-1].idxmax(axis=1)
        last = max(lasts.mode()[0], lasts.iloc[0] if any(layout.columns) else 0)
    width = max(last, *(column for column in found if column is not None)) + 1
    beyond = cells.iloc[:, width:]
    # Each rater's own rating may follow the last column.
    is_rated = any(map(is_rating, table.names)) and are_numbers(map(str, beyond.to_numpy().flat))
    if len(rows := cells[beyond.ne("").any(axis=1)]) and not is_rated:
        quote = "quote a text that holds the separator, " if place.unit == "line" else ""
        raise RelinError(
            f"{place.at(rows.index[0])}: {quoted(rows.iloc[0])} has more than the {width} columns "
            f"of the table. Name every column in a header, {quote}and give each tail its own row."
        )


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and cell != ""


def refuse_identifiers(relations: Iterable[Relation], where: str, layout: Layout) -> None:
    """Stop at heads or tails that are addresses or identifiers, unless the user means them."""
    for relation in [] if layout.keep_identifiers else relations:
        if word := identifier_among(relation.heads) or identifier_among(relation.tails):
            raise RelinError(
                f"{where}: expected words, got {word[:80]!r}, which looks like an address or an "
                "identifier. Put labels in the place of such entries, or choose columns of labels "
                "with --head-column and --tail-column. If the model is to read them as they are, "
                "pass --keep-identifiers (keep_identifiers=True in Python)."
            )
