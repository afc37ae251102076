"""Where a model's files are: in a folder, or in one commit on the Hugging Face hub.

Each has an exact revision. An outage of the hub is told from a wrong name.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from relin import progress
from relin.errors import RelinError, Unavailable, suggest
from relin.storage import (
    CONNECT_SECONDS,
    digest,
    file_digest,
    recall,
    remember,
)

#: The paper's transformers, pinned so that their short names always mean the same weights.
ALIASES = {
    "roberta": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "modernbert": ("answerdotai/ModernBERT-base", "8949b909ec900327062f0ebf497f51aef5e6f0c8"),
}
#: Every model has one of these: a whole model, a PEFT adapter, a sentence-transformers model.
ENTRY_FILES = ("config.json", "adapter_config.json", "modules.json")
INDEX_FILES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
WHOLE_WEIGHTS = ("model.safetensors", "pytorch_model.bin", *INDEX_FILES)
#: Logs and results, which no loader reads. They may change in a model's folder while it is used.
NOT_LOADED = (".log", ".out", ".err", ".csv", ".md", ".ipynb", ".png", ".pdf")


class Folder:
    def __init__(self, name: str, revision: str | None) -> None:
        self.path = Path(name).expanduser().absolute()
        self.location = str(self.path)
        if not any(map(self.has, ENTRY_FILES)):
            raise RelinError(f"The folder {name!r} is not a model: it has no config.json.")
        if revision:
            raise RelinError(f"A revision applies to hub models, and {name!r} is a folder.")
        self._stamps = self._stamped()
        files = (path for path in self._paths() if path.is_file())
        self.revision = digest({f.relative_to(self.path).as_posix(): file_digest(f) for f in files})

    def require_unchanged(self) -> None:
        """Refuse files other than those of `revision`, which labels and keys all results."""
        try:
            changed = sorted(self._stamps ^ self._stamped())
        except OSError:  # a file went meanwhile, or the folder did
            changed = sorted(self._stamps)
        if changed:
            raise RelinError(
                f"The model's file {changed[0][0]} has changed since relin was given its folder. "
                "Load the model again, or give a copy of the folder that nothing saves over."
            )

    def has(self, file: str) -> bool:
        return (self.path / file).is_file()

    def arguments(self) -> dict[str, Any]:
        """The arguments of `from_pretrained`."""
        return {}

    def _stamped(self) -> set[tuple[Path, int, int, int, int]]:
        """Each of the model's files, with what changes when it is written or replaced."""
        files = (path for path in self._paths() if path.suffix not in NOT_LOADED and path.is_file())
        stats = ((path, path.stat()) for path in files if not path.name.startswith("."))
        return {(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats}

    def _paths(self) -> list[Path]:
        """The files that a loader may read.

        Only sentence-transformers reads subfolders, and none reads a trainer's checkpoints.
        """
        paths = list(self.path.iterdir())
        if self.has("modules.json"):
            for part in list(paths):
                if part.is_dir() and not part.name.startswith((".", "__pycache__", "checkpoint-")):
                    paths += part.rglob("*")
        return paths + _shards(self.path)


def has_weights(folder: Path) -> bool:
    """Whether there are weights of any kind, with every shard that their index names."""
    some = any(folder.rglob("*.safetensors")) or any(folder.rglob("*.bin"))
    return some and all(shard.is_file() for shard in _shards(folder))


def read_settings(path: Path, kind: type = dict) -> Any:
    """One of a model's JSON files, which holds a value of this kind."""
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise RelinError(f"The model's file {path} is not valid JSON: {error}") from None
    if not isinstance(value, kind):
        raise RelinError(f"Expected a JSON {kind.__name__} in {path}, got {value!r:.60}.")
    return value


def _shards(folder: Path) -> list[Path]:
    """The files of the index that transformers reads, if the weights are split."""
    for name in INDEX_FILES:
        if (folder / name).is_file():
            names = set(read_settings(folder / name).get("weight_map", {}).values())
            return [folder / shard for shard in names]
    return []


class Repository:
    """One commit of a hub model. While the hub is down, what was downloaded is used."""

    def __init__(self, name: str, revision: str | None) -> None:
        from huggingface_hub import errors

        self.location = name
        try:
            self.path = self._snapshot(revision)
        except errors.RevisionNotFoundError:
            raise RelinError(f"The model {name!r} has no revision {revision!r}.") from None
        except Exception as error:
            if is_outage(error):
                raise unavailable(name, "the Hugging Face hub stopped answering") from None
            if isinstance(error, errors.HFValidationError) or _status(error):
                raise _unknown(name, revision) from None
            raise
        self.revision = self.path.name

    def has(self, file: str) -> bool:
        """Whether the commit has this file, which is then downloaded."""
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.location, file, revision=self.revision)
        if cached is not None:  # a path, or the library's note that there is no such file
            return isinstance(cached, str)
        key = [self.location, self.revision, file]
        if recall("absent", key):
            return False
        if self._outage:
            if (self.path / ".gitattributes").exists():  # it comes with a whole download
                return False
            raise Unavailable(
                f"relin cannot tell whether {self.location} has {file}, which would change its "
                f"vectors: {self._outage}. Run once while the hub answers. If you know that it has "
                f"no such file, give its folder as the model: {self.path}"
            )
        try:
            self._download(file, self.revision)
        except Exception as error:
            if _status(error) == HTTPStatus.NOT_FOUND:
                remember("absent", key, True)
                return False
            if is_outage(error):
                raise unavailable(self.location, f"its {file} did not arrive") from None
            if _status(error):
                raise _unknown(self.location, self.revision) from None
            raise
        return True

    def arguments(self) -> dict[str, Any]:
        """The arguments of `from_pretrained`, which in an outage must not wait for the hub."""
        return {"revision": self.revision, "local_files_only": bool(_outage(self.location))}

    def awaits_weights(self) -> bool:
        """Whether the hub has, or may have, weights that are not here.

        transformers takes a file that fails to arrive for one that does not exist.
        """
        if has_weights(self.path):
            return False
        answers = (_ask(self.location, file, self.revision) for file in WHOLE_WEIGHTS)
        return any(s is None or s == HTTPStatus.OK or _is_temporary(s) for s in answers)

    @cached_property
    def _outage(self) -> str | None:
        return _outage(self.location)

    def _snapshot(self, revision: str | None) -> Path:
        """The commit's folder in the hub's cache."""
        cached = self._entry(revision, offline=True)
        pinned = re.fullmatch(r"[0-9a-f]{40}", revision or "")
        if cached and has_weights(cached) and (pinned or self._outage):
            return cached
        if self._outage:
            partly = ", and only a part of the model is here" if cached else ""
            raise unavailable(self.location, self._outage + partly)
        if found := self._entry(revision, offline=False):
            return found
        raise _unknown(self.location, revision)

    def _entry(self, revision: str | None, offline: bool) -> Path | None:
        from huggingface_hub import errors

        for file in ENTRY_FILES:
            try:
                return self._download(file, revision, offline).parent
            except errors.EntryNotFoundError as error:  # a mirror's plain 404 is one too
                if not offline and _status(error) != HTTPStatus.NOT_FOUND:
                    raise
        return None

    def _download(self, file: str, revision: str | None, offline: bool = False) -> Path:
        from huggingface_hub import hf_hub_download

        with _quiet():
            path = hf_hub_download(self.location, file, revision=revision, local_files_only=offline)
        return Path(path)


def is_outage(error: BaseException) -> bool:
    """Whether a download failed for a reason that may pass, and not for a wrong name."""
    if status := _status(error):
        return _is_temporary(status)
    # The HTTP client's package differs between versions of huggingface_hub.
    return any(
        type(cause).__module__.startswith("httpx")
        or type(cause).__name__ == "LocalEntryNotFoundError"
        for cause in _causes(error)
    )


def unavailable(name: str, reason: str) -> Unavailable:
    return Unavailable(
        f"The model {name!r} could not be downloaded: {reason}.{_nearest(name)} Try again later, "
        "give the path of a folder that holds the model, or set HF_HOME to a cache that has it."
    )


def _outage(name: str) -> str | None:
    """What is wrong with the hub, if anything."""
    status = _ask(name, "config.json")
    if status is None:
        return "the Hugging Face hub cannot be reached"
    if _is_temporary(status):
        return f"the Hugging Face hub is busy or down (HTTP {status})"
    return None


def _ask(name: str, file: str, revision: str | None = None) -> int | None:
    """The hub's HTTP status for a file, asked once. A download would retry for half a minute."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(name, file, revision=revision)
    try:
        get_hf_file_metadata(url, timeout=CONNECT_SECONDS)
    except Exception as error:  # the classes of a failed connection vary with the HTTP client
        return _status(error)
    return HTTPStatus.OK


def _is_temporary(status: int) -> bool:
    busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _unknown(name: str, revision: str | None) -> RelinError:
    at = f" at revision {revision!r}" if revision else ""
    return RelinError(
        f"Unknown model {name!r}{at}.{_nearest(name)} It is no file or folder, and the Hugging "
        "Face hub does not serve it (a private or gated model needs `hf auth login`). Expected "
        "glove, roberta, modernbert, random:DIM, a hub name, a model folder or a vector file."
    )


def _nearest(name: str) -> str:
    hub_names = [location for location, _ in ALIASES.values()]
    return "" if name in hub_names else suggest(name, ["glove", "random:768", *ALIASES, *hub_names])


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """The HTTP status behind an error, if a server answered."""
    for cause in _causes(error):
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return status
    return None


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep the hub's progress bars out of a redirected log."""
    from huggingface_hub import utils

    hide = not progress.watched() and not utils.are_progress_bars_disabled()
    if hide:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        if hide:
            utils.enable_progress_bars()
