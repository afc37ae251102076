"""Does a decoder use a linear map? Unlike the other measures, these run the model itself.

Only `surgery` and `decoder` import torch, and they are imported only for what the cache lacks.
"""

from relin.decoding.linear_map import LinearMap
from relin.decoding.trials import lre

__all__ = ["LinearMap", "lre"]
