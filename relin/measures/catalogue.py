"""relin's own measures. All that the rest of relin knows of one stands in its entry here."""

from functools import partial
from types import MappingProxyType

from relin.measures import analogies, offsets, optimum, predictors
from relin.measures.measure import Measure, held_out

# The cache also keys on the source of this folder, so these versions never need raising.
_plain = partial(Measure, version=1)
_error = partial(Measure, version=1, better="lower", certified=True)
_held_out = partial(held_out, version=1)

_BUILT_IN = [
    _error(optimum.lp_error, name="error", title="LP error", settings=["directions"]),
    _error(optimum.exact_error, name="exact", title="Exact error", settings=["gap", "time_limit"]),
    _held_out(predictors.linear, name="heldout", title="Held-out AUC", rotate=True),
    _held_out(predictors.cosine, name="cosine", title="Cosine AUC", learns=False),
    _held_out(predictors.offset, name="offset", title="Offset AUC", learns=False),
    _plain(offsets.ocs, name="ocs", title="OCS"),
    _plain(offsets.pcs, name="pcs", title="PCS", chance=0.5),
    _plain(analogies.three_cos_add, name="3cosadd", title="3CosAdd", ranks_candidates=True),
    _plain(analogies.lrcos, name="lrcos", title="LRCos", ranks_candidates=True),
]
MEASURES = MappingProxyType({measure.name: measure for measure in _BUILT_IN})

#: Kept for programs written against version 0.1. A name added here does not become a measure.
TITLES = {name: measure.title for name, measure in MEASURES.items()}
