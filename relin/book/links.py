"""Links to the repository, whose address is the setting RELIN_REPOSITORY. It may be unset."""

import inspect
import os
import pkgutil
import re
from pathlib import Path
from typing import Any

from relin import __version__
from relin.errors import RelinError

TITLE = "relin: how linearly does an embedding encode a relation?"
ROOT = Path(__file__).parents[2]


def repository() -> str:
    address = os.environ.get("RELIN_REPOSITORY", "").strip().rstrip("/").removesuffix(".git")
    if address and not re.fullmatch(r"https?://[\w.:/~%+-]+", address):
        raise RelinError(
            "Expected RELIN_REPOSITORY to be an address such as https://github.com/OWNER/relin, "
            f"got {address!r}."
        )
    return address


def markdown() -> str:
    if not (address := repository()):
        return "% RELIN_REPOSITORY is not set.\n"
    return (
        f"The [repository]({address}) has the code, the [relations]({address}/tree/HEAD/data) and "
        f"[every score]({address}/tree/HEAD/data/results).\n"
    )


def bibtex() -> str:
    fields = {"author": "{The relin authors}", "title": TITLE, "year": "2026"}
    fields |= {"note": f"Version {__version__}", "url": repository()}
    lines = [f"  {name} = {{{value}}}" for name, value in fields.items() if value]
    return "@misc{relin,\n" + ",\n".join(lines) + "\n}\n"


def configure(app: Any, config: Any) -> None:
    """Give Sphinx the address of each function's source."""
    config.linkcode_resolve = _source


def _source(domain: str, about: dict[str, str]) -> str | None:
    try:
        found = inspect.unwrap(pkgutil.resolve_name(f"{about['module']}:{about['fullname']}"))
        path = Path(inspect.getfile(found)).relative_to(ROOT)
        _, line = inspect.getsourcelines(found)
    except (AttributeError, TypeError, ValueError, OSError):  # a field, or not relin's
        return None
    return f"{repository()}/blob/HEAD/{path.as_posix()}#L{line}"
