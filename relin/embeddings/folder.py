"""A model in a folder, and the files that decide its vectors."""

import json
from pathlib import Path
from typing import Any

from relin.errors import RelinError
from relin.storage import digest, file_digest

#: Every model has one of these: a whole model, a PEFT adapter, a sentence-transformers model.
ENTRY_FILES = ("config.json", "adapter_config.json", "modules.json")
INDEX_FILES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
WHOLE_WEIGHTS = ("model.safetensors", "pytorch_model.bin", *INDEX_FILES)


class Folder:
    def __init__(self, name: str, revision: str | None) -> None:
        self.path = Path(name).expanduser()
        self.location = str(self.path.absolute())
        self.unchecked: set[str] = set()
        if not any(map(self.has, ENTRY_FILES)):
            raise RelinError(f"The folder {name!r} is not a model: it has no config.json.")
        if revision:
            raise RelinError(f"A revision applies to hub models, and {name!r} is a folder.")
        files = (path for path in self._paths() if path.is_file())
        self.revision = digest({f.relative_to(self.path).as_posix(): file_digest(f) for f in files})

    def has(self, file: str) -> bool:
        return (self.path / file).is_file()

    def arguments(self) -> dict[str, Any]:
        """Those of `from_pretrained`."""
        return {}

    def _paths(self) -> list[Path]:
        """Only sentence-transformers reads subfolders, and none reads a trainer's checkpoints."""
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
