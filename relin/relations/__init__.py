"""Relations: what they are, and how they are read, extended and checked."""

from relin.relations.extension import check_extension, extend
from relin.relations.relation import Relation, RelationSet
from relin.relations.sources import Source, decoys, load_relations, would_read

__all__ = [
    "Relation",
    "RelationSet",
    "Source",
    "check_extension",
    "decoys",
    "extend",
    "load_relations",
    "would_read",
]
