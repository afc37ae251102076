"""Read lists and numbers from the texts that a command line or papermill passes."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from relin.embeddings.word_tables import is_table

LONGEST_PATH = 255


def listed(value: Any) -> list[Any]:
    """Several things as a list, and one thing as a list of one."""
    several = isinstance(value, list | tuple | range | set | np.ndarray) and not is_table(value)
    return list(value) if several else [value]


def as_list(value: Any) -> list[Any]:
    """`a`, `a,b`, `[a, b]` and `["a", "b"]` are lists. A path that exists is not split."""
    if value is None:
        return []
    if not isinstance(value, str):
        return listed(value)
    if 0 < len(value) <= LONGEST_PATH and Path(value).exists():
        return [value]
    text = value.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [item.strip().strip("'\"") for item in text.split(",") if item.strip()]


def as_number(value: Any) -> Any:
    """YAML reads `1e-3` as a string."""
    is_exponent = isinstance(value, str) and re.fullmatch(r"[\d.]+[eE][-+]?\d+", value)
    return float(value) if is_exponent else value
