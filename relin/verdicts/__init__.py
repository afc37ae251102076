"""The verdict: in what form, if any, a model holds a relation, beyond noise and its tokens."""

from relin.verdicts.comparison import compare_hits
from relin.verdicts.diagnosis import diagnose
from relin.verdicts.ranker import Ranker
from relin.verdicts.rules import VERDICTS
from relin.verdicts.sentences import describe
from relin.verdicts.tidy import by_head, by_layer

__all__ = ["VERDICTS", "Ranker", "by_head", "by_layer", "compare_hits", "describe", "diagnose"]
