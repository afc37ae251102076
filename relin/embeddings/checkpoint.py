"""Identify a transformer checkpoint exactly, without importing torch or loading it."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from relin.embeddings.architectures import WITH_OWN_EMBEDDING, was_moved
from relin.embeddings.hub import ALIASES, WHOLE_WEIGHTS, Folder, Repository, read_settings
from relin.errors import RelinError
from relin.options import Options, listed, option
from relin.storage import Owner, code_digest, remembered

DTYPES = ("float32", "bfloat16", "float16")
STATIC_MODULES = (".StaticEmbedding", ".WordEmbeddings", ".BoW")  #: of sentence-transformers

Origin = Folder | Repository
DeviceMap = str | Mapping[str, int | str]


@dataclass(frozen=True, kw_only=True)
class Loading(Options):
    """Loading a transformer."""

    revision: str | None = option(None, "A branch, tag or commit on the hub.")
    dtype: str = option("float32", "The precision of the weights.", choices=DTYPES)
    device: str | None = option(None, "A torch device. By default a GPU, if there is one.")
    device_map: DeviceMap | None = option(
        None, 'In place of a device, "auto" or another device map of transformers.', metavar="MAP"
    )
    trust_remote_code: bool = option(False, "Run the Python code that a checkpoint ships.")

    def __post_init__(self) -> None:
        vars(self).update(dtype=str(self.dtype).removeprefix("torch."))
        super().__post_init__()
        if self.device is not None and self.device_map is not None:
            raise RelinError(
                f"Expected a device or a device_map, got both: {self.device!r} and "
                f"{self.device_map!r}."
            )


class Checkpoint:
    cacheable = True  #: whether what it computes may be kept on disk, under its `key`
    owner: Owner | None = None  #: of that work
    is_untrained = False  #: whether its weights are random
    saved_dtype: str | None = None  #: the precision that its configuration names
    model_type: str | None = None  #: the architecture that its configuration names
    is_static = False  #: whether it is a sentence model with no transformer inside
    runs_own_code = False  #: whether the Python code that it ships replaces that of transformers

    def __init__(self, model: str, loading: Loading) -> None:
        """Identify `model`, which is an alias, a folder or a hub name."""
        self.loading, revision = loading, loading.revision
        self.name = model  #: as results are labelled
        if model in ALIASES:
            location, pinned = ALIASES[model]
            self.origin: Origin = Repository(location, revision or pinned)
        else:
            self.origin = _origin(model, revision)
        if isinstance(self.origin, Folder):
            name = self.origin.path.resolve().name
            self.name = f"./{name}" if name in (*ALIASES, "glove") else name
        self.location = self.origin.location

        self.base = self.origin  #: where the weights are, under an adapter or not
        self.subfolder = ""  #: where in `origin` the transformer is
        self.is_sentence_model = self.has_adapter = self.has_own_embedding = False
        if model not in ALIASES:
            self._inspect()
        #: The hub commit, or the SHA-256 of the folder's files; after a +, an adapter's base's.
        self.revision = self.origin.revision
        if self.base is not self.origin:
            self.revision += f"+{self.base.revision}"
        self.owner = Owner(self.name, self.revision)

    @property
    def key(self) -> list[Any]:
        """All that decides a vector but the reading: the weights, and the code that runs them."""
        loading, code = self.loading, code_digest("embeddings/*.py")
        key = [code, self.revision, loading.trust_remote_code, loading.dtype]
        return [*key, "untrained"] if self.is_untrained else key

    @property
    def changes(self) -> list[str]:
        """The options of its loading that a result's label names, since they change the numbers."""
        changed = [f"dtype={self.loading.dtype}"] if self.loading.dtype != "float32" else []
        return [*changed, "trust_remote_code=True"] if self.runs_own_code else changed

    def untrained(self) -> "Checkpoint":
        """The same architecture and tokenizer, with the random weights of before training."""
        other = copy.copy(self)
        other.is_untrained, other.name = True, f"{self.name}, untrained"
        return other

    def remembered(self, kind: str, what: Any, compute: Callable[[], Any]) -> Any:
        """A JSON value that this model and `what` decide."""
        key = self.key if what is None else [self.key, what]
        return remembered(kind, key, compute, self.owner) if self.cacheable else compute()

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Load or run its model, and refuse the result if its folder has been saved over.

        Weights stay mapped to their file, so that can change even a model that is loaded.
        """
        folders = [each for each in {self.origin, self.base} if isinstance(each, Folder)]
        for folder in folders:
            folder.require_unchanged()
        try:
            yield
        finally:
            for folder in folders:
                folder.require_unchanged()

    def has(self, file: str) -> bool:
        """Whether the transformer has this file."""
        return self.origin.has(str(PurePosixPath(self.subfolder, file)))

    def not_finite(self) -> RelinError:
        if self.loading.dtype == "float16":
            return RelinError(f"The model {self.name!r} overflows in float16. Try bfloat16.")
        return RelinError(f"The model {self.name!r} gives states that are not finite.")

    def _inspect(self) -> None:
        """Find what kind of model this is, from the small files beside its weights."""
        self.is_sentence_model = self.origin.has("modules.json")
        if self.is_sentence_model:
            self.subfolder, kind = _first_module(self.origin.path / "modules.json")
            self.is_static = kind.endswith(STATIC_MODULES)
        self.has_adapter = self.has("adapter_config.json")
        if self.has_adapter:
            self.base = self._base_of_adapter()
        config = self._settings(self.base, "config.json")
        self.saved_dtype = config.get("dtype") or config.get("torch_dtype")
        self.model_type = config.get("model_type")
        self.has_own_embedding = self.is_sentence_model or self.model_type in WITH_OWN_EMBEDDING
        own = self._own_classes(config)
        self.runs_own_code = bool(own) and self.loading.trust_remote_code
        repository = self.base.location if isinstance(self.base, Repository) else None
        skipped = [name for name in own if not was_moved(name, self.model_type, repository)]
        if skipped and not self.runs_own_code:
            raise RelinError(
                f"{self.name} ships its own code, {skipped[0]!r}, and a class of transformers in "
                "its place may give other vectors. If you trust that code, run it with "
                "--trust-remote-code, or trust_remote_code=True. If you know that it is the same "
                "as that of transformers, give a copy of the folder without `auto_map` in its JSON "
                "files."
            )

    def _own_classes(self, config: dict[str, Any]) -> list[str]:
        """The classes of its own that it names for its model, configuration and tokenizer."""
        tokenizers = [self._settings(o, "tokenizer_config.json") for o in (self.origin, self.base)]
        found: list[str] = []
        for classes in (each.get("auto_map") or {} for each in [config, *tokenizers]):
            by_kind = classes if isinstance(classes, dict) else {"AutoTokenizer": classes}
            for kind, names in by_kind.items():
                if kind.startswith(("AutoModel", "AutoConfig", "AutoTokenizer")):
                    found += (name for name in listed(names) if "." in str(name))
        return found

    def _settings(self, origin: Origin, name: str) -> dict[str, Any]:
        """Read one of the transformer's JSON files, if it has that."""
        file = str(PurePosixPath(self.subfolder if origin is self.origin else "", name))
        return read_settings(origin.path / file) if not self.is_static and origin.has(file) else {}

    def _base_of_adapter(self) -> Origin:
        if isinstance(self.origin, Folder) and any(map(self.has, WHOLE_WEIGHTS)):
            return self.origin
        settings = read_settings(self.origin.path / self.subfolder / "adapter_config.json")
        name = settings.get("base_model_name_or_path")
        if not name or not isinstance(name, str):
            raise RelinError(
                f"The adapter {self.name!r} names no base model. Expected a hub name or a folder "
                "as base_model_name_or_path in its adapter_config.json."
            )
        # sentence-transformers loads the base's newest commit, whichever the adapter names.
        revision = None if self.is_sentence_model else settings.get("revision")
        try:
            base = _origin(name, None if Path(name).expanduser().is_dir() else revision)
        except RelinError as error:
            raise type(error)(f"The adapter {self.name!r} needs its base model. {error}") from None
        if base.has("adapter_config.json"):
            raise RelinError(
                f"The base {name!r} of the adapter {self.name!r} is an adapter too. Expected a "
                "whole model: merge that adapter into its own base."
            )
        return base


def _origin(name: str, revision: str | None) -> Origin:
    kind = Folder if Path(name).expanduser().is_dir() else Repository
    return kind(name, revision)


def _first_module(modules: Path) -> tuple[str, str]:
    """Its path and its class."""
    match read_settings(modules, list):
        case [{"path": str(path), **others}, *_]:
            return path, str(others.get("type"))
    raise RelinError(f"Expected a list of modules, each with a path, in {modules}.")
