"""The settings: what a user may choose about how the measures are computed."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from relin.errors import RelinError, one_of
from relin.measures import exact


@dataclass(frozen=True, kw_only=True)
class Settings:
    """See `sweep` for the meaning of each field."""

    directions: str = "all"
    gap: float = exact.GAP
    time_limit: float = exact.TIME_LIMIT
    folds: int = 5
    standardise: bool = False

    def __post_init__(self) -> None:
        directions = one_of("directions", self.directions, ["all", "leading"])
        if not isinstance(self.gap, Real) or not 0 < self.gap < 1:
            raise RelinError(f"Expected a gap between 0 and 1, got {self.gap!r}.")
        if not isinstance(self.time_limit, Real) or not self.time_limit >= 0:
            raise RelinError(f"Expected a time limit of 0 or more, got {self.time_limit!r}.")
        if not isinstance(self.folds, Integral) or self.folds < 2:
            raise RelinError(f"Expected a whole number of 2 or more folds, got {self.folds!r}.")
        if not isinstance(self.standardise, bool):
            raise RelinError(f"Expected True or False for standardise, got {self.standardise!r}.")
        object.__setattr__(self, "directions", directions)
        object.__setattr__(self, "folds", int(self.folds))

    def changed(self, names: Iterable[str]) -> dict[str, Any]:
        """Those of these settings that differ from their defaults."""
        values = {name: getattr(self, name) for name in names}
        return {name: value for name, value in values.items() if value != getattr(Settings, name)}


NAMES = [field.name for field in fields(Settings)]
