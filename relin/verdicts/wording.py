"""Verdicts in plain words, each with its evidence."""

import pandas as pd

from relin.embeddings.names import BOOK_NAMES
from relin.measures.rungs import RUNGS
from relin.verdicts.rules import MODEST_AUC, WEAK_AUC

PHRASES = {
    "too few": "too few heads to say",
    "undetected": "not detected",
    "tokens": "no better than its tokens alone",
    "similarity": "similarity",
    "offset": "an offset",
    "linear": "a linear map",
    "nonlinear": "a nonlinear map",
}


def describe(verdicts: pd.DataFrame) -> pd.Series:
    """Each row of a table of `diagnose` as a few plain sentences."""
    return pd.Series([_sentences(row) for _, row in verdicts.iterrows()], verdicts.index, dtype=str)


def to_text(verdicts: pd.DataFrame) -> str:
    """For a terminal: each verdict, above the ladder that it rests on."""
    blocks = []
    for text, (_, row) in zip(describe(verdicts), verdicts.iterrows(), strict=True):
        blocks.append(text if row["verdict"] == "too few" else f"{text}\n{_ladder(row)}")
    return "\n\n".join(blocks)


def _sentences(row: pd.Series) -> str:
    verdict, model = row["verdict"], row.get("series", BOOK_NAMES.get(row["model"], row["model"]))
    phrase = "no verdict" if row["unknown"] == 1 else PHRASES[verdict]
    text = f"{row['title']} in {model}: {phrase}"
    if verdict in RUNGS and not pd.isna(row["layer"]) and row["layer"] != -1:
        layer = row["layer"]
        text += f", at layer {int(layer) if isinstance(layer, float) else layer}"
    text += "."
    if verdict != "too few":
        text += (
            f" {'AUC' if verdict in RUNGS else 'Best AUC'} {row['auc']:.2f} [{row['low']:.2f}, "
            f"{row['high']:.2f}], against {row['spelling']:.2f} from spelling and "
            f"{row['tokens']:.2f} untrained."
        )
    if verdict in RUNGS and row["auc"] < WEAK_AUC:
        text += " The effect is weak."
    if verdict in RUNGS and row["over_spelling_low"] <= 0:
        text += " It is not shown to beat spelling."
    if isinstance(row["note"], str) and row["note"]:
        text += f" Note: {row['note']}."
    if not pd.isna(row["heads_needed"]):
        text += (
            f" It has {row['heads']} heads; finding a modest effect (an AUC of {MODEST_AUC}) takes "
            f"about {row['heads_needed']:.0f}."
        )
    return text


def _ladder(row: pd.Series) -> str:
    lines = [f"  {'':10}  AUC   95% interval  top-1  reciprocal rank"]
    for rung in RUNGS:
        auc, low, high, top1, rank = (
            row[rung + end] for end in ("", "_low", "_high", "_top1", "_rr")
        )
        lines.append(f"  {rung:10}  {auc:.2f}  [{low:.2f}, {high:.2f}]  {top1:.2f}   {rank:.2f}")
    if not pd.isna(row["direction"]):
        lines.append(f"  The offset points the right way for {row['direction']:.0%} of the pairs.")
    return "\n".join(lines)
