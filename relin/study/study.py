"""Score a notebook's relations in its models."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import pandas as pd

from relin.errors import TextRefused
from relin.measures import settings
from relin.measures.catalogue import MEASURES
from relin.measures.measure import Measure
from relin.options import EMBEDDER, SWEEP, keywords
from relin.parsing import as_list
from relin.relations import RelationSet
from relin.scoring import sweep
from relin.scoring.choices import controls_of, measures_of
from relin.scoring.controls import Control
from relin.scoring.scores import joined
from relin.scoring.tables import beside_controls
from relin.study.inputs import Inputs
from relin.study.names import named
from relin.verdicts import diagnose


class Study(Inputs):
    """A notebook's parameters, as loaded relations and models that are ready to score.

    One of the book's own downloads that cannot be reached is left out, and `note` says so.

    Args:
        source: Anything that `load_relations` takes.
        models: One model or several.
        relations: Names, titles or groups to keep. By default all.
        layer: The transformers' layer.
        options: Options of `load_relations`, `load_embedder` and `sweep`; `sample`, a number of
            heads; and `names`, a mapping from models to their short names.
        skip: Downloads to mark as not run without trying them: models, and "bats".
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
        rows, _ = self._rows(measures, relations, models, arguments)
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
        rows, controls = self._rows(measures, relations, models, arguments | {"seeds": [seed]})
        return beside_controls(rows, [control.name for control in controls if control.paired])

    def diagnose(self, *, relations: RelationSet | None = None, **arguments: Any) -> pd.DataFrame:
        """The table of `relin.diagnose`, with its details and the columns `series` and `name`.

        The models are read in the fair way, except as far as the study's options say otherwise.
        """
        given = self._chosen([*EMBEDDER, *keywords(diagnose)])
        if self.extraction["layer"] != -1:
            given["layer"] = self.extraction["layer"]
        arguments = {"jobs": -1, "details": True} | given | arguments
        table = diagnose(relations or self.relations, self.models, **arguments)
        plain = table.assign(control="", layer=None, options="")  # the reading is no part of a name
        return table.join(named(plain, self.names, [])[["series", "name"]], how="right")

    def controls(self, *needed: Any) -> list[Any]:
        """The controls that an analysis needs, and any others that the options name."""
        return list(dict.fromkeys([*needed, *as_list(self._options.get("controls"))]))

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
    ) -> tuple[pd.DataFrame, list[Control]]:
        arguments: dict[str, Any] = {"jobs": -1, "details": True} | self._chosen(SWEEP) | given
        chosen = measures_of(as_list(measures))
        self._measures.update({measure.name: measure for measure in chosen})
        if set(given) & {"layers", *EMBEDDER}:  # the models must be loaded again, in another way
            arguments = self.extraction | arguments
            models = self.models if models is None else models
        models = self.embedders if models is None else models
        run = partial(sweep, relations or self.relations, models)

        held_out = [measure for measure in chosen if measure.holds_out]
        controls = controls_of(as_list(arguments.pop("controls", "noise")))
        extra = controls_of(self.held_out_controls if held_out and controls else [])
        extra = [control for control in extra if control not in controls]
        rows = run(chosen, controls=controls, **arguments)
        if extra:
            rows = joined([rows, run(held_out, controls=extra, **arguments)])
        return named(rows, self.names, controls + extra), controls + extra
