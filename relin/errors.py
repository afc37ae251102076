"""The errors and the warning that relin addresses to its users."""

import difflib
import warnings
from collections.abc import Iterable, Sequence
from importlib.util import find_spec

import pandas as pd


class RelinError(ValueError):
    """Bad input, or a problem with no answer. The message names the cause."""


class Unavailable(RelinError):
    """A download cannot be reached. The message says how to supply the file."""


class TextRefused(RelinError):
    """A model cannot embed one of the texts, though it may embed the others."""


class WorkersLost(RelinError):
    """No call that is left can be run, since the workers or their scheduler are gone."""


class SweepError(RelinError):
    """Some scores failed. `table` holds all the others, and `failures` a message for each."""

    def __init__(self, failures: list[str], table: pd.DataFrame) -> None:
        super().__init__("\n".join(failures))
        self.failures, self.table = failures, table

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.failures, self.table)


class UnknownName(RelinError, KeyError):
    """A name that is not among the choices."""

    def __init__(self, kind: str, name: object, choices: Iterable[str]) -> None:
        choices = list(choices)
        listed = ", ".join(choices[:50]) + (", ..." if len(choices) > 50 else "")
        self.details = (kind, name, choices)
        super().__init__(f"Unknown {kind} {name!r}.{suggest(name, choices)} Choose from: {listed}.")

    def __str__(self) -> str:  # KeyError would quote the message
        return str(self.args[0])

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), self.details


class RelinWarning(UserWarning):
    """The result stands, but may not mean what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, RelinWarning, stacklevel=3)


def require_extra(extra: str, what: str, *modules: str) -> None:
    """Say how to install one of relin's extras, if one of its modules is missing."""
    if not all(map(find_spec, modules)):
        raise RelinError(f"{what} needs more packages. Run: pip install 'relin[{extra}]'")


def complete(table: pd.DataFrame, failures: Sequence[str]) -> pd.DataFrame:
    """Return the table, or raise `SweepError` with it if any of its tasks failed."""
    if failures:
        raise SweepError(list(dict.fromkeys(failures)), table)
    return table


def suggest(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""


def one_of(kind: str, name: str, choices: Iterable[str]) -> str:
    """The choice that `name` spells, in any letter case."""
    choices = list(choices)
    for choice in choices:
        if choice.casefold() == str(name).strip().casefold():
            return choice
    raise UnknownName(kind, name, choices)
