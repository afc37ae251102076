"""Read word vectors that NumPy saved: an .npz, or an .npy with a list of words beside it."""

import io
import json
import re
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from relin.embeddings.vector_formats import Source, is_plain, opened
from relin.embeddings.vector_table import VectorTable, decoded, paired
from relin.errors import RelinError

WORD_LIST = r"(vocab|words)(\.txt|\.json|\.npy)?"


def read_npz(source: Source) -> VectorTable:
    with opened(source) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return from_archive(archive, source)


def from_archive(archive: Mapping[str, np.ndarray], source: object) -> VectorTable:
    """An archive holds an array of words and a matrix, or one vector under each word."""
    try:
        arrays = {name: np.asarray(array) for name, array in archive.items()}
    except ValueError as error:
        raise _unreadable(source, error) from None
    texts = [array for array in arrays.values() if array.ndim == 1 and array.dtype.kind in "US"]
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(texts) == len(matrices) == 1:
        return paired(texts[0].tolist(), matrices[0], source)
    if not texts and not matrices:
        return VectorTable(list(arrays), list(arrays.values()))
    held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:10])
    raise RelinError(
        f"{source}: expected one array of words and one matrix, got {held}. Save them with "
        "np.savez(path, words=words, vectors=vectors)."
    )


def read_npy(source: Source) -> VectorTable:
    vectors, word_list = _array(source), word_list_of(source)
    if vectors.ndim != 2:
        raise RelinError(f"{source}: expected one row for each word, got shape {vectors.shape}.")
    return paired(_words(word_list, len(vectors)), vectors, f"{source} with {word_list.name}")


def word_list_of(source: Source) -> Source:
    """The file beside an .npy that names its rows. One named after it comes before the others."""
    stem = source.name[: source.name.lower().rindex(".npy")]
    folder = cast(Source, source.parent)
    beside = [file for file in folder.iterdir() if file.name != source.name]
    for pattern in [rf"{re.escape(stem)}[._-]{WORD_LIST}", rf"{re.escape(stem)}\.txt", WORD_LIST]:
        found = [f for f in beside if re.fullmatch(pattern, f.name, re.I) and f.is_file()]
        if len(found) > 1:
            names = " and ".join(sorted(file.name for file in found))
            raise RelinError(f"{source} has several word lists beside it, {names}. Keep one.")
        if found:
            return found[0]
    raise RelinError(
        f"{source} holds no words. List them beside it in {stem}.vocab, one a line, in the order "
        "of the rows."
    )


def _words(source: Source, rows: int) -> Any:
    if source.name.lower().endswith(".npy"):
        return _array(source).tolist()
    if source.name.lower().endswith(".json"):
        try:
            return json.loads(source.read_bytes())
        except ValueError as error:
            raise RelinError(f"The word list {source} is not valid JSON: {error}.") from None
    words = [decoded(line.strip()) for line in source.read_bytes().rstrip().splitlines()]
    if len(words) != rows:  # otherwise an empty line is a token, with a row of its own
        words = [word for word in words if word]
    if all(re.fullmatch(r"\S+\s+-?[\d.]+", word) for word in words):  # `word count`, as in GloVe's
        return [word.split()[0] for word in words]
    return words


def _array(source: Source) -> np.ndarray:
    try:
        if is_plain(source):
            return np.lib.format.open_memmap(str(source), mode="r")
        with opened(source) as file:  # given the file, NumPy would read its compressed bytes
            return np.lib.format.read_array(io.BytesIO(file.read()), allow_pickle=False)
    except ValueError as error:
        raise _unreadable(source, error) from None


def _unreadable(source: object, error: ValueError) -> RelinError:
    if "object" not in str(error).lower():
        return RelinError(f"Cannot read vectors from {source}: {str(error).rstrip('.')}.")
    return RelinError(
        f"{source} holds Python objects as a pickle, which relin does not open, since that can "
        "run any code. Save the words as np.array(words, dtype=str), and the vectors as a matrix."
    )
