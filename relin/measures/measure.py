"""A measure as an object. relin's own measures and a user's are of this one class."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from relin.errors import RelinError, one_of
from relin.measures import heldout, predictors, settings
from relin.measures.embedded import Embedded, Undefined
from relin.measures.result import Result
from relin.measures.scaling import Scaling
from relin.measures.settings import Settings


@dataclass(frozen=True, eq=False)
class Measure:
    """A function that scores a relation, with what tables and figures need to know of it.

    The function is given `data`, an `Embedded`, and `seed` too if it has a parameter of that name.
    It returns a number or a `Result`, or raises `Undefined` where the relation has no value.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    name: str = ""  #: In the column `measure`. By default the function's own.
    title: str = ""  #: In headings and on axes. By default the name.
    better: str = "higher"  #: Whether "higher" or "lower" is more linear.
    chance: float | None = None  #: The value that vectors with no knowledge get, if there is one.
    #: With a version, results are cached under it and the name. Change it with the function.
    version: str | int | None = None
    settings: Sequence[str] = ()  #: Those that the function is given, such as "folds".
    ranks_candidates: bool = False  #: Whether `data.vectors` also holds the `candidates`.
    certified: bool = False  #: For relin's errors, whose `low` and `high` are sure bounds.

    def __post_init__(self) -> None:
        name = self.name or name_of(self.function, "measure")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "title", self.title or name)
        object.__setattr__(self, "better", one_of("direction", self.better, ["higher", "lower"]))
        names = tuple(one_of("setting", each, settings.NAMES) for each in self.settings)
        object.__setattr__(self, "settings", names)

    @classmethod
    def from_predictor(cls, predictor: predictors.Predictor, **fields: Any) -> "Measure":
        """The held-out AUC of your own predictor, on relin's folds and with its interval.

        `predictor(heads, tails, new_heads)` is given the vectors of the training pairs, a row for
        each pair, and returns a predicted tail for each row of `new_heads`. All are centred on the
        training words and have length 1. `fields` are those of `Measure`.
        """
        name = fields.pop("name", "") or name_of(predictor, "predictor")
        return held_out(partial(predictors.users, predictor), name=name, **fields)

    @property
    def holds_out(self) -> bool:
        return "folds" in self.settings

    @property
    def seeded(self) -> bool:
        return takes_seed(self.function)

    def changed(self, chosen: Settings) -> dict[str, Any]:
        """The settings that bear on this measure, where they are not the defaults."""
        return chosen.changed([*self.settings, "standardise"])

    def run(self, data: Embedded, seed: int, chosen: Settings) -> Result:
        arguments = {name: getattr(chosen, name) for name in self.settings}
        if self.seeded:
            arguments["seed"] = seed
        if chosen.standardise and "standardise" not in self.settings:
            data = standardised(data)
        try:
            found = self.function(data, **arguments)
        except Undefined as reason:
            return Result(np.nan, note=str(reason))
        result = found if isinstance(found, Result) else Result(found)
        if not isinstance(result.value, Real | np.bool_):
            raise RelinError(f"expected {self.name} to give one number, got {result.value!r:.60}")
        if result.pair_values is not None and np.shape(result.pair_values) != (len(data.pairs),):
            raise RelinError(
                f"expected {self.name} to give one value for each of the {len(data.pairs)} pairs, "
                f"got an array of shape {np.shape(result.pair_values)}"
            )
        return result


def held_out(
    guess: heldout.Guess, *, learns: bool = True, rotate: bool = False, **fields: Any
) -> Measure:
    function = partial(heldout.evaluate, guess=guess, learns=learns, rotate=rotate)
    fields = {"chance": 0.5, **fields, "settings": ["folds", "standardise"]}
    return Measure(function, **fields)


def standardised(data: Embedded) -> Embedded:
    scaling = Scaling.fit(data.vectors, data.pairs, standardise=True)
    return replace(data, vectors=scaling.apply(data.vectors))


def name_of(function: Any, kind: str) -> str:
    if not callable(function):
        raise RelinError(f"Expected a function as a {kind}, got {function!r:.80}.")
    if isinstance(function, partial):
        return name_of(function.func, kind)
    return getattr(function, "__name__", type(function).__name__)


def takes_seed(function: Callable[..., Any]) -> bool:
    return "seed" in inspect.signature(function).parameters
