"""Scoring: relations and embeddings go into the measures, and one tidy table comes out."""

from relin.scoring.fitting import Fit, fit
from relin.scoring.ranker import Ranker
from relin.scoring.sweeps import compare, score, sweep

__all__ = ["Fit", "Ranker", "compare", "fit", "score", "sweep"]
