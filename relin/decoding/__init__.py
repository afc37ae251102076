"""Does a decoder use a linear map? Unlike the other measures, these run the model itself.

Only `decoder` imports torch, and it is imported only for what the cache lacks.
"""

from relin.decoding.linear_map import LinearMap
from relin.decoding.trials import lre

__all__ = ["LinearMap", "lre"]
