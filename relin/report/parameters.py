"""Read notebook parameters. `papermill -p` passes lists, mappings and `false` as strings."""

import inspect
from pathlib import Path
from typing import Any

import yaml

from relin.embeddings import load_embedder
from relin.errors import RelinError, UnknownName
from relin.relations import load_relations
from relin.scoring import sweep
from relin.scoring.sweeps import listed


def keywords(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


#: Each option of a notebook, by the function that it is passed on to.
READER, EMBEDDER = keywords(load_relations), keywords(load_embedder)[:-2]
SWEEP = [name for name in keywords(sweep) if name not in ("layers", "seeds", "details")]


def as_list(value: Any) -> list[Any]:
    """`a`, `a,b`, `[a, b]` and `["a", "b"]` are lists. A path that exists is not split."""
    if value is None or not isinstance(value, str):
        return [] if value is None else listed(value)
    if len(value) < 256 and value and Path(value).exists():
        return [value]
    bracketed = value.strip().startswith("[") and value.strip().endswith("]")
    items = (value.strip()[1:-1] if bracketed else value).split(",")
    return [item.strip().strip("'\"") for item in items if item.strip()]


def as_options(value: Any) -> dict[str, Any]:
    """A mapping, or its YAML such as `{pooling: last, leading_space: true}`."""
    try:
        options = yaml.safe_load(value) if isinstance(value, str) else value
    except yaml.YAMLError:
        options = value
    if not isinstance(options or {}, dict):
        raise RelinError(f"Expected options such as '{{pooling: last}}', got {value!r}.")
    known = [*READER, "sample", *EMBEDDER, *SWEEP]
    for name in options or {}:
        if name not in known:
            raise UnknownName("option", name, known)
    return dict(options or {})
