"""Identify a transformer checkpoint exactly, without importing torch or loading it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from relin.embeddings.architectures import WITH_OWN_EMBEDDING
from relin.embeddings.folder import WHOLE_WEIGHTS, Folder, read_settings
from relin.embeddings.hub import ALIASES, Repository, unavailable
from relin.errors import RelinError, one_of, warn
from relin.storage import cache_folder, digest, read_json, write_json

if TYPE_CHECKING:
    from relin.embeddings.network import Network
    from relin.embeddings.sentences import SentenceModel

DTYPES = ("float32", "bfloat16", "float16")

Source = Folder | Repository
DeviceMap = str | Mapping[str, int | str]


@dataclass(frozen=True, kw_only=True)
class Loading:
    """See `load_embedder` for the meaning of each field."""

    dtype: str = "float32"
    device: str | None = None
    device_map: DeviceMap | None = None
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        vars(self).update(dtype=one_of("dtype", str(self.dtype).removeprefix("torch."), DTYPES))
        if self.device is not None and self.device_map is not None:
            raise RelinError(
                f"Expected a device or a device_map, got both: {self.device!r} and "
                f"{self.device_map!r}."
            )


class Traits(NamedTuple):
    """What only running the model can tell."""

    depth: int  #: the number of hidden states
    causal: bool  #: whether a token sees only those before it, as in a decoder


class Checkpoint:
    def __init__(self, model: str, revision: str | None, loading: Loading) -> None:
        """`model` is an alias, a folder or a hub name."""
        self.loading = loading
        self.name = model  #: as results are labelled
        if model in ALIASES:
            location, pinned = ALIASES[model]
            self.source: Source = Repository(location, revision or pinned)
        else:
            self.source = _source(model, revision)
        if isinstance(self.source, Folder):
            name = self.source.path.resolve().name
            self.name = f"./{name}" if name in (*ALIASES, "glove") else name
        self.location = self.source.location

        self.base = self.source  #: where the weights are, under an adapter or not
        self.subfolder = ""  #: where in `source` the transformer is
        self.is_sentence_model = self.has_adapter = self.has_own_embedding = False
        self.unchecked: list[str] = []
        if model not in ALIASES:
            self._inspect()
        #: The hub commit, or the SHA-256 of the folder's files; after a +, an adapter's base's.
        self.revision = self.source.revision
        if self.base is not self.source:
            self.revision += f"+{self.base.revision}"
        #: By cache key and text, the vectors that the disk would not take.
        self.unsaved: dict[str, dict[str, np.ndarray]] = {}

    @property
    def key(self) -> list[Any]:
        """All of the checkpoint that decides a vector."""
        return [self.revision, self.loading.trust_remote_code, self.loading.dtype, self.unchecked]

    @cached_property
    def network(self) -> "Network":
        from relin.embeddings.network import Network

        return Network(self)

    @cached_property
    def sentence_model(self) -> "SentenceModel":
        from relin.embeddings.sentences import SentenceModel

        return SentenceModel(self)

    @cached_property
    def traits(self) -> Traits:
        """They are remembered, so that a rerun loads no model."""
        memo = cache_folder("traits") / f"{digest(self.key)}.json"
        match read_json(memo):
            case [int(depth), bool(causal), seal] if seal == digest([self.key, depth, causal]):
                return Traits(depth, causal)
        traits = self.network.traits
        write_json(memo, [*traits, digest([self.key, *traits])])
        return traits

    @property
    def depth(self) -> int:
        return self.traits.depth

    def has(self, file: str) -> bool:
        """Whether the transformer has this file."""
        return self.source.has(str(PurePosixPath(self.subfolder, file)))

    def not_finite(self) -> RelinError:
        if self.loading.dtype == "float16":
            return RelinError(f"The model {self.name!r} overflows in float16. Try bfloat16.")
        return RelinError(f"The model {self.name!r} gives states that are not finite.")

    def _inspect(self) -> None:
        """Find what kind of model this is, from the small files beside its weights."""
        self.is_sentence_model = self.source.has("modules.json")
        if self.is_sentence_model:
            self.subfolder = _first_module(self.source.path / "modules.json")
            # Its loader, like the tokenizer's, would go on without a file that fails to arrive.
            self.source.has("config_sentence_transformers.json")
            self.has("sentence_bert_config.json")
        self.has("tokenizer_config.json")
        self.has_adapter = self.has("adapter_config.json")
        if self.has_adapter:
            self.base = self._base_of_adapter()
        self.has_own_embedding = self.is_sentence_model or (
            self.base.has("config.json")
            and read_settings(self.base.path / "config.json").get("model_type")
            in WITH_OWN_EMBEDDING
        )
        self.unchecked = sorted(self.source.unchecked | self.base.unchecked)
        if "modules.json" in self.unchecked and self.name.startswith("sentence-transformers/"):
            raise unavailable(self.name, "the hub is out of reach, and modules.json is not here")
        if self.unchecked:
            warn(
                f"The Hugging Face hub is out of reach, so relin cannot tell whether {self.name} "
                f"has {', '.join(self.unchecked)}. If it has, these may not be the vectors that "
                "its makers mean. Run once while the hub answers."
            )

    def _base_of_adapter(self) -> Source:
        if isinstance(self.source, Folder) and any(map(self.has, WHOLE_WEIGHTS)):
            return self.source
        settings = read_settings(self.source.path / self.subfolder / "adapter_config.json")
        name = settings.get("base_model_name_or_path")
        if not name or not isinstance(name, str):
            raise RelinError(
                f"The adapter {self.name!r} names no base model. Expected a hub name or a folder "
                "as base_model_name_or_path in its adapter_config.json."
            )
        # sentence-transformers loads the base's newest commit, whichever the adapter names.
        revision = None if self.is_sentence_model else settings.get("revision")
        try:
            base = _source(name, None if Path(name).expanduser().is_dir() else revision)
        except RelinError as error:
            raise type(error)(f"The adapter {self.name!r} needs its base model. {error}") from None
        if base.has("adapter_config.json"):
            raise RelinError(
                f"The base {name!r} of the adapter {self.name!r} is an adapter too. Expected a "
                "whole model: merge that adapter into its own base."
            )
        return base


def _source(name: str, revision: str | None) -> Source:
    kind = Folder if Path(name).expanduser().is_dir() else Repository
    return kind(name, revision)


def _first_module(modules: Path) -> str:
    match read_settings(modules, list):
        case [{"path": str(path)}, *_]:
            return path
    raise RelinError(f"Expected a list of modules, each with a path, in {modules}.")
