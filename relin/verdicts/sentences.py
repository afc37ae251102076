"""A verdict in plain words, and its evidence for a terminal."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from relin.embeddings.embedder import BOOK_NAMES
from relin.errors import RelinError
from relin.measures.embedded import wilson
from relin.verdicts.rules import ENOUGH_HEADS, FORMS, REFITTING, RULES, STABLE, WEAK_HITS
from relin.verdicts.table import TAKEN

PHRASES = {
    "too few": "no verdict",  # and the note says why
    "undetected": "not detected",
    "tokens": "no better than its tokens alone",
    "similarity": "similarity",
    "offset": "an offset",
    "linear": "a matrix",
    "nonlinear": "a curve",
    "classifier": "a classifier",
    "associated": "only associated",
}
CONTROLS = {"spelling": "spelling", "tokens": "random vectors for the words’ pieces"}
#: Some parts of the heads, on which hits may be much higher or lower than on the rest.
PARTS = {"one_token": "whose tail is one token", "known": "whose tail the model itself gives"}
EXAMPLES, WIDTH = 3, 100


def describe(verdicts: pd.DataFrame) -> pd.Series:
    """Put each row of a table of `diagnose` into a few plain sentences.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> print(relin.describe(relin.diagnose(capitals, "random:8"))[0])
        capital – country in random:8: not detected. The best rule finds the right word for ...
    """
    if "hits" not in verdicts:
        raise RelinError("Expected a table of verdicts with the column hits. Run diagnose again.")
    texts = [" ".join(_sentences(row)) for _, row in verdicts.iterrows()]
    return pd.Series(texts, verdicts.index, dtype=str)


def to_text(verdicts: pd.DataFrame) -> str:
    """The verdicts, with their details, for a terminal. Each stands above its evidence."""
    blocks = []
    has_twin = verdicts.filter(["relation", "test", "model"]).duplicated(keep=False)
    for text, (index, row) in zip(describe(verdicts), verdicts.iterrows(), strict=True):
        reading = [f"  Read with {row['options']}"] if has_twin[index] else []
        evidence = [] if row["verdict"] == "too few" else _evidence(row)
        blocks.append("\n".join([text, *reading, *evidence]))
    return "\n\n".join(blocks)


def _sentences(row: pd.Series) -> Iterator[str]:
    yield _answer(row)
    if row["verdict"] != "too few":
        yield from _findings(row)
    if isinstance(row["note"], str) and row["note"]:
        yield f"Note: {row['note']}."
    if row["verdict"] == "undetected" and row["heads"] < ENOUGH_HEADS:
        yield f"It has {row['heads']} heads; detecting a weak relation takes about {ENOUGH_HEADS}."


def _answer(row: pd.Series) -> str:
    verdict, model = row["verdict"], row.get("series", BOOK_NAMES.get(row["model"], row["model"]))
    named = [verdict, row["runner_up"]] if row["stability"] < STABLE else [verdict]
    if set(named) <= set(FORMS):
        phrase = " or ".join(PHRASES[rule] for rule in FORMS if rule in named)
    else:
        phrase = ", or perhaps ".join(PHRASES[name] for name in named)
    tested = f", tested on {row['test']}," if isinstance(row.get("test"), str) else ""
    text = f"{row['title']}{tested} in {model}: {phrase}"
    if verdict in RULES and not pd.isna(layer := row["layer"]):
        layer = int(layer) if isinstance(layer, float) else layer
        text += ", at the last layer" if str(layer) == "-1" else f", at layer {layer}"
    return f"{text}."


def _findings(row: pd.Series) -> Iterator[str]:
    def count(column: str) -> str:
        """Half a head was found in one of the two splits into folds."""
        return f"{round(row[column] * row['heads_asked'], 1):g}"

    verdict, found, blind = row["verdict"], count("hits"), count("blind_hits")
    new = f"{found} of {row['heads_asked']:.0f} new heads"
    if verdict == "associated":
        yield "The words are related, but no rule is shown to find one from the other."
    if verdict == "similarity":
        text = f"The nearest word is right for {new}, and always answering the same for {blind}"
    else:
        rule = PHRASES[verdict].capitalize() if verdict in RULES else "The best rule"
        others = f"always answering the same does for {blind}"
        if not pd.isna(row["similarity_hits"]):
            nearest = count("similarity_hits")
            others = (
                f"the nearest word does for {nearest}, and always answering the same for {blind}"
            )
        text = f"{rule} finds the right word for {new}; {others}"
    yield f"{text} (means of two tests)." if "." in text else f"{text}."
    if verdict == "classifier":
        yield (
            "It picks among the tails seen in training, without their vectors, and no rule is "
            "shown to do better. So the head’s class can be read from its vector."
        )
    if verdict == "tokens":
        yield f"Random vectors for the words’ pieces find it for {count('tokens_hits')}."
    if not pd.isna(row.get("untrained_hits")):
        yield f"The same network, untrained, finds it for {count('untrained_hits')}."
    if verdict in RULES and not pd.isna(row.get("irrelevant_hits")):
        doubt = ", so this one is not shown to matter" * bool(row["over_irrelevant_hits_low"] <= 0)
        yield f"With an irrelevant prompt, it does for {count('irrelevant_hits')}{doubt}."
    if verdict in FORMS and row["hits"] < WEAK_HITS:
        yield "That is weak."
    unbeaten = [name for control, name in CONTROLS.items() if row[f"over_{control}_hits_low"] <= 0]
    if verdict in FORMS and unbeaten:
        yield f"It is not shown to beat {', or '.join(unbeaten)}."
    yield from _gaps(row)
    if pd.notna(row.get("rising")) and row["rising"]:
        yield "A matrix’s hits are still rising with the number of heads."
    if row["easy"]:
        yield (
            "The test was easy: the model lists too few words like these to mistake for a tail. "
            "Give 10,000 or more such candidates: for a language, its 15,000 commonest words."
        )


def _gaps(row: pd.Series) -> Iterator[str]:
    """Say where the hits on a part of the heads and on the rest have intervals that do not meet."""
    for part, phrase in PARTS.items():
        if not 0 < (share := row.get(f"{part}_share", 0)) < 1:
            continue
        own, counts = row[f"{part}_hits"], [n * row["heads_asked"] for n in (share, 1 - share)]
        rest = min(max((row["hits"] - share * own) / (1 - share), 0), 1)
        one, other = map(wilson, (own, rest), (count / REFITTING**2 for count in counts))
        if one[0] > other[1] or other[0] > one[1]:
            yield (
                f"Hits are {own:.2f} on the {counts[0]:.0f} heads {phrase}, and {rest:.2f} on the "
                f"other {counts[1]:.0f}."
            )


def _evidence(row: pd.Series) -> Iterator[str]:
    yield f"  {'':10}  hits  95% interval"
    for rule, (low, high) in row["bounds"].items():
        yield f"  {rule:10}  {row[f'{rule}_hits']:.2f}  [{low:.2f}, {high:.2f}]"
    for column, hits in row.filter(regex="_hits$").dropna().items():
        if (name := str(column).removesuffix("_hits")) not in (*TAKEN, *row["bounds"]):
            yield f"  {name:10}  {hits:.2f}"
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
