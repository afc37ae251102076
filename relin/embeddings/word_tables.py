"""Recognise a table of word vectors, by its file's name or as an object, and load it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from relin.embeddings import vector_arrays, vector_files
from relin.embeddings.base import Label
from relin.embeddings.static import Static
from relin.embeddings.vector_table import Subwords, VectorTable, paired
from relin.errors import RelinError, suggest

VECTOR_SUFFIXES = (*vector_files.TABLE_SUFFIXES, ".zip", ".kv")


def names_file(name: str) -> bool:
    """Whether this is the path of a vector file, even of one that is not there."""
    path = vector_files.on_disk(Path(name).expanduser())
    return path.is_file() or (path.suffix.lower() in VECTOR_SUFFIXES and not path.is_dir())


def from_file(name: str) -> Static:
    path = Path(name).expanduser()
    file = vector_files.on_disk(path)
    if not file.is_file():
        raise RelinError(
            f"No vector file {name!r}.{suggest(file, map(str, file.parent.glob('*')))}"
        )
    return vector_files.load_file(path)


def is_table(value: Any) -> bool:
    """Whether this object holds vectors by word, and so is one model and not a list of them."""
    if isinstance(value, pd.Series):
        return not any(isinstance(item, str | os.PathLike) for item in value.iloc[:1])
    if isinstance(value, tuple | list):
        return len(value) == 2 and _is_matrix(value[1])
    if isinstance(value, Mapping | pd.DataFrame):
        return True
    return hasattr(getattr(value, "wv", value), "key_to_index")


def from_object(table: Any, name: str) -> Static:
    """Load anything that `is_table`."""
    subwords = None
    if isinstance(table, pd.DataFrame):
        table = _from_frame(table, name)
    elif isinstance(table, pd.Series):
        table = paired(table.index, table.to_numpy(), name)
    elif isinstance(table, tuple | list):
        table = paired(table[0], table[1], name)
    elif isinstance(table, np.lib.npyio.NpzFile):
        table = vector_arrays.from_archive(table, name)
    elif not isinstance(table, Mapping):  # gensim's vectors, or a model that has them
        table = getattr(table, "wv", table)
        subwords = Subwords.of(table)
    return Static(table, Label(name), subwords)


def _is_matrix(value: Any) -> bool:
    """Whether this is bare rows of numbers, which no model is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return False
    if isinstance(value, tuple | list):
        return bool(value) and _is_row(value[-1])
    return getattr(value, "ndim", 0) == 2


def _is_row(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return not any(map(np.iterable, value))
    return getattr(value, "ndim", 0) == 1


def _from_frame(frame: pd.DataFrame, name: str) -> VectorTable:
    """The words are the index, or else the only column of text, or else the columns' names."""
    if not _has_text(frame.index):
        texts = [column for column, values in frame.items() if _has_text(values)]
        if len(texts) == 1:
            frame = frame.set_index(texts[0])
        elif not texts and _has_text(frame.columns):
            frame = frame.T
        else:
            raise RelinError(
                f"{name}: expected the words as the DataFrame's index or in its only column of "
                f"text, got {len(texts)} columns of text. Name the words with set_index()."
            )
    if all(map(pd.api.types.is_numeric_dtype, frame.dtypes)):
        return paired(frame.index, frame.to_numpy(), name)
    if frame.shape[1] == 1:  # each entry is a whole vector
        return paired(frame.index, frame.iloc[:, 0].to_numpy(), name)
    others = list(frame.select_dtypes(exclude="number").columns)
    raise RelinError(
        f"{name}: expected only numbers beside the DataFrame's words, or one column of vectors, "
        f"got other values in {others!r:.80}."
    )


def _has_text(values: pd.Index | pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(values) and any(isinstance(v, str) for v in values)
