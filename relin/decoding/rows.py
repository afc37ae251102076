"""Turn a trial's outcomes into rows: shares with their intervals and notes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from relin.decoding.algebra import Settings
from relin.decoding.trials import CONTROLS, Outcomes, Trial

BEST = "best"
FOLDS = 5
TOO_FEW = "too few known heads"


def rows_of(
    trial: Trial, layers: Sequence[int | str], settings: Settings
) -> Iterator[dict[str, Any]]:
    """The accuracy is the same at every layer, and is repeated so that each layer has all three."""
    known, pairs = len(trial["ambiguous"]), [pair for pair in trial["ambiguous"] if pair]
    shared = ""
    if pairs:
        shared = (
            f"for {len(pairs)} of {known} known heads a wrong word shares the answer's first "
            f"token, as {pairs[0]} do"
        )
    about = {"known": known, "ambiguous": len(pairs) / known if known else np.nan}
    for layer in layers:
        for measure, controls in CONTROLS.items():
            outcomes, note = _outcomes(trial, measure, layer, settings)
            note = "; ".join(filter(None, [note, shared if outcomes else ""]))
            for control in controls:
                row = {"layer": layer, "measure": measure, "control": control, "note": note}
                yield about | row | share(outcomes.get(control, []))


def share(successes: Sequence[bool]) -> dict[str, float]:
    """With Wilson's 95% interval, which unlike the bootstrap's has a width at 0 and at 1."""
    count = len(successes)
    if not count:
        return {"value": np.nan, "low": np.nan, "high": np.nan, "heads": 0}
    value, spread = sum(successes) / count, ndtri(0.975) ** 2 / count
    middle = (value + spread / 2) / (1 + spread)
    half = np.sqrt(spread * value * (1 - value) + spread**2 / 4) / (1 + spread)
    low, high = np.clip(middle - half, 0, value), np.clip(middle + half, value, 1)
    return {"value": value, "low": low, "high": high, "heads": count}


def at_best_layer(by_layer: dict[str, Outcomes], seed: int) -> tuple[Outcomes, str]:
    """Score each fold of the heads at the layer where the map does best on the other folds."""
    layers = sorted(by_layer, key=int)
    own = np.array([by_layer[layer][""] for layer in layers])
    folds = np.random.default_rng(seed).permutation(own.shape[1]) % FOLDS
    chosen = [layers[own[:, folds != fold].sum(axis=1).argmax()] for fold in folds]
    outcomes = {
        control: [by_layer[layer][control][head] for head, layer in enumerate(chosen)]
        for control in by_layer[layers[0]]
    }
    return outcomes, f"at layer {' or '.join(sorted(set(chosen), key=int))}, chosen on other heads"


def _outcomes(
    trial: Trial, measure: str, layer: int | str, settings: Settings
) -> tuple[Outcomes, str]:
    if not trial["accuracy"]:
        return {}, f"no head is left to test after {settings.examples} examples"
    if measure == "accuracy":
        return trial["accuracy"], ""
    if not trial["faithfulness"]:
        known = trial["accuracy"][""]
        return {}, f"{TOO_FEW}: {sum(known)} of {len(known)}, and {settings.min_known} are needed"
    by_layer = trial["faithfulness"] if measure == "faithfulness" else trial["causality"]
    if not by_layer:
        return {}, "all known heads have the same answer, so there is none to edit towards"
    return at_best_layer(by_layer, settings.seed) if layer == BEST else (by_layer[str(layer)], "")
