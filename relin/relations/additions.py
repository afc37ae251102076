"""What relin adds to BATS's 40 relations: prompts, words as written, and the cross pairs."""

import csv
import re
from dataclasses import replace
from functools import cache

from relin.relations.relation import Relation, Spelling
from relin.storage import DATA, digest

BATS_HEADS = 50  #: of each relation


@cache
def _rows(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _rows_of(code: str, name: str) -> list[dict[str, str]]:
    return [row for row in _rows(name) if row["relation"] == code]


def annotated(relation: Relation, code: str) -> Relation:
    """A relation of BATS or of the extension, with the prompts and spellings of its code."""
    prompts = tuple(row["prompt"] for row in _rows_of(code, "prompts.csv"))
    heads = _spellings(code, "head", relation.heads)
    tails = _spellings(code, "tail", relation.tails)
    return replace(relation, prompts=prompts, spellings=(*heads, *tails))


def annotated_if_bats(relation: Relation) -> Relation:
    """Its pairs decide whether it is BATS's, since a user's own file may be named E01 too."""
    if len(relation.heads) != BATS_HEADS:
        return relation
    checksum = digest([[word.replace("_", " ") for word in pair] for pair in relation.pairs])
    codes = {row["checksum"]: row["relation"] for row in _rows("bats-checksums.csv")}
    return annotated(relation, codes[checksum]) if checksum in codes else relation


def with_cross_pairs(relation: Relation, *, keep_underscores: bool) -> Relation:
    """Append the true pairs that have a word from each half of the extended BATS."""
    name = f"extension-cross/{relation.name}.csv"
    if not (DATA / name).exists():
        return relation
    space = "_" if keep_underscores else " "
    cross = [
        (row["head"].replace(" ", space), row["tail"].replace(" ", space)) for row in _rows(name)
    ]
    return replace(relation, pairs=(*relation.pairs, *cross))


def _spellings(code: str, side: str, words: tuple[str, ...]) -> list[Spelling]:
    (rules,) = _rows_of(code, "spelling.csv")
    exceptions = {
        row["written"].lower(): row["written"]
        for row in _rows_of(code, "spelling-exceptions.csv")
        if row["side"] == side
    }
    spellings = []
    for word in words:
        spaced = word.replace("_", " ")
        usual = _as_name(spaced) if rules[f"{side}s"] == "name" else spaced
        written = exceptions.get(spaced, usual)
        if "_" in word:
            written = written.replace(" ", "_")
        if written != word:
            spellings.append(Spelling(side, word, written))
    return spellings


def _as_name(word: str) -> str:
    """A capital at the start, and after each space or hyphen."""
    return re.sub(r"(?:^|[ -])\w", lambda start: start[0].upper(), word)
