"""The readers of notebook parameters, under their first names."""

from relin.options import as_list, as_number, keywords
from relin.study import EMBEDDER, READER, SWEEP, as_options

__all__ = ["EMBEDDER", "READER", "SWEEP", "as_list", "as_number", "as_options", "keywords"]
