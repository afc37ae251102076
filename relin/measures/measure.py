"""A measure as an object, the settings that it may take, and the table of relin's own."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from numbers import Real
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from relin.errors import RelinError, one_of
from relin.measures import analogies, heldout, optimum, ridge
from relin.measures.embedded import Embedded, Result, Scaling, Undefined
from relin.options import Options, listed, option


@dataclass(frozen=True, kw_only=True)
class Settings(Options):
    """Measures."""

    directions: str = option(
        "all",
        "Whether the linear program may use all 2d singular directions, or the leading d.",
        choices=("all", "leading"),
    )
    gap: float = option(
        optimum.GAP, "The exact error stops when its bounds are this close, relative to it."
    )
    time_limit: float = option(
        optimum.TIME_LIMIT,
        "Each exact error stops after about this many seconds, with its bounds so far.",
        metavar="S",
    )
    folds: int = option(
        5, "How many parts the held-out measures split the heads into.", least=2, metavar="N"
    )
    standardise: bool = option(
        False,
        "Give each dimension a mean of 0 and a standard deviation of 1 over a relation's words. "
        "The held-out measures take both from the training words alone.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.gap, Real) or not 0 < self.gap < 1:
            raise RelinError(f"Expected a gap between 0 and 1, got {self.gap!r}.")
        if not isinstance(self.time_limit, Real) or not self.time_limit >= 0:
            raise RelinError(f"Expected a time limit of 0 or more, got {self.time_limit!r}.")


SETTINGS = [each.name for each in Settings.declared()]


@dataclass(frozen=True, eq=False)
class Measure:
    """A function that scores a relation, with what tables and figures need to know of it.

    The function is given `data`, an `Embedded`, and `seed` too if it has a parameter of that name.
    It returns a number or a `Result`, or raises `Undefined` where the relation has no value.

    Example:
        >>> words = relin.Measure(lambda data: len(data.vectors), name="words")
        >>> homes = relin.Relation("home", [("bee", "hive"), ("wasp", "nest")])
        >>> relin.score(homes, "random:8", words)["value"].tolist()
        [4.0]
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
        names = tuple(one_of("setting", each, SETTINGS) for each in self.settings)
        object.__setattr__(self, "settings", names)

    @classmethod
    def from_predictor(cls, predictor: ridge.Predictor, **fields: Any) -> "Measure":
        """Make a measure of your own predictor: its held-out AUC, on relin's folds.

        `predictor(heads, tails, new_heads)` is given the vectors of the training pairs, a row for
        each pair, and returns a predicted tail for each row of `new_heads`. All are centred on the
        training words and have length 1. `fields` are those of `Measure`.

        Example:
            >>> same = relin.Measure.from_predictor(lambda heads, tails, new: new, name="same")
            >>> capitals = relin.load_relations("extension")["E01"]
            >>> relin.score(capitals, "random:8", [same, "cosine"])["value"].nunique()
            1
        """
        name = fields.pop("name", "") or name_of(predictor, "predictor")
        return held_out(partial(ridge.users, predictor), name=name, **fields)

    @property
    def holds_out(self) -> bool:
        return "folds" in self.settings

    @cached_property
    def seeded(self) -> bool:
        return takes_seed(self.function)

    def changed(self, chosen: Settings) -> dict[str, Any]:
        """The settings that bear on this measure, where they are not the defaults."""
        return chosen.changed([*self.settings, "standardise"])

    def run(self, data: Embedded, seed: int, chosen: Settings) -> Result:
        """Score one relation, and check what the function returns."""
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
    """A measure that is the matched AUC of `guess`."""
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


# The cache also keys on the source of this folder, so these versions never need raising.
_plain = partial(Measure, version=1)
_error = partial(Measure, version=1, better="lower", certified=True)
_held_out = partial(held_out, version=1)

_BUILT_IN = [
    _error(optimum.lp_error, name="error", title="LP error", settings=["directions"]),
    _error(optimum.exact_error, name="exact", title="Exact error", settings=["gap", "time_limit"]),
    _held_out(ridge.linear, name="heldout", title="Held-out AUC", rotate=True),
    _held_out(ridge.cosine, name="cosine", title="Cosine AUC", learns=False),
    _held_out(ridge.offset, name="offset", title="Offset AUC", learns=False),
    _plain(analogies.ocs, name="ocs", title="OCS"),
    _plain(analogies.pcs, name="pcs", title="PCS", chance=0.5),
    _plain(analogies.three_cos_add, name="3cosadd", title="3CosAdd", ranks_candidates=True),
    _plain(analogies.lrcos, name="lrcos", title="LRCos", ranks_candidates=True),
]
MEASURES = MappingProxyType({measure.name: measure for measure in _BUILT_IN})

OneMeasure: TypeAlias = str | Measure | Callable[..., Any]
Measures: TypeAlias = OneMeasure | Sequence[OneMeasure]


def measures_of(given: Measures) -> list[Measure]:
    """Return the measures that a caller listed as names, functions or objects."""
    items = listed(given)
    if not items:
        raise RelinError("Expected at least one measure.")
    names = [*MEASURES, "all"]
    if "all" in [one_of("measure", item, names) for item in items if isinstance(item, str)]:
        items = [*MEASURES, *(item for item in items if not isinstance(item, str))]
    return distinct(items, Measure, MEASURES)


def distinct(items: Iterable[Any], kind: type, built_in: Mapping[str, Any]) -> list[Any]:
    """Turn names and functions into measures or controls, each once. Two may not share a name."""
    noun = kind.__name__.lower()
    found: dict[str, Any] = {}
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
