"""A notebook's parameters as loaded relations and models, and their scores under readable names."""

from relin.study.names import GROUPS
from relin.study.study import Study

__all__ = ["GROUPS", "Study"]
