"""A notebook's `Study`: its parameters as loaded relations and models, and their scores by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import yaml

from relin.decoding.maps import LanguageModel
from relin.embeddings import Embedder, is_transformer, label_of, load_embedder
from relin.embeddings.checkpoint import Loading
from relin.embeddings.embedder import BOOK_NAMES
from relin.embeddings.models import READING, options_for
from relin.embeddings.reading import parse_layer
from relin.errors import RelinError, Unavailable, UnknownName, complete, warn
from relin.measures import measure
from relin.measures.measure import MEASURES, Measure, measures_of
from relin.options import Option, Options, as_list, as_number, as_text, option, options_of
from relin.relations import RelationSet, bats, load_relations
from relin.relations.sources import EXTENDED, OWN
from relin.scoring import sweep
from relin.scoring.columns import DETAILS
from relin.scoring.controls import Control, controls_of
from relin.scoring.sweeps import SCORING, scored_rows
from relin.scoring.tables import beside_controls, labels, leaves_out
from relin.verdicts import diagnose
from relin.verdicts.spaces import OWN_PROMPT, Sides

GROUPS = list(bats.GROUPS.values())  #: Those of BATS, in the paper's order.
WORD_FORMS, MEANING = ["Inflectional", "Derivational"], ["Encyclopedic", "Lexicographic"]
STAND_IN = "random:768"  #: The model of a study whose own are all missing.


@dataclass(frozen=True, kw_only=True)
class StudyOptions(Options):
    """Studies."""

    sample: int | None = option(
        None, "Keep at most this many heads of each relation.", kind=int, metavar="N"
    )
    names: Mapping[str, str] | None = option(
        None, "Short names for tables and figures, such as {my/model: Mine}.", flags=()
    )


#: What a notebook's `options` may hold. Its layer is a parameter, and its seeds are the notebook's.
NOTEBOOK_OPTIONS = (
    *options_of(load_relations),
    *StudyOptions.declared(),
    *(each for each in SCORING if each.name != "layers"),
    *Sides.declared(),
)
#: Their names, by what they are passed on to.
READER = [each.name for each in options_of(load_relations)]
EMBEDDER = [each.name for each in READING]
SWEEP = [each.name for each in SCORING if each.name not in ["layers", *EMBEDDER]]


def as_options(value: Any, declared: Sequence[Option] = NOTEBOOK_OPTIONS) -> dict[str, Any]:
    """Read a notebook's `options`: a mapping, or its YAML such as `{pooling: last}`."""
    try:
        options = (yaml.safe_load(value) if isinstance(value, str) else value) or {}
    except yaml.YAMLError:
        options = None
    if not isinstance(options, dict):
        raise RelinError(f"Expected options such as '{{pooling: last}}', got {value!r}.")
    known = [each.name for each in declared]
    if unknown := [name for name in options if name not in known]:
        raise UnknownName("option", unknown[0], known)
    return {name: as_number(given) if name in SWEEP else given for name, given in options.items()}


def short_names(given: Any, models: Mapping[str, str]) -> dict[str, str]:
    """The short name of each value of the column `model` that has one.

    `given` is the user's mapping, and `models` has that value for each model as it was asked for.
    """
    if not isinstance(given, Mapping):
        raise RelinError(f"Expected names such as '{{my/model: Mine}}', got {given!r}.")
    names = dict(BOOK_NAMES)
    for key, name in given.items():
        model = models.get(str(key), str(key))
        if model not in [*models.values(), *BOOK_NAMES]:
            raise UnknownName("model among the names", key, models)
        names[model] = str(name)
    for model, name in names.items():
        others = [names.get(other, other) for other in {*names, *models.values()} - {model}]
        if name in others and name != BOOK_NAMES.get(model):
            raise RelinError(f"The short name {name!r} of {model} is another model's.")
    return names


def named(
    rows: pd.DataFrame, names: Mapping[str, str], controls: Sequence[Control]
) -> pd.DataFrame:
    """Add `series`, `is_control` and `name`. Models come first, and groups in the paper's order.

    Models share the series of a control that reads no vectors. But some measures leave out the
    words that a model does not know, and if that changes the control, the model has its own.
    """
    models = labels(rows.assign(model=rows["model"].replace(names)))
    series = models
    for control in controls:
        own = models + f", {control.title}"
        widths = rows["dim"].astype(str) + "-d"
        shared = {"words": control.title, "width": f"{control.title}, " + widths}
        is_drawn = rows["control"] == control.name
        series = series.mask(is_drawn, shared.get(control.reads, own))
        series = series.mask(
            _differs(rows[is_drawn], series, models).reindex(rows.index, fill_value=False), own
        )
    rows = rows.assign(
        series=series,
        is_control=rows["control"] != "",
        name=list(map(relation_name, rows["relation"], rows["title"])),
        place=[GROUPS.index(g) if g in GROUPS else len(GROUPS) for g in rows["group"]],
    )
    return rows.sort_values(["is_control", "place"], kind="stable").drop(columns="place")


def _differs(draws: pd.DataFrame, series: pd.Series, models: pd.Series) -> pd.Series:
    """Which of a control's rows leave out words or pairs, in a series that disagrees."""
    if draws.empty:
        return pd.Series(False, draws.index)
    values = draws.groupby([series, "relation", "measure", "seed"])["value"]
    disagrees = (values.transform("nunique", dropna=False) > 1).groupby(series).transform("any")
    return disagrees & leaves_out(draws).groupby(models).transform("any")


def relation_name(relation: str, title: str) -> str:
    """A relation's title, with its code if it has one."""
    return relation if relation == title else f"{title} ({relation})"


class Inputs:
    """A notebook's relations and models, and which of them could not be had. See `Study`.

    `read` stands for `load_relations`, so that many studies can share its work.
    """

    def __init__(
        self,
        source: Any,
        models: Any,
        relations: Any = (),
        layer: int | str | None = None,
        options: Any = None,
        skip: Any = (),
        *,
        read: Callable[..., RelationSet] = load_relations,
    ) -> None:
        self.options = as_options(options)  #: The parameter `options`, as a dictionary.
        self._skip, self._read = as_list(skip), read
        self._selection = [str(name) for name in as_list(relations)]
        self.not_run: dict[str, str] = {}  #: Why, by the name of the download.
        self.relations = self.load(source)  #: A `RelationSet`.
        for relation in self.relations.values():
            relation.check_size()

        Sides.of(self.options)  # which refuses wrong ones
        self._reading = {} if layer is None else {"layer": parse_layer(layer)}
        self._reading |= self._chosen(EMBEDDER)
        if self._reading.get("template") == OWN_PROMPT:
            raise RelinError(
                "In a notebook, give that template to heads: {head: {template: prompt}}."
            )
        self.models: list[Any] = []  #: Those that could be had, as they were given.
        self.embedders: list[Embedder] = []  #: The same models, loaded.
        if not (models := as_list(models)):
            raise RelinError("Expected at least one model.")
        for model in models:
            self._add(model, models)
        if not self.models:
            self.models, self.embedders = [STAND_IN], [load_embedder(STAND_IN)]
        loaded = {
            str(model) if _is_name(model) else label_of(embedder).model: label_of(embedder).model
            for model, embedder in zip(self.models, self.embedders, strict=True)
        }
        #: The short name of each value of the column `model` that has one.
        self.names = short_names(self.options.get("names", {}), loaded)

    @property
    def transformers(self) -> list[Any]:
        """The models that have layers."""
        return [model for model in self.models if is_transformer(model)]

    @property
    def loading(self) -> dict[str, Any]:
        """Those of the options that load a model, such as `dtype`, for `relin.lre`."""
        return self._chosen([each.name for each in Loading.declared()])

    def blocks(self, decoder: Any) -> int:
        """The number of a decoder's blocks, and so of the layers at which it has a map."""
        return LanguageModel.named(decoder, **self.loading).shape[0]

    @property
    def side_models(self) -> list[Any]:
        """The models that the options give to heads or to tails alone."""
        return Sides.of(self.options).models

    @property
    def missing_models(self) -> list[str]:
        """The short names of the models that were not run."""
        return [self.names[name] for name in self.not_run if name != "bats"]

    def load(self, source: Any) -> RelationSet:
        """Another source, read, selected and sampled as this study's parameters say."""
        relations = self._available(source).select(self._selection)
        if "sample" in self.options:
            return relations.sample(int(self.options["sample"]))
        return relations

    def _chosen(self, names: list[str]) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in names}

    def _available(self, source: Any) -> RelationSet:
        """Load a source. Without BATS, "extended-bats" is the extension alone."""
        options = self._chosen(READER)
        options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        if not isinstance(source, str):
            return load_relations(source, **options)
        if (name := source.removeprefix(OWN)) not in EXTENDED:
            return self._read(source, **options)
        if "bats" in self._skip:
            self.not_run["bats"] = "BATS was skipped."
        else:
            try:
                return self._read(source, **options)
            except Unavailable as error:
                self._miss("bats", error)
        return self._read(EXTENDED[name], **options)

    def _add(self, model: Any, models: list[Any]) -> None:
        """Load a model. Only the book's own may be missing: any other was asked for by name."""
        optional = isinstance(model, str) and model in BOOK_NAMES
        if optional and model in self._skip:
            self.not_run[model] = f"{model} was skipped."
            return
        try:
            self.embedders.append(load_embedder(model, **options_for(model, self._reading, models)))
            self.models.append(model)
        except Unavailable as error:
            if not optional:
                raise
            self._miss(model, error)

    def _miss(self, name: str, error: Unavailable) -> None:
        self.not_run[name] = str(error)
        warn(f"Not run: {error}")


def _is_name(model: Any) -> bool:
    return isinstance(model, str) or hasattr(model, "__fspath__")


class Study(Inputs):
    """A notebook's parameters, as loaded relations and models that are ready to score.

    One of the book's own downloads that cannot be reached is left out, and `note` says so.

    Args:
        source: Anything that `load_relations` takes.
        models: One model or several.
        relations: Names, titles or groups to keep. By default all.
        layer: The transformers' layer. By default verdicts choose it, and scores read the last.
        options: Options of `load_relations`, `load_embedder` and `sweep`; `sample`, a number of
            heads; and `names`, a mapping from models to their short names.
        skip: Downloads to mark as not run without trying them: models, and "bats".

    Example:
        >>> study = relin.kit.Study("extension", "random:8", relations="E01,E02")
        >>> study.sweep("cosine", jobs=1)["series"].unique().tolist()
        ['random:8', 'Noise, 8-d', 'Spelling', 'random:8, tokens']
    """

    #: The held-out measures get these beside any other controls.
    held_out_controls: Sequence[str] = ("spelling", "tokens")

    def sweep(
        self,
        measures: Any = "error",
        *,
        relations: RelationSet | None = None,
        models: Sequence[Any] | None = None,
        **arguments: Any,
    ) -> pd.DataFrame:
        """The table of `relin.sweep`, with its details: each draw of a control has a row.

        Three columns are added. `series` names the model or control, `is_control` says which it
        is, and `name` is the relation's title with its code. A control that models share, such as
        noise of one width, stands once. `arguments` are those of `relin.sweep`, and override the
        study's options.
        """
        return _shared_once(self._rows(measures, relations, models, arguments))

    def score(
        self,
        measures: Any = "error",
        *,
        relations: RelationSet | None = None,
        models: Sequence[Any] | None = None,
        seed: int = 0,
        **arguments: Any,
    ) -> pd.DataFrame:
        """Like `sweep`, but as `relin.score` does, it gives the controls as columns."""
        return beside_controls(
            self._rows(measures, relations, models, arguments | {"seeds": [seed]})
        )

    def diagnose(
        self,
        *,
        relations: RelationSet | None = None,
        models: Sequence[Any] | None = None,
        **arguments: Any,
    ) -> pd.DataFrame:
        """The table of `relin.diagnose`, with its details and the columns `series` and `name`.

        Words are read as they stand in text, except as far as the study's options say otherwise.
        """
        given = self._chosen([each.name for each in options_of(diagnose)])
        given |= self._reading_under(arguments)
        arguments = _with_lists(diagnose, {"jobs": -1, "details": True} | given | arguments)
        table = diagnose(relations or self.relations, models or self.models, **arguments)
        plain = table.assign(control="", layer=None, options="")  # the reading is no part of a name
        return table.join(named(plain, self.names, [])[["series", "name"]], how="right")

    def controls(self, *needed: Any) -> list[Any]:
        """The controls that an analysis needs, and any others that the options name."""
        return list(dict.fromkeys([*needed, *as_list(self.options.get("controls"))]))

    @property
    def measures(self) -> pd.DataFrame:
        """`title`, `better` and `chance`, by name, of relin's measures and of those run here."""
        fields = {name: (m.title, m.better, m.chance) for name, m in self._measures.items()}
        table = pd.DataFrame.from_dict(
            fields, orient="index", columns=["title", "better", "chance"]
        )
        return table.astype({"chance": float})

    @property
    def note(self) -> str:
        """A sentence or two on the data, and on what was not run."""
        text = f"Data: {self.relations.name}."
        if "bats" in self.relations.name.casefold():
            text += " BATS is by Gladkova, Drozd and Matsuoka (2016)."
        if self.relations.name.startswith("hernandez"):
            text += " The relations are those of Hernandez et al. (2024)."
        if chosen := self._chosen([*measure.SETTINGS, "keep_underscores"]):
            text += f" Settings: {as_text(chosen)}."
        if "bats" in self.not_run:
            text += " BATS was not loaded, so this is the extension alone."
        if self.missing_models:
            text += f" Not run: {', '.join(self.missing_models)}."
        return text

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        return dict(MEASURES)

    def _reading_under(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The study's options of reading, less its layer where the arguments give layers."""
        has_layers = len(as_list(arguments.get("layers"))) > 0
        return {k: v for k, v in self._reading.items() if k != "layer" or not has_layers}

    def _rows(
        self, measures: Any, relations: RelationSet | None, models: Any, given: dict[str, Any]
    ) -> pd.DataFrame:
        """A sweep with the study's options, in which every model has its own controls' rows."""
        arguments = _with_lists(sweep, {"jobs": -1} | self._chosen(SWEEP) | given)
        if self._chosen(["head", "tail"]):
            warn("Only verdicts read head and tail apart. The other scores read both alike.")
        hidden = [] if arguments.pop("details", True) else DETAILS
        chosen = measures_of(as_list(measures))
        self._measures.update({measure.name: measure for measure in chosen})
        if set(given) & {"layers", *EMBEDDER}:  # the models must be loaded again, in another way
            arguments = self._reading_under(given) | arguments
            models = self.models if models is None else models
        models = self.embedders if models is None else models

        controls = controls_of(arguments.get("controls", "noise"))
        extra = controls_of(self.held_out_controls if controls else [])
        rows, failures = scored_rows(
            relations or self.relations, models, chosen, held_out_controls=extra, **arguments
        )
        return named(complete(rows.drop(columns=hidden), failures), self.names, controls + extra)


def _with_lists(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Read "a,b" as a list, for each of the function's options that takes one so."""
    lists = [each.name for each in options_of(function) if each.commas]
    return arguments | {name: as_list(arguments[name]) for name in lists if name in arguments}


def _shared_once(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep one row of a control that models share, tied to all of them."""
    keys = ["relation", "series", "measure", "seed"]
    ties = rows.groupby(keys, sort=False)["ties"].transform(lambda own: " ".join(own.unique()))
    return rows.assign(ties=ties).drop_duplicates(keys, ignore_index=True)
