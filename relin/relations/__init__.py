"""Relations: what they are, and how they are read, extended and checked."""

from relin.relations.checks import check_extension
from relin.relations.paths import source_files, would_read
from relin.relations.relation import Relation
from relin.relations.sets import RelationSet
from relin.relations.sources import Source, extend, load_relations

__all__ = [
    "Relation",
    "RelationSet",
    "Source",
    "check_extension",
    "extend",
    "load_relations",
    "source_files",
    "would_read",
]
