"""How linearly does this embedding space encode this relation?"""

from relin.decoding import LinearMap, lre
from relin.embeddings import Embedder, load_embedder
from relin.errors import RelinError, RelinWarning, SweepError, Unavailable
from relin.measures.embedded import Embedded, Result, Undefined
from relin.measures.measure import MEASURES, Measure
from relin.measures.optimum import Structure
from relin.outputs import to_csv
from relin.relations import Relation, RelationSet, check_extension, decoys, extend, load_relations
from relin.scoring import Fit, compare, fit, score, sweep
from relin.scoring.controls import CONTROLS, Control
from relin.verdicts import VERDICTS, Ranker, by_head, by_layer, compare_hits, describe, diagnose

__version__ = "0.3.0"

__all__ = [
    "CONTROLS",
    "MEASURES",
    "VERDICTS",
    "Control",
    "Embedded",
    "Embedder",
    "Fit",
    "LinearMap",
    "Measure",
    "Ranker",
    "Relation",
    "RelationSet",
    "RelinError",
    "RelinWarning",
    "Result",
    "Structure",
    "SweepError",
    "Unavailable",
    "Undefined",
    "by_head",
    "by_layer",
    "check_extension",
    "compare",
    "compare_hits",
    "decoys",
    "describe",
    "diagnose",
    "extend",
    "fit",
    "load_embedder",
    "load_relations",
    "lre",
    "score",
    "sweep",
    "to_csv",
]
