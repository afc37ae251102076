"""Where a model's files are: in a folder, or in one commit on the Hugging Face hub.

huggingface_hub resolves a revision, and falls back to what it has downloaded. This module
tells an outage from a wrong name, and does not wait for a hub that is down.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from relin.errors import RelinError, Unavailable, suggest
from relin.storage import CONNECT_SECONDS, digest, file_digest

#: The paper's transformers, pinned so that their short names always mean the same weights.
ALIASES = {
    "roberta": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "modernbert": ("answerdotai/ModernBERT-base", "8949b909ec900327062f0ebf497f51aef5e6f0c8"),
}
#: Every model has one of these: a whole model, a PEFT adapter, a sentence-transformers model.
ENTRY_FILES = ("config.json", "adapter_config.json", "modules.json")
INDEX_FILES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
WHOLE_WEIGHTS = ("model.safetensors", "pytorch_model.bin", *INDEX_FILES)
#: Small files that change a vector. A loader would go on without one that fails to arrive, so they
#: are downloaded first.
SETTINGS = [
    *ENTRY_FILES,
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.json", "vocab.txt", "merges.txt", "tekken.json", "chat_template.jinja"),
    *("config_sentence_transformers.json", "sentence_bert_config.json", "[0-9]*_*/*.json"),
]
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
        self.location = name
        with _explained(name, revision):
            self.path, self._files = _snapshot(name, revision)
        self.revision = self.path.name
        if not any(map(self.has, ENTRY_FILES)):
            raise _unknown(name, revision)

    def has(self, file: str) -> bool:
        """Whether the commit has this file, which is then downloaded."""
        from huggingface_hub import hf_hub_download

        if (self.path / file).is_file():
            return True
        if self._files is None and not (self.path / ".gitattributes").exists():  # a whole download
            raise Unavailable(
                f"relin cannot tell whether {self.location} has {file}, which would change its "
                "vectors. Run once while the Hugging Face hub answers. If you know that it has no "
                f"such file, give its folder as the model: {self.path}"
            )
        if file not in (self._files or ()):
            return False
        with _explained(self.location, self.revision):
            hf_hub_download(self.location, file, **self.arguments())
        return True

    def arguments(self) -> dict[str, Any]:
        """The arguments of `from_pretrained`, which in an outage must not wait for the hub."""
        return {"revision": self.revision, "local_files_only": bool(_outage(self.location))}

    def awaits_weights(self) -> bool:
        """Whether the hub has weights that are not here.

        transformers takes a file that fails to arrive for one that does not exist.
        """
        is_listed = any(file in WHOLE_WEIGHTS for file in self._files or ())
        return is_listed and not _has_weights(self.path)


def _snapshot(name: str, revision: str | None) -> tuple[Path, list[str] | None]:
    """Return the commit's folder in the hub's cache, with all its `SETTINGS` in it.

    The names of all the commit's files come with it, unless the hub was never asked for them.
    """
    from huggingface_hub import errors, list_repo_files, snapshot_download

    def download(offline: bool) -> Path:
        options: dict[str, Any] = {"allow_patterns": SETTINGS, "local_files_only": offline}
        return Path(snapshot_download(name, revision=revision, **options))

    here, files = None, None
    with suppress(errors.LocalEntryNotFoundError):
        if _has_weights(folder := download(offline=True)):
            here, files = folder, _listed_files(folder)
    if here and files and re.fullmatch(r"[0-9a-f]{40}", revision or ""):
        return here, files  # a commit cannot change, so the hub is not asked
    if outage := _outage(name):
        if not here:
            raise unavailable(name, f"{outage}, and the whole model is not here")
        return here, files
    if not (files := _listed_files(folder := download(offline=False))):
        files = list_repo_files(name, revision=folder.name)
        with suppress(OSError):  # a shared cache may be read-only
            _listing(folder).write_text(json.dumps(files))
    return folder, files


def _listing(snapshot: Path) -> Path:
    """Where a commit's list of files is kept: in the hub's cache, to be copied with the model."""
    return snapshot.parents[1] / f".relin-{snapshot.name}.json"


def _listed_files(snapshot: Path) -> list[str] | None:
    with suppress(OSError, ValueError):
        return json.loads(_listing(snapshot).read_bytes())
    return None


def _has_weights(folder: Path) -> bool:
    """Whether there are weights of any kind, with every shard that their index names."""
    some = any(folder.rglob("*.safetensors")) or any(folder.rglob("*.bin"))
    return some and all(shard.is_file() for shard in _shards(folder))


@contextmanager
def _explained(name: str, revision: str | None) -> Iterator[None]:
    """Download small files with no progress bar, and tell an outage from a wrong name."""
    from huggingface_hub import errors, utils

    had_bars = not utils.are_progress_bars_disabled()
    try:
        if had_bars:
            utils.disable_progress_bars()
        yield
    except errors.RevisionNotFoundError:
        raise RelinError(f"The model {name!r} has no revision {revision!r}.") from None
    except Exception as error:
        if is_outage(error):
            raise unavailable(name, "some of its files did not arrive") from None
        if isinstance(error, errors.HFValidationError) or _status(error):
            raise _unknown(name, revision) from None
        raise
    finally:
        if had_bars:
            utils.enable_progress_bars()


def is_outage(error: BaseException) -> bool:
    """Whether a download failed for a reason that may pass, and not for a wrong name."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    if status := _status(error):
        busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        return busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    # The HTTP client's package differs between versions of huggingface_hub.
    return any(
        isinstance(cause, LocalEntryNotFoundError)
        or type(cause).__module__.startswith(("httpx", "requests"))
        for cause in _causes(error)
    )


def unavailable(name: str, reason: str) -> Unavailable:
    return Unavailable(
        f"The model {name!r} could not be downloaded: {reason}.{_nearest(name)} Try again later, "
        "give the path of a folder that holds the model, or set HF_HOME to a cache that has it."
    )


def _outage(name: str) -> str | None:
    """Say what is wrong with the hub, if anything. It is asked once, where a download retries."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=CONNECT_SECONDS)
    except Exception as error:  # the classes of a failed connection vary with the HTTP client
        if not (status := _status(error)):
            return "the Hugging Face hub cannot be reached"
        if is_outage(error):
            return f"the Hugging Face hub is busy or down (HTTP {status})"
    return None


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
