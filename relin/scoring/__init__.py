"""Scoring: relations and embeddings go into the measures, and one tidy table comes out."""

from relin.scoring.fitting import Fit, fit
from relin.scoring.ranker import Ranker
from relin.scoring.scores import compare, score
from relin.scoring.sweeps import SweepError, sweep

__all__ = ["Fit", "Ranker", "SweepError", "compare", "fit", "score", "sweep"]
