"""Does a decoder use a linear map? Unlike the other measures, these run the model itself.

Only `attention`, `surgery`, `decoder` and `jacobians` import torch, and only when a result is not
in the cache.
"""

from relin.decoding.maps import LinearMap
from relin.decoding.sweeps import lre

__all__ = ["LinearMap", "lre"]
