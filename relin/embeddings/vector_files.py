"""Read word vectors from a file, which may be compressed or lie in a zip.

The formats are those of GloVe, word2vec, fastText, NumPy and safetensors, and CSV. A file that must
be parsed is kept in the cache as an array, which later runs map.
"""

import csv
import io
import json
import os
import re
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from statistics import median_low, mode
from typing import Any, cast

import numpy as np
import pandas as pd
from filelock import FileLock

from relin import progress
from relin.embeddings.embedder import Label
from relin.embeddings.static import (
    IN_PYTHON,
    Static,
    Subwords,
    VectorTable,
    counting,
    decoded,
    from_archive,
    from_frame,
    paired,
    unreadable_array,
)
from relin.errors import RelinError, suggest
from relin.storage import (
    COMPRESSED,
    DAMAGED,
    File,
    Owner,
    atomic,
    cache_folder,
    caching,
    code_digest,
    crc,
    digest,
    download,
    file_digest,
    is_compressed,
    opened,
    read_bytes,
    recall,
    remember,
    suffix,
)

GLOVE_URL = (
    "https://github.com/RaRe-Technologies/gensim-data/releases/download/"
    "glove-wiki-gigaword-300/glove-wiki-gigaword-300.gz"
)
GLOVE_CHECKSUM = "md5:29e9329ac2241937d55b852e8284e89b"
WORD_LIST = r"(vocab|words)(\.txt|\.json|\.npy)?"
#: What lies in a zip beside its tables: notes, word lists, and the hidden files of macOS.
NOT_A_TABLE = re.compile(rf"(\.|readme|licen[cs]e).*|.*\.(json|md)|(.*[._-])?{WORD_LIST}", re.I)
#: What the decompressors, NumPy and gensim raise on a damaged or unsupported file.
UNREADABLE = (
    *DAMAGED, ValueError, AssertionError, MemoryError, OverflowError, csv.Error, struct.error,
)  # fmt: skip
FRACTION = r"-?\d*\.\d+(e[-+]?\d+)?"
SAMPLE_BYTES, SAMPLE_LINES = 2**20, 20
PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
FASTTEXT_START = struct.pack("<i", 793712314)
#: Of fastText's header, the dimension, the number of subword vectors and the number of words.
FASTTEXT_SIZES = struct.Struct("<8x i 28x i 24x i")


def names_file(name: str) -> bool:
    """Whether this is the path of a vector file, even of one that is not there."""
    path = on_disk(Path(name).expanduser())
    suffixes = (*READERS, *COMPRESSED, ".zip", ".kv")
    return path.is_file() or (path.suffix.lower() in suffixes and not path.is_dir())


def from_file(name: str) -> Static:
    path = Path(name).expanduser()
    file = on_disk(path)
    if not file.is_file():
        raise RelinError(
            f"No vector file {name!r}.{suggest(file, map(str, file.parent.glob('*')))}"
        )
    return load_file(path)


def load_glove() -> Static:
    """GloVe 6B 300-d, or the file that `RELIN_GLOVE` names, under that file's own name."""
    if local := os.environ.get("RELIN_GLOVE"):
        if not on_disk(Path(local).expanduser()).is_file():
            raise RelinError(f"RELIN_GLOVE names {local!r}, which is not a file.")
        return load_file(Path(local).expanduser())
    remedy = "Get that file, or Stanford's glove.6B.300d.txt, and set RELIN_GLOVE to its path."
    path = cache_folder("downloads") / "glove-wiki-gigaword-300.gz"
    download(GLOVE_URL, GLOVE_CHECKSUM, path, what="GloVe", remedy=remedy, bar=True)
    return load_file(path, "glove")


def on_disk(path: Path) -> Path:
    """The zip that a path such as `glove.6B.zip/glove.6B.50d.txt` leads into, or else the path."""
    zips = (part for part in path.parents if part.suffix.lower() == ".zip" and not part.is_dir())
    return next(zips, path)


def load_file(path: Path, name: str | None = None) -> Static:
    file = on_disk(path)
    name = name or path.relative_to(file.parent).as_posix()
    try:
        if file.suffix.lower() != ".zip":
            return _load(file, file, name)
        with zipfile.ZipFile(file) as archive:
            return _load(zipfile.Path(archive, _member(archive, path)), file, name)
    except RelinError:
        raise
    except UNREADABLE as error:
        raise RelinError(f"Cannot read vectors from {path}: {str(error).rstrip('.')}.") from None


def _load(source: File, file: Path, name: str) -> Static:
    """Read `source`, and label it by its checksum. `file` is itself, or the zip that holds it."""
    checksum = file_digest(file)
    read = READERS.get(suffix(source), parse)  # GloVe's download has no suffix but .gz
    if read in (parse, read_csv):
        key = [checksum, getattr(source, "at", ""), read.__name__]
        table = cached_table(key, Owner(name, checksum), partial(read, source))
    else:
        table = read(source)
    if read is read_npy and isinstance(word_list := word_list_of(source), Path):
        checksum = digest([checksum, file_digest(word_list)])
    if isinstance(table.vectors, np.ndarray) and table.vectors.ndim == 2:
        _refuse_counts(table.vectors, source)
    return Static(table, Label(name, checksum), table.subwords)


def _refuse_counts(vectors: np.ndarray, source: File) -> None:
    """Stop if a row number, an id or a count stands before or after each word's vector."""
    if vectors.dtype.kind != "f" or not vectors.size:
        return
    counts = counting(vectors)
    for column, which in [(0, "first"), (-1, "last")]:
        if counts[column]:
            shown = ", ".join(f"{number:.0f}" for number in vectors[:3, column])
            raise RelinError(
                f"{source}: each word's {which} number ({shown}, ...) looks like a row number, an "
                "id or a count, and not like a dimension. Delete that column. If it is a "
                "dimension, pass the table in Python as (words, matrix)."
            )


def _member(archive: zipfile.ZipFile, path: Path) -> str:
    """The file in the zip that `path` names, or the zip's only table."""
    file = on_disk(path)
    members = [member for member in archive.namelist() if not member.endswith("/")]
    others = [m for m in members if not NOT_A_TABLE.fullmatch(PurePosixPath(m).name)]
    suffixes = (*READERS, *COMPRESSED)
    tables = [member for member in others if member.lower().endswith(suffixes)] or others
    listed = ", ".join(tables[:20]) or "no table"
    if path != file:
        chosen = path.relative_to(file).as_posix()
        if chosen not in members:
            raise RelinError(f"No {chosen!r} in {file}.{suggest(chosen, tables)} It has {listed}.")
        return chosen
    if not tables:
        raise RelinError(f"{file} holds no table of vectors.")
    if len(tables) > 1:
        raise RelinError(
            f"{file} holds several tables: {listed}. Choose one as if the zip were a folder: "
            f"{file / tables[0]}"
        )
    return tables[0]


def is_plain(source: File) -> bool:
    """Whether the file lies on disk as it is read, so that NumPy can read or map it itself."""
    return isinstance(source, Path) and not is_compressed(source)


def parse(source: File) -> VectorTable:
    with opened(source) as file:
        start = file.read(SAMPLE_BYTES)
    if start.startswith(b"PK\x03\x04"):
        raise RelinError(
            f"{source} is an archive, as a torch file or a workbook is. Save it as CSV, or load it "
            f"in Python. {IN_PYTHON}"
        )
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


def _word2vec_binary(source: File) -> VectorTable:
    from gensim.models import KeyedVectors

    # Not resolved: gensim unpacks by the name, and a link's target may have another.
    with nullcontext(source.absolute()) if isinstance(source, Path) else _unpacked(source) as path:
        keyed = KeyedVectors.load_word2vec_format(
            str(path), binary=True, unicode_errors="backslashreplace"
        )
    words = [word for word in keyed.index_to_key if word is not None]  # None for each duplicate
    return VectorTable(words, keyed.vectors[: len(words)])


def _fasttext(source: File, start: bytes) -> VectorTable:
    from gensim.models.fasttext import load_facebook_vectors

    # Of a compressed file, gensim would take the compressed bytes for the vectors.
    with nullcontext(Path(str(source))) if is_plain(source) else _unpacked(source) as path:
        dim, buckets, count = FASTTEXT_SIZES.unpack_from(start)
        # gensim never returns from a file that ends among its words.
        if path.stat().st_size < 4 * dim * (buckets + count):
            raise ValueError("it is cut short, or is a quantised fastText model (.ftz)")
        keyed = load_facebook_vectors(str(path.absolute()))
    return VectorTable(keyed.index_to_key, keyed.vectors, Subwords.of(keyed))


@contextmanager
def _unpacked(source: File) -> Iterator[Path]:
    """A plain copy for gensim, which reads only from a path."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "vectors.bin")
        with opened(source) as file, path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield path


def _text(source: File, dim: int, promised: int | None) -> VectorTable:
    """Read lines of `word 0.1 0.2 ...`, after the header if that promised a number of them.

    gensim's text reader refuses words with spaces, and is several times slower.
    """
    words: list[str] = []
    rows = []
    with opened(source) as file:
        lines = _lines(progress.bar(file, source.name, unit=" words", delay=2))
        if promised is not None:
            next(lines)
        for number, line in lines:
            if not (row := _row(line, dim)):
                remedy = "Mend or delete that line."
                if words and not line.endswith((b"\n", b"\r")):
                    remedy = "The file may be cut short."
                elif promised is not None:
                    remedy = "Mend that line, or delete both it and the file's first line."
                raise RelinError(
                    f"{source}, line {number}: expected a word and {dim or 'some'} numbers, with "
                    f"spaces between them and in UTF-8, got {line[:60]!r}. {remedy}"
                )
            # pandas writes a header such as "word 0 1 2 3", which is no vector of "word".
            if number > 1 or dim < 4 or line.split()[-dim:] != [b"%d" % n for n in range(dim)]:
                words.append(row[0])
                rows.append(row[1])
    if not words or promised not in (None, len(words)):
        expected = "" if promised is None else f"; its first line promises {promised:,}"
        raise RelinError(f"{source} holds {len(words):,} vectors{expected}.")
    if sum(bool(re.fullmatch(FRACTION, word)) for word in words) > len(words) / 2:
        raise RelinError(f"{source} holds rows of numbers, and no words. {IN_PYTHON}")
    if sum(bool(re.fullmatch(r'".+"|\d+\s.+', word)) for word in words) > len(words) / 2:
        raise RelinError(
            f"{source}: its words, such as {words[-1]!r}, have quotation marks or row numbers. "
            "Save it without them, or as CSV."
        )
    return VectorTable(words, np.array(rows))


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
    if re.search(rf"[ \t]{FRACTION}$", word):  # no word with a space: a number too many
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


def read_csv(source: File) -> VectorTable:
    """Read a table with a column of words, as pandas or a spreadsheet saves it."""
    with opened(source) as file:
        lines = file.read(SAMPLE_BYTES).splitlines()[:SAMPLE_LINES]
    if lines and b"\0" in lines[0]:
        raise RelinError(f"{source} may be in UTF-16. Save it as 'CSV UTF-8'.")
    counts = {
        mark: median_low([line.count(mark.encode()) for line in lines] or [0]) for mark in ";\t "
    }
    mark = next((mark for mark in ";\t" if counts[mark]), ",")  # since a comma may be a decimal one
    if mark == "," and counts[" "] > max((line.count(b",") for line in lines), default=0):
        return parse(source)
    parsed = csv.reader(map(decoded, lines), delimiter=mark, skipinitialspace=True)
    rows = {n: row for n, row in enumerate(parsed) if sum(map(bool, row)) > 1}  # and no title
    if len(rows) < 2:
        raise RelinError(f"{source}: expected rows of a word and its numbers. {IN_PYTHON}")
    (start, first), (_, second), *_ = rows.items()
    numbers, below = ([cell for cell in row if _is_decimal(cell)] for row in (first, second))
    counts_up = len(numbers) > 3 and numbers in (
        [str(n + k) for n in range(len(numbers))] for k in (0, 1)
    )
    has_header = counts_up or len(numbers) < len(below) - 1
    # R gives the column of words no heading.
    missing = len(np.trim_zeros(np.array(second) != "", "b")) - len(first)
    if missing > has_header:
        raise RelinError(
            f"{source}, line {start + 1}: {mark.join(first)[:60]!r} is shorter than the rows below "
            "it. Mend or delete that line."
        )
    with opened(source) as file:
        frame = pd.read_csv(
            file,
            sep=mark,
            decimal="," if any("," in cell for cell in below) else ".",
            skiprows=start,
            header=0 if has_header else None,
            index_col=None if missing > 0 else False,
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            low_memory=False,  # or a long run of words such as 007 would be read as numbers
        )
    frame = frame.dropna(how="all").dropna(how="all", axis=1)
    if len(gaps := frame[frame.isna().any(axis=1)]):
        raise RelinError(
            f"{source}: the row {' '.join(map(str, gaps.iloc[0]))[:60]!r} has an empty cell."
        )
    table = from_frame(frame, str(source))
    return VectorTable([word.strip() for word in table.words], table.vectors.astype(np.float32))


def _is_decimal(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", cell.strip(), re.I))


def read_safetensors(source: File) -> VectorTable:
    """Read a tensor under each word."""
    import safetensors.torch

    try:
        tensors = safetensors.torch.load(read_bytes(source))
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None
    return from_archive({word: each.float().numpy() for word, each in tensors.items()}, source)


def read_npz(source: File) -> VectorTable:
    with opened(source) as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return from_archive(archive, source)


def read_npy(source: File) -> VectorTable:
    vectors, word_list = _array(source), word_list_of(source)
    if vectors.ndim != 2:
        raise RelinError(f"{source}: expected one row for each word, got shape {vectors.shape}.")
    return paired(_words(word_list, len(vectors)), vectors, f"{source} with {word_list.name}")


def word_list_of(source: File) -> File:
    """The file beside an .npy that names its rows. One named after it comes before the others."""
    stem = source.name[: source.name.lower().rindex(".npy")]
    folder = cast(File, source.parent)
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


def _words(source: File, rows: int) -> Any:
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
    if words and all(re.fullmatch(r"\S+\s+-?[\d.]+", word) for word in words):  # `word count`
        words, numbers = map(list, zip(*map(str.split, words), strict=True))
        if set(numbers) == set(map(str, range(rows))):  # or else `word row`, in any order
            return dict(zip(words, map(int, numbers), strict=True))
    return words


def _array(source: File) -> np.ndarray:
    try:
        if is_plain(source):  # It is not mapped, since it could be saved over while in use.
            return np.load(str(source), allow_pickle=False)
        with opened(source) as file:  # given the file, NumPy would read its compressed bytes
            return np.lib.format.read_array(io.BytesIO(file.read()), allow_pickle=False)
    except ValueError as error:
        raise unreadable_array(source, error) from None


#: The reader of each suffix. What NumPy saved needs no parsing, and so is not cached.
READERS: dict[str, Callable[[File], VectorTable]] = {
    ".txt": parse,
    ".vec": parse,
    ".bin": parse,
    ".csv": read_csv,
    ".safetensors": read_safetensors,
    ".npy": read_npy,
    ".npz": read_npz,
}


def cached_table(key: object, owner: Owner, parse: Callable[[], VectorTable]) -> VectorTable:
    """The table that is kept under `key`. If none is, or it is damaged, parse and keep it."""
    folder = cache_folder("tables", digest([code_digest("embeddings/*.py"), key]), owner=owner)
    if table := _read_cached(folder, owner):
        return table
    with ExitStack() as held:
        with caching():  # a second run waits, rather than parse the file too
            held.enter_context(FileLock(folder / "lock"))
        if table := _read_cached(folder, owner):
            return table
        table = parse()
        with caching():
            _write_cached(folder, owner, table)
    return table


def _write_cached(folder: Path, owner: Owner, table: VectorTable) -> None:
    arrays, lengths = {"vectors": table.vectors}, None
    if table.subwords:
        arrays["subwords"] = table.subwords.vectors
        lengths = [table.subwords.shortest, table.subwords.longest]
    for name, array in arrays.items():
        with atomic(folder / f"{name}.npy") as scratch, scratch.open("wb") as file:
            np.save(file, array)
    checksums = {name: crc(folder / f"{name}.npy") for name in arrays}
    about = {"words": table.words, "checksums": checksums, "lengths": lengths}
    remember("tables", folder.name, about, owner)


def _read_cached(folder: Path, owner: Owner) -> VectorTable | None:
    if not (about := recall("tables", folder.name, owner)):
        return None
    try:
        arrays = {n: _mapped(folder / f"{n}.npy", own) for n, own in about["checksums"].items()}
    except (OSError, ValueError):
        return None
    subwords = Subwords(arrays["subwords"], *about["lengths"]) if about["lengths"] else None
    return VectorTable(about["words"], arrays["vectors"], subwords)


def _mapped(path: Path, checksum: int) -> np.ndarray:
    if crc(path) != checksum:
        raise ValueError(f"{path} is not the array that was written")
    return np.lib.format.open_memmap(path, mode="r")
