"""The readers of notebook parameters, under their first names."""

from relin.options import EMBEDDER, READER, SWEEP, as_options, keywords
from relin.parsing import as_list, as_number

__all__ = ["EMBEDDER", "READER", "SWEEP", "as_list", "as_number", "as_options", "keywords"]
