"""BATS 3.0 (Gladkova, Drozd and Matsuoka, 2016): its file format and its download.

Its licence is unclear, so relin ships only an index of its files: path, checksum and a title.
"""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import quote

from relin.errors import RelinError
from relin.relations.relation import Relation
from relin.storage import DATA, cache_folder, download

URL = (
    "https://raw.githubusercontent.com/bootphon/measuring-regularities-in-word-embeddings/"
    "869f33a0e6aa7161e10d921bd774a54d28faab08/BATS_3.0/"
)
#: `RelationSet.checksum` of BATS 3.0.
CHECKSUM = "daa757213baec304935aa5ae669140b4584efbae86c76dbdceba79415051011c"
GROUPS = {"I": "Inflectional", "D": "Derivational", "E": "Encyclopedic", "L": "Lexicographic"}
FILE_NAME = re.compile(r"([A-Za-z]+\d+)\s*\[(.*)\]")


@cache
def index() -> dict[str, dict[str, str]]:
    """The path, sha256 and title of each BATS file, by code."""
    with (DATA / "bats-index.csv").open(encoding="utf-8", newline="") as file:
        return {row["relation"]: row for row in csv.DictReader(file)}


def own_copy() -> Path | None:
    """The folder or zip that `RELIN_BATS` names, if it is set."""
    local = os.environ.get("RELIN_BATS")
    if not local:
        return None
    path = Path(local).expanduser()
    if not path.exists():
        raise RelinError(f"RELIN_BATS names {local!r}, which does not exist.")
    return path


def download_folder() -> Path:
    return cache_folder("downloads", "BATS_3.0")


def locate() -> Path:
    """The user's own copy, or else a downloaded one."""
    if path := own_copy():
        return path
    folder = download_folder()
    remedy = (
        "Get BATS 3.0 from https://vecto.space/projects/BATS/ and set RELIN_BATS to its folder "
        "or zip, or use the source 'extension', which ships with relin."
    )
    for row in index().values():
        url, path = URL + quote(row["path"]), folder / row["path"]
        download(url, row["sha256"], path, what="BATS", remedy=remedy, bar=False)
    return folder


def tidy(text: str) -> str:
    """A text without stray white space, its accents composed."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def entries(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The line number, head and alternatives of each line. A malformed line has no head."""
    separator = "\t" if "\t" in text else None  # with tabs about, a space may be part of a word
    for number, line in enumerate(text.split("\n"), 1):
        if not tidy(line):
            continue
        line = re.sub(r" */ *", "/", line.strip())
        fields = [tidy(field) for field in line.split(separator) if field]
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
