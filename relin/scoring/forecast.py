"""What the vectors of a sweep will cost."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from relin import costs
from relin.costs import Cost
from relin.embeddings import Embedder, label_of
from relin.embeddings.transformer import Transformer
from relin.errors import TextRefused
from relin.relations import RelationSet


def announce_vectors(
    relations: RelationSet, embedders: Sequence[Embedder], candidates: list[str], dry_run: bool
) -> pd.DataFrame:
    """Say what the vectors will cost. A linear program's cost is unknown until it is solved."""
    texts = [word for relation in relations.values() for word in relation.words] + candidates
    expected: dict[str, Cost] = {}
    for embedder in embedders:
        if (name := str(replace(label_of(embedder), layer=None))) not in expected:
            seconds = disk = 0.0
            with suppress(TextRefused):  # the run reports it, for its own relation alone
                if isinstance(embedder, Transformer):  # whose first layer brings the others
                    seconds, disk = embedder.cost(texts)
            memory = costs.used_memory() + min(disk, costs.BATCH_BYTES)
            expected[name] = Cost(name, seconds, memory, disk, "The measures take more time.")
    remedy = "Ask for fewer layers (--layer), relations (--relation) or heads (--sample)."
    return costs.announce(list(expected.values()), remedy, dry_run)
