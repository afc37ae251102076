"""Options, each declared once as a field of a dataclass, and the reading of their values.

The keyword's help, the command line's flag, the notebooks' `options` and the manual's table all
follow from that field. A group of options stands beside the code that uses it:

    @dataclass(frozen=True, kw_only=True)
    class Settings(Options):
        folds: int = option(5, "How many parts to split the heads into.", least=2)

    @takes(Settings)
    def sweep(relations, *, folds=5):
        settings = Settings.of(locals())
"""

import functools
import inspect
import os
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from relin.errors import RelinError, UnknownName, one_of

LONGEST_PATH = 255

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class Option:
    """All that is known of one option."""

    default: Any
    about: str  #: What it does, in sentences that suit every place where it is shown.
    name: str = ""  #: That of its field.
    group: str = ""  #: The title of its dataclass.
    flags: tuple[str, ...] | None = None  #: By default its name with dashes. Empty for no flag.
    metavar: str | None = None
    kind: type = str  #: What its flag's text is read as. By default the default's type.
    least: int | None = None  #: It must be a whole number of at least this.
    #: The names that it may take. Where these are a table's keys, each entry's `about` is shown.
    choices: Collection[str] = ()
    repeatable: bool = False  #: Its flag may be given several times, which makes a list.
    commas: bool = False  #: In a flag or a notebook, "a,b" is a list.

    @property
    def help(self) -> str:
        """What it does, with its choices."""
        if not self.choices:
            return self.about
        if isinstance(self.choices, Mapping):
            described = "; ".join(f'"{name}", {c.about}' for name, c in self.choices.items())
            return f"{self.about} One of: {described}."
        return f"{self.about} One of: {', '.join(self.choices)}."

    @property
    def flag_names(self) -> tuple[str, ...]:
        """Its flags on the command line."""
        return (f"--{self.name.replace('_', '-')}",) if self.flags is None else self.flags

    @property
    def default_text(self) -> str:
        """The default as a user would type it, or nothing if it is None or empty."""
        return "" if self.default is None else ",".join(map(str, listed(self.default)))

    def checked(self, value: Any) -> Any:
        """The value in its usual form. One that this option cannot take is refused."""
        if value is None and self.default is None:
            return None
        if self.choices:
            return one_of(self.name, value, self.choices)
        if self.least is not None:
            if not isinstance(value, Integral) or value < self.least:
                raise RelinError(
                    f"Expected {self.name} of {self.least} or more, a whole number: {value!r}."
                )
            return int(value)
        if self.kind is bool:
            if value not in (True, False, None):
                raise RelinError(f"Expected True or False for {self.name}, got {value!r}.")
            return bool(value)
        return value


def option(default: Any, about: str, **details: Any) -> Any:
    """Declare an option, as a field of an `Options`. `details` are fields of `Option`."""
    details.setdefault("kind", type(default) if isinstance(default, int | float) else str)
    declared = Option(default=default, about=about, **details)
    return field(default=default, metadata={"option": declared})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The values of a group of options. The first line of its docstring is the group's title."""

    def __post_init__(self) -> None:
        for each in self.declared():
            vars(self)[each.name] = each.checked(getattr(self, each.name))  # as it is frozen

    @classmethod
    @functools.cache
    def declared(cls, *names: str) -> tuple[Option, ...]:
        """The options with these names, or with no names all of them."""
        title = (cls.__doc__ or "").partition("\n")[0].removesuffix(".")
        return tuple(
            replace(each.metadata["option"], name=each.name, group=title)
            for each in fields(cls)
            if "option" in each.metadata and (each.name in names or not names)
        )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """This group's values among the given keywords, with the defaults for the rest."""
        return cls(**among(given, cls.declared()))

    def changed(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """The values that differ from their defaults, of all options or of those named."""
        defaults = {each.name: each.default for each in self.declared()}
        values = {name: getattr(self, name) for name in (defaults if names is None else names)}
        return {name: value for name, value in values.items() if value != defaults[name]}


@dataclass(frozen=True, kw_only=True)
class OneSeed(Options):
    """Chance."""

    seed: int = option(
        0,
        "Draws all that is random, such as folds, examples and the vectors of random:DIM.",
        least=0,
        metavar="N",
    )


@dataclass(frozen=True, kw_only=True)
class Seeds(Options):
    """Chance."""

    seeds: Sequence[int] = option(
        (0,),
        "The work is done once for each of these seeds.",
        flags=("--seed",),
        kind=int,
        metavar="N",
        repeatable=True,
    )

    def __post_init__(self) -> None:
        seeds = list(dict.fromkeys(map(int, listed(self.seeds))))
        if not seeds or min(seeds) < 0:
            raise RelinError(f"Expected at least one seed, and seeds of 0 or more: {self.seeds!r}.")
        vars(self)["seeds"] = seeds


def among(given: Mapping[str, Any], options: Iterable[Option]) -> dict[str, Any]:
    """Those of the given keywords that are among these options."""
    names = {each.name for each in options}
    return {name: value for name, value in given.items() if name in names}


def as_text(values: Mapping[str, Any]) -> str:
    """Options as a table of results shows them: "folds=3, standardise=True"."""
    return ", ".join(f"{name}={value}" for name, value in values.items())


def takes(*groups: type[Options] | Iterable[Option]) -> Callable[[Function], Function]:
    """Say which options a function's keywords are, and refuse an unknown one with a suggestion.

    Their help joins the section "Args" of its docstring, and `options_of` lists them.
    """
    options = tuple(o for g in groups for o in (g.declared() if isinstance(g, type) else g))

    def decorate(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        names = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        names = [name for name in names if name not in ("self", "cls")]
        known = list(dict.fromkeys([*names, *(each.name for each in options)]))

        @functools.wraps(function)
        def checked(*arguments: Any, **given: Any) -> Any:
            if unknown := [name for name in given if name not in known]:
                raise UnknownName("option", unknown[0], known)
            return function(*arguments, **given)

        checked.__doc__ = _with_arguments(inspect.getdoc(function) or "", options)
        vars(checked)["options"] = options
        return checked  # type: ignore[return-value]

    return decorate


def options_of(function: Callable[..., Any]) -> tuple[Option, ...]:
    """The options that a function `takes`."""
    return function.options  # type: ignore[attr-defined]


def _with_arguments(docstring: str, options: Iterable[Option]) -> str:
    """Add an entry for each option at the end of a docstring's section "Args"."""
    wrap = textwrap.TextWrapper(96, initial_indent=4 * " ", subsequent_indent=8 * " ").fill
    entries = "".join(f"\n{wrap(f'{o.name}: {o.help}')}" for o in options)
    return re.sub(r"\nArgs:(\n .*)*", lambda section: section[0] + entries, docstring)


def listed(value: Any) -> list[Any]:
    """Several things as a list, and one thing as a list of one."""
    several = isinstance(value, list | tuple | range | set | np.ndarray)
    return list(value) if several and not is_table(value) and not is_in_memory(value) else [value]


def as_list(value: Any) -> list[Any]:
    """Read a parameter as a list, whether it is `a`, `a,b` or `[a, b]`. A path is not split.

    Example:
        >>> relin.kit.as_list("roberta, glove")
        ['roberta', 'glove']
    """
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


def is_in_memory(value: Any) -> bool:
    """Whether this is a transformers model with its tokenizer, and so one model and not two."""
    match value:
        case (model, tokenizer):
            has_tokens = hasattr(tokenizer, "convert_tokens_to_ids")
            return has_tokens and hasattr(model, "get_input_embeddings")
    return False


def is_table(value: Any) -> bool:
    """Whether this object holds vectors by word, and so is one model and not a list of them."""
    if isinstance(value, pd.Series):
        return not any(isinstance(item, str | os.PathLike) for item in value.iloc[:1])
    if isinstance(value, tuple | list):
        return len(value) == 2 and _is_matrix(value[1])
    if isinstance(value, Mapping | pd.DataFrame):
        return True
    return hasattr(getattr(value, "wv", value), "key_to_index")


def _is_matrix(value: Any) -> bool:
    """Whether this is bare rows of numbers, which no model is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return False
    if isinstance(value, tuple | list):
        return bool(value) and _is_row(value[-1])
    return getattr(value, "ndim", 0) in (2, 3)


def _is_row(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return not any(map(np.iterable, value))
    return getattr(value, "ndim", 0) == 1
