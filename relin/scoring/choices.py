"""Turn the names, functions and objects that a caller lists into measures and controls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from relin.errors import RelinError, one_of
from relin.measures.catalogue import MEASURES
from relin.measures.measure import Measure
from relin.parsing import listed
from relin.scoring.controls import CONTROLS, Control
from relin.scoring.tables import COLUMNS, DETAILS

OneMeasure: TypeAlias = str | Measure | Callable[..., Any]
Measures: TypeAlias = OneMeasure | Sequence[OneMeasure]
OneControl: TypeAlias = str | Control | Callable[..., Any]
Controls: TypeAlias = OneControl | Sequence[OneControl]

Choice = TypeVar("Choice", Measure, Control)


def measures_of(given: Measures) -> list[Measure]:
    items = listed(given)
    if not items:
        raise RelinError("Expected at least one measure.")
    names = [*MEASURES, "all"]
    if "all" in [one_of("measure", item, names) for item in items if isinstance(item, str)]:
        items = [*MEASURES, *(item for item in items if not isinstance(item, str))]
    return _distinct(items, Measure, MEASURES)


def controls_of(given: Controls) -> list[Control]:
    controls = _distinct(listed(given), Control, CONTROLS)
    for control in controls:
        if control.name in [*COLUMNS, *DETAILS, "label", "series", "name"]:
            raise RelinError(f"A control cannot be named {control.name!r}, as a column is.")
    return controls


def _distinct(
    items: Iterable[Any], kind: type[Choice], built_in: Mapping[str, Choice]
) -> list[Choice]:
    """One that is listed twice counts once. Two different ones may not share a name."""
    noun = kind.__name__.lower()
    found: dict[str, Choice] = {}
    for item in items:
        if isinstance(item, str):
            choice = built_in[one_of(noun, item, built_in)]
        else:
            choice = item if isinstance(item, kind) else kind(item)
        namesake = found.get(choice.name) or built_in.get(choice.name) or choice
        if namesake.function is not choice.function:
            raise RelinError(
                f"Another {noun} is named {choice.name!r}. Rename the function, or use "
                f"relin.{kind.__name__}(function, name=...)."
            )
        found.setdefault(choice.name, choice)
    return list(found.values())
