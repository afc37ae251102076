"""The sets that relin downloads: each from a pinned commit, and against shipped checksums."""

import csv
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import quote

from relin.errors import RelinError
from relin.storage import DATA, cache_folder, download


@dataclass
class Download:
    title: str
    url: str  #: of the folder that holds its files
    index: str  #: a file of `DATA`, with the path and the sha256 of each
    checksum: str  #: `RelationSet.checksum` of the whole set
    variable: str  #: the variable of the environment that names a local copy
    home: str  #: where a user gets such a copy

    def own_copy(self) -> Path | None:
        """The folder or zip that the variable names, if it is set."""
        if not (local := os.environ.get(self.variable)):
            return None
        if not (path := Path(local).expanduser()).exists():
            raise RelinError(f"{self.variable} names {local!r}, which does not exist.")
        return path

    @property
    def place(self) -> Path:
        """The user's own copy, or else the folder of the download."""
        return self.own_copy() or cache_folder("downloads", self.title.replace(" ", "_"))

    def locate(self) -> Path:
        """Return its place, once any missing file has been downloaded to it."""
        remedy = (
            f"Get it from {self.home} and set {self.variable} to its folder or zip, or use the "
            "source 'extension', which ships with relin."
        )
        for row in [] if self.own_copy() else shipped_rows(self.index):
            url, path = self.url + quote(row["path"]), self.place / row["path"]
            download(url, row["sha256"], path, what=self.title, remedy=remedy, bar=False)
        return self.place


DOWNLOADS = {
    "bats": Download(
        title="BATS 3.0",
        url="https://raw.githubusercontent.com/bootphon/measuring-regularities-in-word-embeddings/"
        "869f33a0e6aa7161e10d921bd774a54d28faab08/BATS_3.0/",
        index="bats-index.csv",
        checksum="daa757213baec304935aa5ae669140b4584efbae86c76dbdceba79415051011c",
        variable="RELIN_BATS",
        home="https://vecto.space/projects/BATS/",
    ),
    "hernandez": Download(
        title="Hernandez et al. 2024",
        url="https://raw.githubusercontent.com/evandez/relations/"
        "1b9ec3cf2b8368e42bde7e80fcef384312a6ec07/data/",
        index="hernandez-index.csv",
        checksum="8e229abaa5f33d133430c073dcb1c76e50cd8f398538e579b2df27ea6a2fd103",
        variable="RELIN_HERNANDEZ",
        home="https://github.com/evandez/relations/tree/main/data",
    ),
}


@cache
def shipped_rows(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
