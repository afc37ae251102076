"""The verdict: in what form, if any, a model holds a relation, beyond noise and its tokens."""

from relin.verdicts.diagnosis import diagnose
from relin.verdicts.rules import VERDICTS, describe

__all__ = ["VERDICTS", "describe", "diagnose"]
