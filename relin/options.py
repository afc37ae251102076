"""A notebook's `options`, sorted by the function that each is passed on to."""

import inspect
from collections.abc import Callable
from typing import Any

import yaml

from relin.errors import RelinError, UnknownName
from relin.parsing import as_number
from relin.relations import load_relations
from relin.scoring import sweep
from relin.scoring.models import EMBEDDER_OPTIONS


def keywords(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


READER, EMBEDDER = keywords(load_relations), EMBEDDER_OPTIONS
SWEEP = [name for name in keywords(sweep) if name not in ("layers", "seeds", "details")]
STUDY = ["sample", "names"]


def as_options(value: Any) -> dict[str, Any]:
    """A mapping, or its YAML such as `{pooling: last, leading_space: true}`."""
    try:
        options = (yaml.safe_load(value) if isinstance(value, str) else value) or {}
    except yaml.YAMLError:
        options = None
    if not isinstance(options, dict):
        raise RelinError(f"Expected options such as '{{pooling: last}}', got {value!r}.")
    known = [*READER, *STUDY, *EMBEDDER, *SWEEP]
    if unknown := [name for name in options if name not in known]:
        raise UnknownName("option", unknown[0], known)
    return {name: as_number(given) if name in SWEEP else given for name, given in options.items()}
