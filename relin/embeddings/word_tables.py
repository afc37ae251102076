"""Recognise a table of word vectors, by its file's name or as an object, and load it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relin.embeddings import vector_files
from relin.embeddings.base import Label
from relin.embeddings.static import Static
from relin.errors import RelinError, suggest

VECTOR_SUFFIXES = (".txt", ".vec", ".bin", ".gz")


def names_file(name: str) -> bool:
    """Whether this is the path of a vector file, even of one that is not there."""
    path = Path(name).expanduser()
    return path.is_file() or (path.suffix in VECTOR_SUFFIXES and not path.is_dir())


def from_file(name: str) -> Static:
    path = Path(name).expanduser()
    if not path.is_file():
        raise RelinError(
            f"No vector file {name!r}.{suggest(name, map(str, path.parent.glob('*')))}"
        )
    return vector_files.load_file(path)


def is_table(value: Any) -> bool:
    """Whether this object holds vectors by word."""
    return isinstance(value, Mapping) or hasattr(value, "key_to_index")


def from_object(table: Any, name: str) -> Static:
    return Static(table, Label(name))
