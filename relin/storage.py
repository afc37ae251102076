"""Where relin keeps files: the cache, its downloads, and what identifies a file or some code."""

import errno
import hashlib
import io
import json
import lzma
import os
import pickle
import threading
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import joblib
import numpy as np
import platformdirs
from smart_open.compression import compression_wrapper

from relin import progress
from relin.errors import RelinError, Unavailable, warn

PACKAGE = Path(__file__).parent
#: The shipped data, notebooks and book: inside the package in a wheel, beside it in a checkout.
PROJECT = PACKAGE / "project" if (PACKAGE / "project").is_dir() else PACKAGE.parent
DATA = PROJECT / "data"

#: A file on disk, or in a zip.
File = Path | zipfile.Path
COMPRESSED = (".gz", ".bz2", ".xz")
#: What a damaged file raises, or one with a password or a compression that Python lacks.
DAMAGED = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

CONNECT_SECONDS, READ_SECONDS = 4, 30
LARGE_FILE_BYTES = 2**24
#: Another version of one of these may cut a text, run a model or solve a program differently.
LIBRARIES = (
    *("transformers", "tokenizers", "sentencepiece", "sentence-transformers", "peft", "accelerate"),
    *("torch", "gensim", "numpy", "scipy", "highspy"),
)

_unwritable_caches: set[Path] = set()
# NumPy parses an array's header with `ast`, which fails in two threads at once on early releases
# of Python 3.11 and 3.12 (CPython issue 106905). A sound file would then pass for a damaged one.
parsing_header = threading.Lock()
_catching_warnings = threading.RLock()  # all threads share one list of filters


class Owner(NamedTuple):
    """The model that some cached work belongs to, for `relin cache` to list and trim by."""

    name: str
    revision: str

    @property
    def folder(self) -> str:
        """Two names for the same weights share one."""
        return digest(self.revision)[:32]


def cache_root() -> Path:
    return Path(os.environ.get("RELIN_CACHE") or platformdirs.user_cache_dir("relin")).expanduser()


@contextmanager
def caching() -> Iterator[None]:
    """Write to the cache. If it is full or read-only, warn once and go on."""
    try:
        yield
    except OSError as error:
        root = cache_root()
        if root not in _unwritable_caches:
            _unwritable_caches.add(root)
            warn(
                f"Cannot write to the cache {root} ({error.strerror or error}), so this work is "
                "not kept for the next run. Make room, or set RELIN_CACHE to another folder."
            )


def cache_folder(kind: str, *parts: str, owner: Owner | None = None) -> Path:
    """A folder of the cache. It may not exist, if the cache cannot be written."""
    folder = _shelf(kind, owner).joinpath(*parts)
    with caching():
        folder.mkdir(parents=True, exist_ok=True)
    if owner and recall("models", owner) is None:
        remember("models", owner, tuple(owner))
    return folder


def owners() -> dict[str, list[Owner]]:
    """By folder, the models whose work it holds."""
    found: dict[str, list[Owner]] = {}
    for path in cache_root().glob("models/*"):
        if value := _unsealed(path.parent, path.name):
            found.setdefault(Owner(*value).folder, []).append(Owner(*value))
    return {folder: sorted(own) for folder, own in found.items()}


def _shelf(kind: str, owner: Owner | None) -> Path:
    return cache_root() / kind / (owner.folder if owner else "")


def digest(value: object) -> str:
    """The SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@cache
def code_digest(*patterns: str) -> str:
    """Return the SHA-256 of some of relin's source files and of the versions of the `LIBRARIES`.

    It is part of each key in the cache, so that what other code computed is never served.
    """
    return digest([versions(*LIBRARIES), source_digest(*patterns)])


@cache
def source_digest(*patterns: str) -> str:
    """Return the SHA-256 of some of relin's source files, such as "embeddings/*.py"."""
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    return digest([file.read_text(encoding="utf-8") for file in files])


@cache
def versions(*libraries: str) -> dict[str, str]:
    """Return the versions of those libraries that are installed. None of them is imported."""
    found = {}
    for name in libraries:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only once it is written whole."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        with suppress(OSError):  # it was moved, or never made
            scratch.unlink()


def remember(kind: str, key: object, value: object, owner: Owner | None = None) -> None:
    """Keep a value in the cache's folder `kind`, under a JSON key of all that decides it."""
    name, pickled = digest(key), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    with caching():
        store = _store(folder := cache_folder(kind, owner=owner))
        with _catching_warnings, warnings.catch_warnings():
            warnings.filterwarnings("error", "Unable to cache")  # joblib would warn each time
            try:
                store.dump_item([name], (_seal(name, pickled), pickled), verbose=0)
            except Warning as failure:
                for scratch in (folder / name).glob(f"output.pkl.*-{os.getpid()}*"):
                    scratch.unlink()  # or it would keep a full disk full
                raise OSError(str(failure.__context__)) from None


def recall(kind: str, key: object, owner: Owner | None = None) -> Any:
    """Return the value that was remembered, or None if it is absent or not as it was written."""
    return _unsealed(_shelf(kind, owner), digest(key))


@cache
def _store(folder: Path) -> Any:
    """Return joblib's store in a folder. It writes each entry whole or not at all."""
    return joblib.Memory(folder, verbose=0).store_backend


def _seal(name: str, pickled: bytes) -> bytes:
    """Return a checksum of an entry and its name, so that it passes under no other key."""
    seal = hashlib.sha256(name.encode())
    seal.update(pickled)
    return seal.digest()


def _unsealed(folder: Path, name: str) -> Any:
    with suppress(Exception):  # a damaged pickle can raise any kind
        if (folder / name).is_dir():
            seal, pickled = _store(folder).load_item([name], verbose=0)
            if seal == _seal(name, pickled):
                return pickle.loads(pickled)
    return None


def remembered(
    kind: str, key: object, compute: Callable[[], Any], owner: Owner | None = None
) -> Any:
    """Recall a value, or else compute and remember it."""
    if (value := recall(kind, key, owner)) is None:
        remember(kind, key, value := compute(), owner)
    return value


def is_compressed(file: File) -> bool:
    return file.name.lower().endswith(COMPRESSED)


def _unpacked_name(file: File) -> PurePath:
    return PurePath(PurePath(file.name).stem if is_compressed(file) else file.name)


def suffix(file: File) -> str:
    """In lower case, and ".csv" for "pairs.csv.gz"."""
    return _unpacked_name(file).suffix.lower()


def stem(file: File) -> str:
    return _unpacked_name(file).stem


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked if its name says that they are compressed."""
    try:
        with file.open("rb") as raw, compression_wrapper(raw, "rb", filename=file.name) as stream:
            yield stream
    except DAMAGED as error:
        raise RelinError(f"Cannot read {file}: {str(error).rstrip('.')}.") from None


def read_bytes(file: File) -> bytes:
    with opened(file) as stream:
        return stream.read()


def read_text(file: File, encoding: str = "utf-8") -> str:
    remedy = "Save it as UTF-8, or name its encoding, such as --encoding cp1252 or utf-16."
    try:
        text = io.TextIOWrapper(io.BytesIO(read_bytes(file)), encoding).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise RelinError(f"{file}, line {line}: not {encoding.upper()} text. {remedy}") from None
    except (LookupError, UnicodeError) as error:
        raise RelinError(f"Cannot read {file}: {error}.") from None
    if "\0" in text:
        raise RelinError(f"{file}, line 1: not {encoding.upper()} text. {remedy}")
    return text.removeprefix("\ufeff")


def read_arrays(path: Path, names: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """These arrays of a NumPy archive, or all. It raises ValueError if one is damaged.

    A zip checks a member only once it is read to its end, which `np.load` may never reach.
    """
    arrays = {}
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive, parsing_header:
                for name in [f"{name}.npy" for name in names] or archive.namelist():
                    with archive.open(name) as member:
                        array = np.lib.format.read_array(member, allow_pickle=False)
                        if member.read():
                            raise ValueError(f"{name} is longer than its header says")
                    arrays[name.removesuffix(".npy")] = array
        except Exception as error:  # zip, zlib and NumPy's parser each raise their own kinds
            raise ValueError(f"it is damaged, or no NumPy archive ({error})") from None
    return arrays


def crc(path: Path) -> int:
    """A quick checksum of a file's bytes as they are now."""
    found = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            found = zlib.crc32(block, found)
    return found


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. That of a large one is remembered until the file is touched."""

    def compute() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    stat = path.stat()
    if stat.st_size <= LARGE_FILE_BYTES:
        return compute()
    state = [str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return remembered("digests", state, compute)


def download(url: str, checksum: str, path: Path, *, what: str, remedy: str, bar: bool) -> Path:
    """Fetch `url` to `path`, unless a file that meets `checksum` is there. No other is kept."""
    algorithm, _, expected = checksum.rpartition(":")
    with suppress(OSError), path.open("rb") as file:
        if hashlib.file_digest(file, algorithm or "sha256").hexdigest() == expected:
            return path
    import pooch

    pooch.get_logger().setLevel("WARNING")
    get = pooch.HTTPDownloader(
        progressbar=bar and progress.watched(),
        chunk_size=2**16,
        timeout=(CONNECT_SECONDS, READ_SECONDS),
    )
    try:
        pooch.retrieve(url, checksum, fname=path.name, path=path.parent, downloader=get)
    except OSError as error:  # which includes every error of requests
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.ENOTDIR):
            raise Unavailable(
                f"{what} cannot be saved in {path.parent}: {error.strerror}. Set RELIN_CACHE to a "
                f"folder that can be written. {remedy}"
            ) from None
        cause = type(error).__name__
        raise Unavailable(
            f"{what} could not be downloaded from {url} ({cause}). {remedy}"
        ) from None
    except ValueError:
        raise Unavailable(f"{what} from {url} does not match its checksum. {remedy}") from None
    return path
