"""BATS 3.0 (Gladkova, Drozd and Matsuoka, 2016): its format, and what relin adds.

Its licence is unclear, so relin ships only an index of its files: path, checksum and a title. To
its 40 relations relin adds prompts, words as they are written, and pairs across the two halves.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from relin.errors import RelinError
from relin.relations.downloads import shipped_rows
from relin.relations.relation import Relation, Spelling, tidy
from relin.storage import DATA, digest

GROUPS = {"I": "Inflectional", "D": "Derivational", "E": "Encyclopedic", "L": "Lexicographic"}
FILE_NAME = re.compile(r"([A-Za-z]+\d+)\s*\[(.*)\]")
BATS_HEADS = 50  #: of each relation


@cache
def index() -> dict[str, dict[str, str]]:
    """The path, sha256 and title of each BATS file, by code."""
    return {row["relation"]: row for row in shipped_rows("bats-index.csv")}


def entries(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The line number, head and alternatives of each line. A malformed line has no head."""
    lines = {n: re.sub(r" */ *", "/", t) for n, t in enumerate(text.split("\n"), 1) if tidy(t)}
    # With tabs about, a space may be part of a word, and a first line without one may be a title.
    with_tabs = [line for line in lines.values() if "\t" in line]
    has_phrases = any(len(line.split()) > 2 for line in with_tabs)
    for place, (number, line) in enumerate(lines.items()):
        by_tab = "\t" in line or has_phrases or (with_tabs and not place)
        fields = [tidy(field) for field in line.strip().split("\t" if by_tab else None) if field]
        if len(fields) == 2:
            yield number, fields[0], fields[1].split("/")
        else:
            yield number, "", []


def identify(stem: str) -> tuple[str, str, str]:
    """The name, group and title that a file name such as `E02 [country - language]` gives."""
    named = FILE_NAME.fullmatch(stem)
    code, label = (named[1], named[2]) if named else (stem, stem)
    if code not in index():
        return code, "", label
    is_original = Path(index()[code]["path"]).stem == stem
    return code, GROUPS[code[0]], index()[code]["title"] if is_original else label


def parse(text: str, stem: str, where: str, *, keep_underscores: bool = False) -> Relation:
    """Read lines of `head<TAB>tail/tail`, in which `_` stands for a space."""
    pairs = []
    for number, head, tails in entries(text):
        if not keep_underscores:
            head, *tails = (tidy(word.replace("_", " ")) for word in [head, *tails])
        if not head or not any(tails):
            line = text.split("\n")[number - 1]
            raise RelinError(
                f"{where}, line {number}: expected a head, a tab and tails joined by '/', got "
                f"{line[:80]!r}. If this is a table and not a BATS file, pass --format table."
            )
        pairs += [(head, tail) for tail in tails if tail]
    if not pairs:
        raise RelinError(f"{where} holds no pairs.")
    name, group, title = identify(stem)
    named = FILE_NAME.fullmatch(stem)
    aliases = (stem, named[2]) if named else ()
    return Relation(name, pairs, group=group, title=title, aliases=aliases)


def _rows_of(code: str, name: str) -> list[dict[str, str]]:
    return [row for row in shipped_rows(name) if row["relation"] == code]


def annotated(relation: Relation, code: str) -> Relation:
    """A relation of BATS or of the extension, with the prompts and spellings of its code."""
    prompts = tuple(row["prompt"] for row in _rows_of(code, "prompts.csv"))
    heads = _spellings(code, "head", relation.heads)
    tails = _spellings(code, "tail", relation.tails)
    return replace(relation, prompts=prompts, spellings=(*heads, *tails))


def annotated_if_bats(relation: Relation) -> Relation:
    """Annotate a relation if its pairs are BATS's. A user's own file may be named E01 too."""
    if len(relation.heads) != BATS_HEADS:
        return relation
    checksum = digest([[word.replace("_", " ") for word in pair] for pair in relation.pairs])
    codes = {row["checksum"]: row["relation"] for row in shipped_rows("bats-checksums.csv")}
    return annotated(relation, codes[checksum]) if checksum in codes else relation


def with_cross_pairs(relation: Relation, *, keep_underscores: bool) -> Relation:
    """Append the true pairs that have a word from each half of the extended BATS."""
    name = f"extension-cross/{relation.name}.csv"
    if not (DATA / name).exists():
        return relation
    space = "_" if keep_underscores else " "
    cross = [
        (row["head"].replace(" ", space), row["tail"].replace(" ", space))
        for row in shipped_rows(name)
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
    """A word with a capital at its start, and after each space or hyphen."""
    return re.sub(r"(?:^|[ -])\w", lambda start: start[0].upper(), word)
