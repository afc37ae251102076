"""Load a notebook's relations and models, and keep track of what could not be had."""

from collections.abc import Callable
from typing import Any

from relin.embeddings import Embedder, is_transformer, label_of, load_embedder
from relin.embeddings.extraction import parse_layer
from relin.embeddings.names import BOOK_NAMES
from relin.errors import Unavailable, warn
from relin.options import EMBEDDER, READER, as_options
from relin.parsing import as_list
from relin.relations import RelationSet, load_relations
from relin.relations.named import EXTENDED
from relin.scoring.models import with_options
from relin.study.names import short_names

STAND_IN = "random:768"


class Inputs:
    """See `Study`. `read` stands for `load_relations`, so that many studies can share its work."""

    def __init__(
        self,
        source: Any,
        models: Any,
        relations: Any = (),
        layer: int | str = -1,
        options: Any = None,
        skip: Any = (),
        *,
        read: Callable[..., RelationSet] = load_relations,
    ) -> None:
        self._options, self._skip, self._read = as_options(options), as_list(skip), read
        self._selection = [str(name) for name in as_list(relations)]
        self.not_run: dict[str, str] = {}  #: Why, by the name of the download.
        self.relations = self.load(source)  #: A `RelationSet`.
        for relation in self.relations.values():
            relation.check_size()

        self.extraction = {"layer": parse_layer(layer)} | self._chosen(EMBEDDER)
        self.models: list[Any] = []  #: Those that could be had, as they were given.
        self.embedders: list[Embedder] = []  #: The same models, loaded.
        for model, has_options in with_options(as_list(models)):
            self._add(model, self.extraction if has_options else {})
        if not self.models:
            self._add(STAND_IN, {})
        loaded = {
            str(model) if _is_name(model) else label_of(embedder).model: label_of(embedder).model
            for model, embedder in zip(self.models, self.embedders, strict=True)
        }
        #: The short name of each value of the column `model` that has one.
        self.names = short_names(self._options.get("names", {}), loaded)

    @property
    def transformers(self) -> list[Any]:
        """The models that have layers."""
        return [model for model in self.models if is_transformer(model)]

    @property
    def missing_models(self) -> list[str]:
        """The short names of the models that were not run."""
        return [self.names[name] for name in self.not_run if name != "bats"]

    def load(self, source: Any) -> RelationSet:
        """Another source, read, selected and sampled as this study's parameters say."""
        relations = self._available(source).select(self._selection)
        if "sample" in self._options:
            return relations.sample(int(self._options["sample"]))
        return relations

    def _chosen(self, names: list[str]) -> dict[str, Any]:
        return {name: value for name, value in self._options.items() if name in names}

    def _available(self, source: Any) -> RelationSet:
        """Without BATS, "extended-bats" is the extension alone."""
        options = self._chosen(READER)
        options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        if not isinstance(source, str):
            return load_relations(source, **options)
        if source not in EXTENDED:
            return self._read(source, **options)
        if "bats" in self._skip:
            self.not_run["bats"] = "BATS was skipped."
        else:
            try:
                return self._read(source, **options)
            except Unavailable as error:
                self._miss("bats", error)
        return self._read(EXTENDED[source], **options)

    def _add(self, model: Any, extraction: dict[str, Any]) -> None:
        """Only the book's own models may be missing. Any other was asked for by name."""
        optional = isinstance(model, str) and model in BOOK_NAMES
        if optional and model in self._skip:
            self.not_run[model] = f"{model} was skipped."
            return
        try:
            self.embedders.append(load_embedder(model, **extraction))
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
