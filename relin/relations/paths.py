"""Which paths a source reads, so that no command writes over its own input."""

import os
from pathlib import Path

from relin.relations import bats, files, named
from relin.relations.sources import Source


def source_files(source: Source) -> list[Path]:
    """The files that `load_relations` would read. Nothing is opened or downloaded.

    A zip is one file, and relations in memory have none.
    """
    found = []
    for root in _roots(source):
        if root.is_dir():
            chosen, _ = files.choose(_contents(root))
            found += chosen
        else:
            found.append(root)
    if _is_downloaded(source):
        found += [bats.download_folder() / row["path"] for row in bats.index().values()]
    return list(dict.fromkeys(found))


def would_read(source: Source, path: str | os.PathLike) -> bool:
    """Whether `load_relations` reads `path`, by any link, or would once it had been written."""
    path = Path(path).expanduser()
    if any(_same(path, file) for file in source_files(source)):
        return True
    # If it is a link, a writer may either replace it or follow it.
    targets = {path.parent.resolve() / path.name, path.resolve()}
    folders = [root for root in _roots(source) if root.is_dir()]
    return any(_would_join(folder, target) for folder in folders for target in targets)


def _roots(source: Source) -> list[Path]:
    """The files, folders and zips that a source stands for."""
    if not isinstance(source, str | os.PathLike) or source == "":
        return []
    if not named.is_named(source):
        return [Path(source).expanduser()]
    return [
        (bats.own_copy() or bats.download_folder()) if part == "bats" else named.SHIPPED[part]
        for part in named.parts(source)
    ]


def _is_downloaded(source: Source) -> bool:
    return named.is_named(source) and "bats" in named.parts(source) and not bats.own_copy()


def _contents(folder: Path) -> list[Path]:
    return [child for child in files.below(folder) if isinstance(child, Path)]


def _same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def _would_join(folder: Path, target: Path) -> bool:
    """Whether a file at the absolute path `target` would be among those read from `folder`."""
    contents = _contents(folder)
    chosen, _ = files.choose([*contents, target])
    if target not in chosen:
        return False
    # A folder inside may be a link to another place.
    for place in [folder, *(child for child in contents if child.is_dir())]:
        if target.is_relative_to(place.resolve()):
            parts = target.relative_to(place.resolve()).parts
            if not any(files.NOT_RELATIONS.match(part) for part in parts):
                return True
    return False
