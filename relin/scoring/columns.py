"""The columns of a table of scores."""

COLUMNS = [
    *["relation", "title", "group", "model", "layer", "options", "control", "seed", "measure"],
    *["value", "low", "high", "note", "related", "unrelated", "components", "entangled", "rank"],
    *["independent", "candidates", "unknown", "dim", "settings", "revision", "source", "checksum"],
]
DETAILS = ["pair_values", "resamples"]
#: Which models a control's row belongs beside, and whether it met their folds. A notebook's tables
#: keep these, since a control that models share stands there only once.
LINKS = ["ties", "paired"]
