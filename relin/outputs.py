"""Write a user's files: whole or not at all, and only over what relin itself wrote.

A hidden record beside them has the checksum of each.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from relin.errors import RelinError
from relin.relations import would_read
from relin.storage import atomic

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
RECORD = ".relin-files.json"  #: lists the files that relin wrote into a folder


def write(path: Path, content: bytes) -> None:
    """Write a file. If that fails, as on a full disk, the old one is left as it was."""
    path = path.expanduser()
    try:
        if _is_stream(path):
            path.write_bytes(content)
            return
        target = path.resolve()  # through a link, to the file that it names
        with atomic(target) as scratch:
            scratch.write_bytes(content)
            if target.exists():
                shutil.copymode(target, scratch)
    except OSError as error:
        raise RelinError(f"Cannot write {path}: {error.strerror or error}.") from None


def to_csv(table: pd.DataFrame, path: str | os.PathLike | None = None) -> str:
    """Give a table as CSV, and also write it to `path` if one is given.

    A text that a spreadsheet would run as a formula gets an apostrophe in front.

    Example:
        >>> import pandas as pd
        >>> relin.to_csv(pd.DataFrame({"word": ["cat", "-ing"]})).split()
        ['word', 'cat', "'-ing"]
    """
    safe = table.rename(columns=_inert)
    for column in safe.select_dtypes(exclude=["number", "bool", "boolean"]):
        safe[column] = pd.Series([_inert(v) for v in safe[column]], safe.index, dtype=object)
    text = safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")
    if path is not None:
        write(Path(path), text.encode())
    return text


def _inert(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula else value


def check(target: Path, source: Any = None) -> None:
    """Refuse a target of `save` before the work is done, and make its folder."""
    if _is_stream(target := target.expanduser()):
        return
    if target.is_dir():
        raise RelinError(f"{target} is a folder. Choose a file.")
    refuse_in_source(target, source)
    require_own(target.parent, [target.name], record_of(target.name))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
        if target.exists():
            target.open("ab").close()
    except OSError as error:
        raise RelinError(f"Cannot write {target}: {error.strerror or error}.") from None


def refuse_in_source(target: Path, source: Any) -> None:
    if would_read(source, target):
        raise RelinError(
            f"{target} is the input itself or lies in the source, so the next run would read it as "
            "relations. Write somewhere else."
        )


def _is_stream(path: Path) -> bool:
    """Whether this is a stream, such as /dev/stdout or a pipe, which holds nothing to lose."""
    is_descriptor = path.absolute().as_posix().startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def require_own(folder: Path, names: Iterable[str], record_name: str = RECORD) -> None:
    """Refuse to replace any of these files but one that is just as relin wrote it."""
    record = _record(folder / record_name)
    for name in names:
        path = folder / name
        if path.is_file() and path.stat().st_size and not _is_unchanged(path, record.get(name)):
            raise RelinError(
                f"{path} would be lost: relin has no record of writing it as it now is. Move or "
                "delete it, or write somewhere else with --csv, --figure or -o."
            )


def record_of(name: str) -> str:
    """The name of the hidden record that lies beside a file, or beside a run's files."""
    return f".relin-{name}.json"


def is_own(path: Path) -> bool:
    """Whether a file is just as `save` wrote it."""
    return _is_unchanged(path, _record(path.parent / record_of(path.name)).get(path.name))


def save(path: Path, content: bytes) -> None:
    """Write a command's output, and record it as relin's, so that a rerun may replace it."""
    if _is_stream(path := path.expanduser()):
        write(path, content)
    else:
        add(path.parent, {path.name: content}, record_of(path.name))


def add(folder: Path, files: Mapping[str, bytes], record_name: str = RECORD) -> None:
    """Write these files, and record them as relin's. No file of the user's is replaced."""
    new = [name for name in files if not _is_unchanged(folder / name, _checksum(files[name]))]
    require_own(folder, new, record_name)
    record = _record(folder / record_name)
    before = record.copy()
    try:
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write(folder / name, content)
            record[name] = _checksum(content)
    finally:  # so that a run that was stopped can be repeated
        if record != before:
            write(folder / record_name, json.dumps(record, indent=0).encode())


def refill(folder: Path, files: Mapping[str, bytes], record_name: str = RECORD) -> None:
    """`add` these files. Remove those of the last time that are not among them, and no other."""
    add(folder, files, record_name)
    record = _record(folder / record_name)
    for name in record.keys() - files.keys():
        path, checksum = folder / name, record.pop(name)
        if path.resolve().is_relative_to(folder.resolve()) and _is_unchanged(path, checksum):
            path.unlink()
    write(folder / record_name, json.dumps(record, indent=0).encode())


def _record(path: Path) -> dict[str, str]:
    """By name, the checksum of each file that relin wrote. A damaged record lists none."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _is_unchanged(path: Path, checksum: str | None) -> bool:
    return path.is_file() and _checksum(path.read_bytes()) == checksum


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
