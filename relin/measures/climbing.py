"""The ladder as a measure, so that its results are shared among workers and cached like others."""

from functools import partial
from typing import Any

import numpy as np

from relin.measures.embedded import Embedded
from relin.measures.estimates import Estimate
from relin.measures.ladder import climb
from relin.measures.measure import Measure
from relin.measures.result import Result


def ladder_measure(layers: int) -> Measure:
    """For vectors that hold this many layers end to end."""
    function = partial(_climb, layers=layers)
    return Measure(
        function, name=f"ladder of {layers}", version=1, settings=["folds", "standardise"]
    )


def estimate_of(plain: list[Any] | None) -> Estimate | None:
    return Estimate(plain[0], np.array(plain[1])) if plain else None


def _climb(data: Embedded, seed: int, folds: int, standardise: bool, layers: int) -> Result:
    ladder = climb(data, np.split(data.vectors, layers, axis=1), seed, folds, standardise)
    rungs = {
        name: vars(rung) | {"auc": _plain(rung.auc), "by_pair": rung.by_pair.round(6).tolist()}
        for name, rung in ladder.rungs.items()
    }
    columns = {"rungs": rungs, "direction": _plain(ladder.direction)}
    return Result(ladder.rungs["linear"].auc.value, columns=columns)


def _plain(estimate: Estimate | None) -> list[Any] | None:
    return [estimate.value, estimate.influence.round(9).tolist()] if estimate else None
