"""Score a notebook's relations in its models."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from relin.errors import TextRefused
from relin.measures import settings
from relin.measures.catalogue import MEASURES
from relin.measures.measure import Measure
from relin.options import EMBEDDER, SWEEP
from relin.parsing import as_list
from relin.relations import RelationSet
from relin.scoring import sweep
from relin.scoring.choices import controls_of, measures_of
from relin.scoring.tables import beside_controls
from relin.study.inputs import Inputs
from relin.study.names import named


class Study(Inputs):
    """A notebook's parameters, as loaded relations and models that are ready to score.

    A download of the paper's that cannot be reached is left out, and `note` says so.

    Args:
        source: Anything that `load_relations` takes.
        models: One model or several.
        relations: Names, titles or groups to keep. By default all.
        layer: The transformers' layer.
        options: Options of `load_relations`, `load_embedder` and `sweep`; `sample`, a number of
            heads; and `names`, a mapping from models to their short names.
        skip: Downloads to mark as not run without trying them: models, and "bats".
    """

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
        rows = self._rows(measures, relations, models, arguments)
        return rows.drop_duplicates(["relation", "series", "measure", "seed"], ignore_index=True)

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
        """What stands beside every table: the data, and what was not run."""
        text = f"Data: {self.relations.name}."
        if "bats" in self.relations.name.casefold():
            text += " BATS is by Gladkova, Drozd and Matsuoka (2016)."
        if chosen := self._chosen([*settings.NAMES, "keep_underscores"]):
            text += f" Settings: {', '.join(f'{k}={v}' for k, v in chosen.items())}."
        if "bats" in self.not_run:
            text += " BATS could not be downloaded, so this is the extension alone."
        if self.missing_models:
            text += f" Not run, since it could not be downloaded: {', '.join(self.missing_models)}."
        return text

    def prefetch(self) -> None:
        """Fill the vector cache now, where a terminal can show the progress."""
        words = [word for relation in self.relations.values() for word in relation.words]
        for embedder in self.embedders:
            with suppress(TextRefused):  # a sweep names the relation
                embedder.embed(words)

    @cached_property
    def _measures(self) -> dict[str, Measure]:
        return dict(MEASURES)

    def _rows(
        self, measures: Any, relations: RelationSet | None, models: Any, given: dict[str, Any]
    ) -> pd.DataFrame:
        arguments = {"jobs": -1, "details": True} | self._chosen(SWEEP) | given
        controls = controls_of(as_list(arguments.pop("controls", "noise")))
        chosen = measures_of(as_list(measures))
        self._measures.update({measure.name: measure for measure in chosen})
        if set(given) & {"layers", *EMBEDDER}:  # the models must be loaded again, in another way
            arguments = self.extraction | arguments
            models = self.models if models is None else models
        models = self.embedders if models is None else models
        rows = sweep(relations or self.relations, models, chosen, controls=controls, **arguments)
        return named(rows, self.names, controls)
