"""Identify a transformer checkpoint exactly, without importing torch or loading it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from relin.errors import RelinError, Unavailable, suggest
from relin.storage import CONNECT_SECONDS, cache_folder, digest, file_digest, read_json, write_json

if TYPE_CHECKING:
    from relin.embeddings.network import Network

#: The paper's transformers, pinned so that their short names always mean the same weights.
ALIASES = {
    "roberta": ("FacebookAI/roberta-base", "e2da8e2f811d1448a5b465c236feacd80ffbac7b"),
    "modernbert": ("answerdotai/ModernBERT-base", "8949b909ec900327062f0ebf497f51aef5e6f0c8"),
}


@dataclass(frozen=True)
class Checkpoint:
    name: str  #: as results are labelled
    location: str  #: a hub name or a folder
    revision: str  #: the hub commit, or the SHA-256 of the folder's files
    device: str | None = None
    trust_remote_code: bool = False

    @cached_property
    def network(self) -> "Network":
        from relin.embeddings.network import Network

        return Network(self)

    @property
    def depth(self) -> int:
        """The number of hidden states. It is remembered, so that a rerun loads no model."""
        memo = cache_folder("depths") / f"{self.revision}.json"
        if read_json(memo) is None:
            write_json(memo, self.network.depth)
        return read_json(memo)


def identify(model: str, revision: str | None) -> tuple[str, str, str]:
    """The name, location and exact revision of an alias, a model folder or a hub name."""
    if model in ALIASES:
        location, pinned = ALIASES[model]
        return model, location, _commit(location, revision or pinned)
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return model, model, _commit(model, revision)
    if not (folder / "config.json").is_file():
        raise RelinError(f"The folder {model!r} is not a model: it has no config.json.")
    if revision:
        raise RelinError(f"A revision applies to hub models, and {model!r} is a folder.")
    files = {path.name: file_digest(path) for path in folder.iterdir() if path.is_file()}
    name = folder.resolve().name
    return f"./{name}" if name in (*ALIASES, "glove") else name, str(folder), digest(files)


def _commit(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        pinned = bool(revision and re.fullmatch(r"[0-9a-f]{40}", revision))
        cached = isinstance(try_to_load_from_cache(name, "config.json", revision=revision), str)
        offline = (pinned and cached) or not _hub_answers(name)
        config = hf_hub_download(name, "config.json", revision=revision, local_files_only=offline)
        return Path(config).parent.name
    except errors.LocalEntryNotFoundError as error:
        if not isinstance(error.__cause__, errors.HfHubHTTPError):
            raise Unavailable(
                f"The model {name!r} could not be downloaded: the Hugging Face hub cannot be "
                f"reached.{_nearest(name)} Give the path of a folder that holds the model, or "
                "set HF_HOME to a cache that has it."
            ) from None
    except errors.RevisionNotFoundError:
        raise RelinError(f"The model {name!r} has no revision {revision!r}.") from None
    except (errors.HfHubHTTPError, errors.HFValidationError):
        pass
    at = f" at revision {revision!r}" if revision else ""
    raise RelinError(
        f"Unknown model {name!r}{at}.{_nearest(name)} It is no file or folder, and the Hugging "
        "Face hub does not serve it (a private or gated model needs `hf auth login`). Expected "
        "glove, roberta, modernbert, random:DIM, a hub name, a model folder or a vector file."
    )


def _hub_answers(name: str) -> bool:
    """Ask once. A download would retry for half a minute before it gave up."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(name, "config.json")
    try:
        get_hf_file_metadata(url, timeout=CONNECT_SECONDS)
    except Exception as error:  # the classes of a failed connection vary with the HTTP client
        return isinstance(error, errors.HfHubHTTPError)
    return True


def _nearest(name: str) -> str:
    hub_names = [location for location, _ in ALIASES.values()]
    return "" if name in hub_names else suggest(name, ["glove", "random:768", *ALIASES, *hub_names])
