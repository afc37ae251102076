"""The details of some verdicts as tidy tables: with a row for each head, or for each layer."""

import pandas as pd

from relin.errors import RelinError

#: These say which verdict a row is of.
ABOUT = ["relation", "group", "test", "model", "options", "seed"]
BY_HEAD = ["head", "tail", "guess", "right", "hits", "unseen", "tokens"]


def by_head(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Give each head that was asked a row, with the `guess` of its verdict's rule.

    `hits` is the share of the splits into folds in which it was right, and `right` says that it was
    in all. `tail` is the head's main tail, and `tokens` the number of that tail's tokens. `unseen`
    says that none of its tails was a tail in training. If a decoder read the heads in a prompt,
    `known` says that the model itself continues that prompt with one of the head's tails.
    Each rule and baseline has its own hits too, as `linear_hits` or `blind_hits`.

    Args:
        verdicts: The table of `diagnose`, made with `details=True`.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> heads = relin.by_head(relin.diagnose(capitals, "random:8", details=True))
        >>> len(heads), set(heads["tokens"])
        (50, {1})
    """
    verdicts, about = _with_details(verdicts, "guesses")
    each = zip(verdicts[about].to_dict("records"), verdicts["guesses"], strict=True)
    rows = [case | guess for case, guesses in each for guess in guesses]
    return pd.DataFrame(rows, columns=None if rows else [*about, *BY_HEAD])


def by_layer(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Give each `rule` a row in each `layer`, with its `hits` and their 95% interval.

    Args:
        verdicts: The table of `diagnose`, made with `details=True`.

    Example:
        >>> capitals = relin.load_relations("extension")["E01"]
        >>> list(relin.by_layer(relin.diagnose(capitals, "random:8", details=True))["rule"])
        ['similarity', 'offset', 'linear', 'classifier']
    """
    verdicts, about = _with_details(verdicts, "hits_by_layer")
    rows = [
        [*map(row.get, about), rule, layer, hits, *bounds]
        for row in verdicts.to_dict("records")
        for rule, own in row["hits_by_layer"].items()
        for (layer, hits), bounds in zip(own.items(), row["bounds_by_layer"][rule], strict=True)
    ]
    return pd.DataFrame(rows, columns=[*about, "rule", "layer", "hits", "low", "high"])


def _with_details(verdicts: pd.DataFrame, column: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have hits, and those of `ABOUT` that they have."""
    if isinstance(verdicts, pd.DataFrame) and {"hits", column} <= set(verdicts):
        scored = verdicts.dropna(subset="hits")
        if all(isinstance(each, list | dict) for each in scored[column]):
            return scored, [name for name in ABOUT if name in scored]
    raise RelinError(
        f"Expected verdicts with their {column}, which a CSV lacks: diagnose(..., details=True), "
        "without by_layer=False."
    )
