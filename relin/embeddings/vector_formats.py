"""Parse the formats of GloVe, word2vec and fastText. A file's first bytes say which it has."""

import re
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from statistics import mode
from typing import IO

import numpy as np
from smart_open.compression import compression_wrapper

from relin import progress
from relin.embeddings.vector_table import Subwords, VectorTable, decoded
from relin.errors import RelinError

#: A file on disk, or in a zip.
Source = Path | zipfile.Path

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
SAMPLE_BYTES, SAMPLE_LINES = 2**20, 20
PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
FASTTEXT_START = struct.pack("<i", 793712314)
#: Of fastText's header, the dimension, the number of subword vectors and the number of words.
FASTTEXT_SIZES = struct.Struct("<8x i 28x i 24x i")
#: A text file may have one line that cannot be read for each this many that can.
LINES_PER_BROKEN_LINE = 1000


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed if its name says so."""
    with source.open("rb") as raw, compression_wrapper(raw, "rb", filename=source.name) as file:
        yield file


def is_plain(source: Source) -> bool:
    """Whether the file lies on disk as it is read, so that NumPy can read or map it itself."""
    return isinstance(source, Path) and source.suffix.lower() not in COMPRESSED_SUFFIXES


def parse(source: Source) -> VectorTable:
    with opened(source) as file:
        start = file.read(SAMPLE_BYTES)
    if start.startswith(PICKLE_STARTS):
        raise RelinError(
            f"{source} is a pickle, which relin does not open, since that can run any code. If you "
            "trust it, load it in Python and give relin the object as the model. For a file that "
            f"gensim saved: gensim.utils.SaveLoad.load({str(source)!r})."
        )
    if start.startswith(FASTTEXT_START):
        return _fasttext(source, start)
    header = re.match(rb"(?:\xef\xbb\xbf)?\s*(\d+)[ \t]+(\d+)[ \t]*(?:\r\n?|\n|\Z)", start)
    if not header:
        return _text(source, _usual_width(start), promised=None)
    count, dim = int(header[1]), int(header[2])
    if _is_binary(start[header.end() :], dim):
        return _word2vec_binary(source)
    return _text(source, dim, promised=count)


def _is_binary(body: bytes, dim: int) -> bool:
    """Whether what follows word2vec's header is binary. Names mislead: `x.gz`, `x.bin.txt`."""
    if any(_row(line, dim) for line in body.splitlines()[:SAMPLE_LINES]):
        return False
    # A damaged text file must not pass for binary either: any four bytes are a float.
    first_vector = body.partition(b" ")[2][: 4 * dim]
    return not re.fullmatch(rb"[\s -~]*", first_vector)


def _word2vec_binary(source: Source) -> VectorTable:
    from gensim.models import KeyedVectors

    with nullcontext(source) if isinstance(source, Path) else _unpacked(source) as path:
        keyed = KeyedVectors.load_word2vec_format(
            str(path.resolve()), binary=True, unicode_errors="backslashreplace"
        )
    words = [word for word in keyed.index_to_key if word is not None]  # None for each duplicate
    return VectorTable(words, keyed.vectors[: len(words)])


def _fasttext(source: Source, start: bytes) -> VectorTable:
    from gensim.models.fasttext import load_facebook_vectors

    # Of a compressed file, gensim would take the compressed bytes for the vectors.
    with nullcontext(Path(str(source))) if is_plain(source) else _unpacked(source) as path:
        dim, buckets, count = FASTTEXT_SIZES.unpack_from(start)
        # gensim never returns from a file that ends among its words.
        if path.stat().st_size < 4 * dim * (buckets + count):
            raise ValueError("it is cut short, or is a quantised fastText model (.ftz)")
        keyed = load_facebook_vectors(str(path.resolve()))
    return VectorTable(keyed.index_to_key, keyed.vectors, Subwords.of(keyed))


@contextmanager
def _unpacked(source: Source) -> Iterator[Path]:
    """A plain copy for gensim, which reads only from a path."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "vectors.bin")
        with opened(source) as file, path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield path


def _text(source: Source, dim: int, promised: int | None) -> VectorTable:
    """Read lines of `word 0.1 0.2 ...`, after the header if that promised a number of them.

    gensim's text reader refuses words with spaces, and is several times slower.
    """
    words: list[str] = []
    rows = []
    broken, first_broken = 0, ""
    with opened(source) as file:
        lines = _lines(progress.bar(file, source.name, unit=" words", delay=2))
        if promised is not None:
            next(lines)
        for number, line in lines:
            if row := _row(line, dim):
                words.append(row[0])
                rows.append(row[1])
                continue
            broken += 1
            fault = (
                f"line {number}: expected a word and {dim or 'some'} numbers, with spaces between "
                f"them and in UTF-8, got {line[:60]!r}"
            )
            first_broken = first_broken or fault
            if words and not line.endswith((b"\n", b"\r")):
                raise RelinError(f"{source}, {fault}. The file may be cut short.")
            if broken > 100 + len(words) / LINES_PER_BROKEN_LINE:  # no need to read on
                break
    if broken > len(words) / LINES_PER_BROKEN_LINE:
        raise RelinError(f"{source}, {first_broken}.")
    if not words or (promised is not None and not 0 <= promised - len(words) <= broken):
        expected = "" if promised is None else f"; its first line promises {promised:,}"
        raise RelinError(f"{source} holds {len(words):,} vectors{expected}.")
    note = f"{broken:,} of its lines could not be read, first {first_broken}" if broken else ""
    return VectorTable(words, np.array(rows), note=note)


def _lines(file: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """The lines that are not empty, with their numbers. A carriage return ends one too."""
    lines = (line for chunk in file for line in chunk.splitlines(keepends=True))
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _row(line: bytes, dim: int) -> tuple[str, np.ndarray] | None:
    """A line's word and numbers, if it has them. Counted from the right: a word may hold spaces."""
    fields = line.rsplit(None, dim)
    if len(fields) == dim and line[:1].isspace():  # the token is itself a space, or is empty
        fields.insert(0, b"")
    if not dim or len(fields) != dim + 1:
        return None
    word = decoded(fields[0].strip())
    if re.search(r"\s-?\d*\.\d+(e[-+]?\d+)?$", word):  # not a word with a space: a number too many
        return None
    try:
        return word, np.array(fields[1:], dtype=np.float32)
    except ValueError:
        return None


def _usual_width(start: bytes) -> int:
    """How many numbers follow the word on most of the first lines."""
    lines = [line.split() for line in start.splitlines()[:SAMPLE_LINES]]
    widths = [len(list(takewhile(_is_number, reversed(fields[1:])))) for fields in lines]
    return mode([width for width in widths if width] or [0])


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
