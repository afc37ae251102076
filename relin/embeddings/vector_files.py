"""Find a file of word vectors, on disk or in a zip, and load it under its name and checksum."""

import lzma
import os
import re
import struct
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from relin.embeddings import vector_arrays, vector_formats
from relin.embeddings.base import Label
from relin.embeddings.static import Static
from relin.embeddings.vector_cache import cached_table
from relin.embeddings.vector_formats import COMPRESSED_SUFFIXES, Source
from relin.errors import RelinError, suggest, warn
from relin.storage import cache_folder, digest, download, file_digest

GLOVE_URL = (
    "https://github.com/RaRe-Technologies/gensim-data/releases/download/"
    "glove-wiki-gigaword-300/glove-wiki-gigaword-300.gz"
)
GLOVE_CHECKSUM = "md5:29e9329ac2241937d55b852e8284e89b"

TABLE_SUFFIXES = (".txt", ".vec", ".bin", ".npy", ".npz", *COMPRESSED_SUFFIXES)
#: What lies in a zip beside its tables: notes, word lists, and the hidden files of macOS.
NOT_A_TABLE = re.compile(
    rf"(\.|readme|licen[cs]e).*|.*\.(json|md)|(.*[._-])?{vector_arrays.WORD_LIST}", re.I
)
#: What the decompressors, NumPy and gensim raise on a damaged or unsupported file.
UNREADABLE = (
    *(OSError, EOFError, ValueError, RuntimeError, AssertionError, MemoryError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
)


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


def _load(source: Source, file: Path, name: str) -> Static:
    """`file` is `source` itself, or the zip that holds it."""
    checksum = file_digest(file)
    kind = PurePosixPath(source.name.lower())
    if kind.suffix in COMPRESSED_SUFFIXES:
        kind = kind.with_suffix("")
    if kind.suffix == ".npz":
        table = vector_arrays.read_npz(source)
    elif kind.suffix == ".npy":
        table = vector_arrays.read_npy(source)
        if isinstance(word_list := vector_arrays.word_list_of(source), Path):
            checksum = digest([checksum, file_digest(word_list)])
    else:
        key = digest([checksum, source.at]) if isinstance(source, zipfile.Path) else checksum
        table = cached_table(key, lambda: vector_formats.parse(source))
    if table.note:
        warn(f"{source} is used although {table.note}.")
    return Static(table, Label(name, checksum), table.subwords)


def _member(archive: zipfile.ZipFile, path: Path) -> str:
    """The file in the zip that `path` names, or the zip's only table."""
    file = on_disk(path)
    members = [member for member in archive.namelist() if not member.endswith("/")]
    others = [m for m in members if not NOT_A_TABLE.fullmatch(PurePosixPath(m).name)]
    tables = [member for member in others if member.lower().endswith(TABLE_SUFFIXES)] or others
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
