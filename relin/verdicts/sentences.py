"""A verdict in plain words, and its evidence for a terminal."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from relin.embeddings.embedder import BOOK_NAMES
from relin.measures.ladder import RUNGS
from relin.verdicts.rules import MODEST_AUC, STABLE, WEAK_HITS

PHRASES = {
    "too few": "too few heads to say",
    "undetected": "not detected",
    "tokens": "no better than its tokens alone",
    "associated": "only associated",
} | {name: rung.phrase for name, rung in RUNGS.items()}
CONTROLS = {"spelling": "spelling", "tokens": "random vectors for the words’ pieces"}
EXAMPLES, WIDTH = 3, 100


def describe(verdicts: pd.DataFrame) -> pd.Series:
    """Put each row of a table of `diagnose` into a few plain sentences.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> print(relin.describe(relin.diagnose(capitals, "random:8"))[0])
        capital – country in random:8: not detected. The best rule finds the right word for ...
    """
    texts = [" ".join(_sentences(row)) for _, row in verdicts.iterrows()]
    return pd.Series(texts, verdicts.index, dtype=str)


def to_text(verdicts: pd.DataFrame) -> str:
    """The verdicts, with their details, for a terminal. Each stands above its evidence."""
    blocks = []
    for text, (_, row) in zip(describe(verdicts), verdicts.iterrows(), strict=True):
        evidence = [] if row["verdict"] == "too few" else _evidence(row)
        blocks.append("\n".join([text, *evidence]))
    return "\n\n".join(blocks)


def _sentences(row: pd.Series) -> Iterator[str]:
    yield _answer(row)
    if row["verdict"] != "too few":
        if pd.isna(row.get("hits")):
            yield (
                f"AUC {row['auc']:.2f} [{row['low']:.2f}, {row['high']:.2f}]. This table has no "
                "hits. A verdict of relin 0.2, from the AUC alone, is too generous: diagnose again."
            )
        else:
            yield from _findings(row)
    if isinstance(row["note"], str) and row["note"]:
        yield f"Note: {row['note']}."
    if not pd.isna(row["heads_needed"]):
        yield (
            f"It has {row['heads']} heads; finding a modest effect (an AUC of {MODEST_AUC}) takes "
            f"about {row['heads_needed']:.0f}."
        )


def _answer(row: pd.Series) -> str:
    verdict, model = row["verdict"], row.get("series", BOOK_NAMES.get(row["model"], row["model"]))
    named = [verdict]
    if row.get("stability", 1) < STABLE:
        named.append(row["runner_up"])
    if set(named) <= set(RUNGS):
        phrase = " or ".join(PHRASES[rung] for rung in RUNGS if rung in named)
    else:
        phrase = ", or perhaps ".join(PHRASES[name] for name in named)
    if row["unknown"] == 1 or (verdict == "too few" and pd.isna(row["heads_needed"])):
        phrase = "no verdict"  # and the note says why
    text = f"{row['title']} in {model}: {phrase}"
    if verdict in RUNGS and not pd.isna(row["layer"]) and row["layer"] != -1:
        layer = row["layer"]
        text += f", at layer {int(layer) if isinstance(layer, float) else layer}"
    return f"{text}."


def _findings(row: pd.Series) -> Iterator[str]:
    verdict, heads = row["verdict"], int(row["heads_asked"])
    found, nearest, blind, tokens = (
        f"{row[column] * heads:.0f}"
        for column in ("hits", "similarity_hits", "blind_hits", "tokens_hits")
    )
    if verdict == "associated":
        yield "The words are related, but no rule is shown to find one from the other."
    if verdict == "similarity":
        yield (
            f"The nearest word is right for {found} of {heads} new heads, and always answering the "
            f"same for {blind}."
        )
    else:
        rule = f"{PHRASES[verdict].capitalize()}" if verdict in RUNGS else "The best rule"
        others = f"the nearest word does for {nearest}, and always answering the same for {blind}"
        if pd.isna(row["similarity_hits"]):
            others = f"always answering the same does for {blind}"
        yield f"{rule} finds the right word for {found} of {heads} new heads; {others}."
    if verdict == "tokens":
        yield f"Random vectors for the words’ pieces find it for {tokens}."
    if not pd.isna(row.get("untrained_hits")):
        yield f"The same network, untrained, finds it for {row['untrained_hits'] * heads:.0f}."
    if verdict in RUNGS and row["hits"] < WEAK_HITS:
        yield "That is weak."
    unbeaten = [name for control, name in CONTROLS.items() if row[f"over_{control}_hits_low"] <= 0]
    if verdict in RUNGS and unbeaten:
        yield f"It is not shown to beat {', or '.join(unbeaten)}."
    if row["easy"]:
        yield "The test was easy, with no vocabulary of other words to mistake for a tail."


def _evidence(row: pd.Series) -> Iterator[str]:
    yield f"  {'':10}  hits  95% interval  AUC"
    for rung in (rung for rung in RUNGS if not pd.isna(row[rung])):
        hits, low, high = (row[f"{rung}_hits{end}"] for end in ("", "_low", "_high"))
        yield f"  {rung:10}  {hits:.2f}  [{low:.2f}, {high:.2f}]  {row[rung]:.2f}"
    for control in ("spelling", "tokens", "untrained"):
        if not pd.isna(hits := row.get(f"{control}_hits")):
            yield f"  {control:10}  {hits:.2f}  {'':12}  {row[control]:.2f}"
    lines = [f"Among {row['candidates']:,.0f} candidates. Stability {row['stability']:.2f}."]
    if 0 < row["unseen_share"] < 1:
        lines[0] += (
            f" Hits are {row['unseen_hits']:.2f} on the {row['unseen_share']:.0%} of heads whose "
            "tail was not in training."
        )
    right = [f"{g['head']} → {g['guess']}" for g in row["guesses"] if g["right"]]
    wrong = [
        f"{g['head']} → {g['guess']} (not {g['tail']})" for g in row["guesses"] if not g["right"]
    ]
    for kind, guesses in [("Right", right), ("Wrong", wrong)]:
        if guesses:
            lines.append(f"{kind}: {'; '.join(guesses[:EXAMPLES])}")
    for line in lines:
        yield textwrap.fill(line, WIDTH, initial_indent="  ", subsequent_indent="    ")
