"""What made the numbers: software, models and data."""

import platform
from importlib.metadata import version

import pandas as pd

from relin.embeddings import label_of
from relin.relations import load_relations
from relin.report import series
from relin.report.page import Finding
from relin.report.study import Study

PACKAGES = ["relin", "numpy", "scipy", "highspy", "torch", "transformers", "gensim"]


def finding(study: Study) -> Finding:
    models = series.join(_models(study))
    return Finding("What made these numbers", f"This book was computed with {models}. {study.note}")


def software() -> pd.DataFrame:
    versions = {"Python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    return pd.Series(versions, name="version").rename_axis("software").to_frame()


def inputs(study: Study) -> pd.DataFrame:
    """The exact revision or checksum of each model and data set."""
    found = _models(study) | {study.relations.name: study.relations.checksum}
    for source in ["extension", "sentences"]:
        found[source] = load_relations(source).checksum
    found |= {series.NAMES.get(name, "BATS"): "not run" for name in study.not_run}
    return pd.Series(found, name="revision or SHA-256").rename_axis("input").to_frame()


def _models(study: Study) -> dict[str, str]:
    labels = map(label_of, study.embedders)
    return {series.NAMES.get(str(label), str(label)): label.revision or "–" for label in labels}
