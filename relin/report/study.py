"""The relations and models of one notebook run, and what of them could not be had."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from relin.embeddings import Embedder, is_transformer
from relin.embeddings.extraction import parse_layer
from relin.errors import RelinError, TextRefused, Unavailable, warn
from relin.relations import RelationSet, load_relations
from relin.report import series
from relin.report.parameters import EMBEDDER, READER, SWEEP, as_list, as_options
from relin.scoring import sweep
from relin.scoring.models import load_models

#: The only models that may be missing. Any other was asked for by name, so its absence is an error.
PAPER_MODELS = ("glove", "roberta", "modernbert")
STAND_IN = "random:768"


class Study:
    """Turns a notebook's parameters into loaded relations and embedders.

    A download of the paper's that cannot be reached is left out, and `note` says so.

    Args:
        source: Anything that `load_relations` takes.
        models: One model or several.
        relations: Names, titles or groups to keep. By default all.
        layer: The transformers' layer.
        options: Options of `load_relations`, `load_embedder` and `sweep`, and `sample`.
        skip: Downloads to mark as not run without trying them: models, and "bats".
    """

    def __init__(
        self,
        source: Any,
        models: Any,
        relations: Any = (),
        layer: int | str = -1,
        options: Any = None,
        skip: Any = (),
    ) -> None:
        self._options, self._skip = as_options(options), as_list(skip)
        self.not_run: dict[str, str] = {}  #: Why, by the name of the download.
        self._names = [str(name) for name in as_list(relations)]
        self.relations = self.load(source)
        for relation in self.relations.values():
            relation.check_size()

        self.extraction = {"layer": parse_layer(layer)} | self._chosen(EMBEDDER)
        self.models: list[Any] = []  #: Those that could be had, as they were given.
        self.embedders: list[Embedder] = []
        asked = as_list(models)
        if not asked:
            raise RelinError("Expected at least one model.")
        mixed = any(map(is_transformer, asked))
        for model in asked:
            self._add(model, self.extraction if is_transformer(model) or not mixed else {})
        if not self.models:
            self._add(STAND_IN, {})

    @property
    def note(self) -> str:
        """What stands beside every table: the data, and what was not run."""
        text = f"Data: {self.relations.name}."
        if settings := self._chosen(["directions", "gap", "time_limit", "keep_underscores"]):
            text += f" Settings: {series.join(f'{k}={v}' for k, v in settings.items())}."
        if "bats" in self.not_run:
            text += " BATS could not be downloaded, so this is the extension alone."
        if missing := [series.NAMES[name] for name in self.not_run if name != "bats"]:
            text += f" Not run, for want of the download: {series.join(missing)}."
        return text

    def load(self, source: Any) -> RelationSet:
        """A source, read, selected and sampled as this study's parameters say."""
        relations = self._read(source).select(self._names)
        return (
            relations.sample(int(self._options["sample"]))
            if "sample" in self._options
            else relations
        )

    def prefetch(self) -> None:
        """Fill the vector cache now, where a terminal can show the progress."""
        words = [word for relation in self.relations.values() for word in relation.words]
        for embedder in self.embedders:
            with suppress(TextRefused):  # `run` names the relation
                embedder.embed(words)

    def run(
        self,
        measures: Any = "error",
        *,
        relations: RelationSet | None = None,
        models: Sequence[Any] | None = None,
        **arguments: Any,
    ) -> pd.DataFrame:
        """A `sweep` on all cores, with its details and a column `series` that names each line."""
        arguments = {"jobs": -1} | self._chosen(SWEEP) | arguments
        arguments["controls"] = as_list(arguments.get("controls", "noise"))
        chosen = self.embedders if models is None else models
        cells = sweep(
            relations or self.relations, chosen, as_list(measures), details=True, **arguments
        )
        return series.named(cells)

    def _chosen(self, names: list[str]) -> dict[str, Any]:
        return {name: value for name, value in self._options.items() if name in names}

    def _read(self, source: Any) -> RelationSet:
        if not isinstance(source, str) or source != "extended-bats":
            return load_relations(source, **self._chosen(READER))
        try:
            if "bats" in self._skip:
                raise Unavailable("BATS was skipped.")
            return load_relations(source, **self._chosen(READER))
        except Unavailable as error:
            self._miss("bats", error)
            return load_relations("extension", **self._chosen(READER))

    def _add(self, model: Any, extraction: dict[str, Any]) -> None:
        optional = isinstance(model, str) and model in PAPER_MODELS
        try:
            if optional and model in self._skip:
                raise Unavailable(f"{model} was skipped.")
            (embedder,) = load_models(model, **extraction)
        except Unavailable as error:
            if not optional:
                raise
            self._miss(model, error)
        else:
            self.models.append(model)
            self.embedders.append(embedder)

    def _miss(self, name: str, error: Unavailable) -> None:
        self.not_run[name] = str(error)
        if name not in self._skip:
            warn(f"Not run: {error}")
