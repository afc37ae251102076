"""Average scores over relations, with the interval that is right for each kind of score."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from relin.kit.saved import Results, as_study_table, require
from relin.measures.embedded import interval
from relin.measures.measure import MEASURES
from relin.options import listed
from relin.scoring.controls import CONTROLS

Average = Callable[..., np.ndarray]

SERIES = ["series", "is_control", "measure"]
FIGURES = ["value", "low", "high", "sd", "relations", "text"]


def summarise(
    scores: Results, by: str | Sequence[str] = (), average: Average = np.mean
) -> pd.DataFrame:
    """Average each series and measure over the relations, within the columns `by`.

    Each relation counts once, and one without a value is left out; `relations` counts the rest.
    For noise and shuffled, `low` and `high` are the range of the draws, and `sd` their standard
    deviation. For any other held-out score they are its 95% interval, and for an error its
    certified bounds. `text` is the value as a table shows it, such as "0.892 [0.88, 0.91]".

    Args:
        scores: Rows of `Study.sweep` or `Study.score`, a table of `score`, `sweep` or `lre`, or the
            path of its CSV. A table without its details, as a CSV is, gives no interval for a mean
            of held-out scores. Of verdicts it averages the hits, likewise with no interval.
        by: A column or several, such as "group". By default all relations are one group.
        average: `np.mean`, `np.median`, or another function that takes `axis`.

    Example:
        >>> scores = relin.kit.Study("extension", "random:8", "E01,E02").sweep("ocs", jobs=1)
        >>> relin.kit.summarise(scores)[["series", "relations"]].values.tolist()
        [['random:8', 2], ['Noise, 8-d', 2]]
    """
    scores = as_study_table(scores, listed(by))
    if "verdict" in scores and "value" not in scores:
        require(scores, ["hits", "hits_low", "hits_high"])
        hits = {"value": scores["hits"], "low": scores["hits_low"], "high": scores["hits_high"]}
        scores = scores.assign(measure="hits", **hits)
    keys = list(dict.fromkeys([*listed(by), *SERIES]))
    require(scores, [*keys, "relation", "value"])
    rows = [
        (*key, *_figures(part.dropna(subset="value"), average))
        for key, part in scores.groupby(keys, sort=False, dropna=False)
    ]
    return pd.DataFrame(rows, columns=keys + FIGURES)


def _figures(part: pd.DataFrame, average: Average) -> tuple[float, float, float, float, int, str]:
    if part.empty:
        return np.nan, np.nan, np.nan, np.nan, 0, "–"
    draws = [draw for _, draw in part.groupby("seed")]
    values = pd.Series([average(draw["value"].to_numpy(), axis=0) for draw in draws])
    value, sd = values.mean(), values.std()
    text = f"{value:.3f}"
    if part["is_control"].any() and not _is_paired(part):
        low, high = values.min(), values.max()
        text += "" if np.isnan(sd) else f" ±{sd:.3f}"
    else:
        # Seeds redraw the same heads, so more of them must not narrow the interval.
        low, high = np.mean([_bounds(draw, average) for draw in draws], axis=0)
        if not _certified(part) and not np.isnan(low):
            text += f" [{low:.2f}, {high:.2f}]"
    return value, low, high, sd, part["relation"].nunique(), text


def _bounds(draw: pd.DataFrame, average: Average) -> tuple[float, float]:
    if "resamples" in draw and draw["resamples"].notna().all():
        low, high = interval(average(np.stack(draw["resamples"]), axis=0))
        is_share = draw["low"].min() >= 0 and draw["high"].max() <= 1
        return (max(low, 0), min(high, 1)) if is_share else (low, high)
    if _certified(draw) or len(draw) == 1:
        return tuple(average(draw[["low", "high"]].to_numpy(), axis=0))
    return np.nan, np.nan  # the average of intervals is not the interval of the average


def _is_paired(part: pd.DataFrame) -> bool:
    """Whether a control was run as a model is, and so has an interval and no spread."""
    if "paired" in part:
        return bool(part["paired"].all())
    if "known" in part:  # the controls of a decoder's map meet the same heads as the map
        return True
    control = CONTROLS.get(part["control"].iloc[0]) if "control" in part else None
    return control is not None and control.paired


def _certified(part: pd.DataFrame) -> bool:
    measure = MEASURES.get(part["measure"].iloc[0])
    return measure is not None and measure.certified
