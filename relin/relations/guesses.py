"""Warn once of a guess that was made for many files."""

from relin.errors import warn


class Guesses:
    """What the readers assumed of the tables of one source, by the kind of guess."""

    def __init__(self) -> None:
        self._messages: dict[str, list[str]] = {}

    def add(self, kind: str, message: str) -> None:
        self._messages.setdefault(kind, []).append(message)

    def warn(self) -> None:
        for first, *others in self._messages.values():
            noun = "file or sheet" if len(others) == 1 else "files or sheets"
            warn(f"{first} The same goes for {len(others)} more {noun}." if others else first)
