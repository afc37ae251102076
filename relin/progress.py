"""Tell the user how the work is going, on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log."""
    return "ipykernel" in type(sys.stderr).__module__ or sys.stderr.isatty()


def bar(*arguments: Any, **options: Any) -> tqdm:
    """A `tqdm` that writes nothing to a redirected log."""
    return tqdm(*arguments, disable=not watched(), **options)


def say(message: str) -> None:
    """Write a line, above any bar."""
    with tqdm.external_write_mode(sys.stderr):
        sys.stderr.write(f"{message}\n")  # at once, so that no other thread's line gets in between
        sys.stderr.flush()
