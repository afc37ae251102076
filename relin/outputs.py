"""Write a user's files: whole or not at all, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from relin.errors import RelinError, warn
from relin.relations import would_read
from relin.storage import atomic

INPUT_VARIABLES = ("RELIN_BATS", "RELIN_GLOVE")


def write(path: Path, content: bytes) -> None:
    """If this fails, as on a full disk, the old file is left as it was."""
    path = path.expanduser()
    if _is_stream(path):
        path.write_bytes(content)
        return
    target = path.resolve()  # through a link, to the file that it names
    try:
        with atomic(target) as scratch:
            scratch.write_bytes(content)
            if target.exists():
                shutil.copymode(target, scratch)
    except OSError as error:
        raise RelinError(f"Cannot write {path}: {error.strerror or error}.") from None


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
    """Such as /dev/stdout or a pipe, which cannot be replaced and holds nothing to lose."""
    is_descriptor = path.absolute().as_posix().startswith(("/dev/std", "/dev/fd/"))
    return is_descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def _is_input(target: Path, inputs: Any) -> bool:
    """Whether it is one of these files, or lies in one of these folders."""
    places = [target, *target.resolve().parents]
    given = _paths([inputs, [os.environ.get(name) for name in INPUT_VARIABLES]])
    return any(path.samefile(place) for path in given for place in places)


def _paths(value: Any) -> Iterator[Path]:
    if isinstance(value, Mapping):
        yield from _paths(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _paths(item)
    elif isinstance(value, str | os.PathLike) and str(value):
        path = os.path.expanduser(value)  # noqa: PTH111  (unlike pathlib's, they never raise)
        if os.path.exists(path):  # noqa: PTH110
            yield Path(path)
