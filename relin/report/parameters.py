"""Read notebook parameters. `papermill -p` passes lists, mappings and `false` as strings."""

import inspect
import re
from pathlib import Path
from typing import Any

import yaml

from relin.errors import RelinError, UnknownName
from relin.relations import load_relations
from relin.scoring import sweep
from relin.scoring.sweeps import EMBEDDER_OPTIONS, listed


def keywords(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


#: Each option of a notebook, by the function that it is passed on to.
READER, EMBEDDER = keywords(load_relations), EMBEDDER_OPTIONS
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
    return {
        name: as_number(value) if name in SWEEP else value
        for name, value in (options or {}).items()
    }


def as_number(value: Any) -> Any:
    """YAML reads `1e-3` as a string."""
    is_exponent = isinstance(value, str) and re.fullmatch(r"[\d.]+[eE][-+]?\d+", value)
    return float(value) if is_exponent else value
