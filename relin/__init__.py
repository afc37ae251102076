"""How linearly does this embedding space encode this relation?"""

from relin.embeddings import Embedder, load_embedder
from relin.errors import RelinError, RelinWarning, Unavailable
from relin.export import to_csv
from relin.measures.graph import Structure
from relin.relations import Relation, RelationSet, check_extension, extend, load_relations
from relin.scoring import Fit, Ranker, SweepError, compare, fit, score, sweep

__version__ = "0.1.0"

__all__ = [
    "Embedder",
    "Fit",
    "Ranker",
    "Relation",
    "RelationSet",
    "RelinError",
    "RelinWarning",
    "Structure",
    "SweepError",
    "Unavailable",
    "check_extension",
    "compare",
    "extend",
    "fit",
    "load_embedder",
    "load_relations",
    "score",
    "sweep",
    "to_csv",
]
