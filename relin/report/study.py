"""The `Study` of relin 0.1.0, whose `sweep` was called `run`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from relin import study
from relin.embeddings.embedder import PAPER_NAMES
from relin.relations import RelationSet
from relin.scoring.subjects import load_models
from relin.study import EMBEDDER, STAND_IN

PAPER_MODELS = tuple(PAPER_NAMES)

__all__ = ["PAPER_MODELS", "STAND_IN", "Study"]


class Study(study.Study):
    held_out_controls = ()

    def run(
        self,
        measures: Any = "error",
        *,
        relations: RelationSet | None = None,
        models: Sequence[Any] | None = None,
        **arguments: Any,
    ) -> pd.DataFrame:
        """A `sweep` on all cores, with its details and a column `series` that names each line."""
        if models is not None:  # they were loaded with these arguments alone
            options = {name: arguments.pop(name) for name in EMBEDDER if name in arguments}
            models = load_models(models, arguments.pop("layers", ()), **options)
        rows = self.sweep(measures, relations=relations, models=models, **arguments)
        return rows.drop(columns="name")
