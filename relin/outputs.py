"""Write a user's files: whole or not at all, and never over an input or a file of their own."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from relin.errors import RelinError, warn
from relin.relations import would_read
from relin.storage import atomic

INPUT_VARIABLES = ("RELIN_BATS", "RELIN_GLOVE")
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


def check(target: Path, source: Any, inputs: Any) -> None:
    """Refuse a target before the work is done, not after. It makes the target's folder.

    `source` names the relations. `inputs` holds the paths of other inputs among any other values.
    """
    target = target.expanduser()
    if _is_stream(target):
        return
    if target.is_dir():
        raise RelinError(f"{target} is a folder. Choose a file.")
    in_source = source is not None and would_read(source, target)
    if target.exists() and (in_source or _is_input(target, inputs)):
        raise RelinError(f"{target} is the input itself, and would be lost. Write somewhere else.")
    if in_source:
        warn(f"{target} lies in the source, so the next run would read it as relations.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
        if target.exists():
            target.open("ab").close()
    except OSError as error:
        raise RelinError(f"Cannot write {target}: {error.strerror or error}.") from None


def _is_stream(path: Path) -> bool:
    """Whether this is a stream, such as /dev/stdout or a pipe, which holds nothing to lose."""
    is_descriptor = path.absolute().as_posix().startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def _is_input(target: Path, inputs: Any) -> bool:
    """Whether it is one of these files, or lies in one of these folders."""
    places = [target, *target.resolve().parents]
    given = paths([inputs, [os.environ.get(name) for name in INPUT_VARIABLES]])
    return any(path.samefile(place) for path in given for place in places)


def paths(value: Any) -> Iterator[Path]:
    """The files and folders that are named anywhere within a value."""
    if isinstance(value, Mapping):
        yield from paths(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from paths(item)
    elif isinstance(value, str | os.PathLike) and str(value):
        path = os.path.expanduser(value)  # noqa: PTH111  (unlike pathlib's, they never raise)
        if os.path.exists(path):  # noqa: PTH110
            yield Path(path)


def refill(folder: Path, files: Mapping[str, bytes], record_name: str = RECORD) -> None:
    """Write these files. Remove those of the last time that are not among them, and no other."""
    before = {}
    with suppress(OSError, ValueError, TypeError):  # with no sound record, nothing is removed
        before = dict(json.loads((folder / record_name).read_bytes()))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, content)
    for name, checksum in before.items():
        path = folder / name
        is_stale = name not in files and path.resolve().is_relative_to(folder.resolve())
        if is_stale and path.is_file() and _checksum(path.read_bytes()) == checksum:
            path.unlink()
    record = {name: _checksum(content) for name, content in files.items()}
    write(folder / record_name, json.dumps(record, indent=0).encode())


def contents(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
