"""Compare two sets of verdicts by their hits, head by head."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from relin.errors import RelinError
from relin.measures.heldout import Estimate
from relin.verdicts.rules import REFITTING_OF_LEAD

COLUMNS = ["relation", "title", "group", "first_hits", "second_hits", "difference", "low", "high"]
COLUMNS += ["p", "p_holm", "heads", "note"]
#: These say what was compared, each after "first_" and after "second_".
ORIGIN = ["verdict", "model", "layer", "options"]


def compare_hits(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Compare the hits of two tables of `diagnose`: of two models, layers or readings.

    Each relation gets the `difference`, first less second, on the heads that both were asked, and
    its paired 95% interval. `p` is the chance of so large a difference if there were none. `p_holm`
    is that, corrected for the number of relations by Holm's method.

    Args:
        first: The verdicts of one model, made with `details=True`.
        second: Those of another, or of the same read in another way.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> one, other = (relin.diagnose(capitals, f"random:{d}", details=True) for d in (8, 16))
        >>> print(relin.compare_hits(one, other)["p_holm"][0] > 0.05)
        True
    """
    for table in (first, second):
        if not isinstance(table, pd.DataFrame) or "guesses" not in table:
            raise RelinError("Expected two tables of verdicts: diagnose(..., details=True).")
        if table["relation"].duplicated().any():
            raise RelinError(
                "Expected one row for each relation in a table: choose one model, prompt and test."
            )
    others = {row["relation"]: row for _, row in second.iterrows()}
    rows = [
        _compared(row, others[row["relation"]])
        for _, row in first.iterrows()
        if row["relation"] in others
    ]
    if not rows:
        raise RelinError("The two tables of verdicts have no relation in common.")
    origin = [f"{side}_{name}" for side in ("first", "second") for name in ORIGIN]
    table = pd.DataFrame(rows, columns=[*COLUMNS, *origin])
    return table.assign(p_holm=holm(table["p"]))


def holm(p: pd.Series) -> pd.Series:
    """P-values such that the chance of any false finding among them all is at most the level."""
    ascending = p.dropna().sort_values()
    return (ascending * np.arange(len(ascending), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _compared(one: pd.Series, other: pd.Series) -> dict[str, object]:
    row = {name: one[name] for name in ("relation", "title", "group")} | {"note": ""}
    for side, verdict in [("first", one), ("second", other)]:
        row |= {f"{side}_{name}": verdict[name] for name in ORIGIN}
    hits = pd.DataFrame({"first": _by_head(one), "second": _by_head(other)}).dropna()
    if len(hits) < 2:
        return row | {"heads": len(hits), "note": "too few heads were asked in both"}
    if len(hits) < (most := max(one["heads_asked"], other["heads_asked"])):
        row["note"] = f"on the {len(hits)} of {most} heads that both were asked"

    leads, pairs = hits["first"] - hits["second"], set(one["pairs"])
    # A pair and its reverse are one piece of evidence, and heads train each other's matrices.
    mutual = hits.index.isin({head for head, tail in pairs if (tail, head) in pairs})
    is_plain = {one["verdict"], other["verdict"]} <= {"similarity", "offset"}
    weights = np.where(mutual, np.sqrt(2), 1) * (1 if is_plain else REFITTING_OF_LEAD) / len(leads)
    lead = Estimate(leads.mean(), weights * (leads - leads.mean()).to_numpy())
    low, high = lead.bounds(least=-1, z=stdtrit(len(leads) - 1, 0.975))
    return row | {
        "first_hits": hits["first"].mean(),
        "second_hits": hits["second"].mean(),
        "difference": lead.value,
        "low": low,
        "high": high,
        "p": 2 * stdtr(len(leads) - 1, -abs(lead.value) / lead.error),
        "heads": len(leads),
    }


def _by_head(verdict: pd.Series) -> pd.Series:
    guesses = verdict["guesses"] if isinstance(verdict["guesses"], list) else []
    return pd.Series({guess["head"]: guess["hits"] for guess in guesses}, dtype=float)


def to_text(table: pd.DataFrame) -> str:
    """The comparison for a terminal."""
    lines = []
    for side in ("first", "second"):
        model, options = table[[f"{side}_model", f"{side}_options"]].iloc[0]
        layers = table[f"{side}_layer"].dropna().unique()
        details = [f"layer {layers[0]}" if len(layers) == 1 else "", options]
        lines.append(f"{side}: {', '.join(filter(None, [model, *details]))}")
    shown = table.set_index("relation")[COLUMNS[3:]].rename_axis(None)
    if not shown["note"].any():
        shown = shown.drop(columns="note")
    formats = dict.fromkeys(["p", "p_holm"], "{:.2g}".format)
    lines.append(shown.to_string(formatters=formats, float_format="{:.2f}".format, na_rep="–"))
    return "\n".join(lines)
