"""Scoring: relations and embeddings go into the measures, and one tidy table comes out."""

from relin.scoring.fitting import Fit, fit
from relin.scoring.sweeps import compare, score, sweep

__all__ = ["Fit", "compare", "fit", "score", "sweep"]
