"""Identify the code that computes scores, so that no other code's results are taken for its own."""

import sys
from functools import cache
from pathlib import Path

from relin.storage import digest

PACKAGE = Path(__file__).parents[1]
SOURCES = ["measures/*.py", "embeddings/noise.py", "scoring/controls.py", "scoring/tasks.py"]


@cache
def _sources() -> dict[str, str]:
    """The digest of each module's text, by its name."""
    files = sorted(file for pattern in SOURCES for file in PACKAGE.glob(pattern))
    return {f"relin.{f.parent.name}.{f.stem}": digest(f.read_text(encoding="utf-8")) for f in files}


def code_digest() -> str:
    """Of the source, and of its constants as they are now: a user may have assigned to one."""
    constants = {
        f"{module}.{name}": repr(value)
        for module in _sources()
        if module in sys.modules
        for name, value in vars(sys.modules[module]).items()
        if name.isupper() and isinstance(value, int | float | tuple)
    }
    return digest([_sources(), constants])
