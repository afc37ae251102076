import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import relin
from helpers import lacking, tiny_model

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all of torch and transformers


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """A cache of this run's own, so that nothing computed earlier can pass for a result.

    The processes of one run share it, as a user's do.
    """
    own = tmp_path_factory.getbasetemp()
    of_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELIN_CACHE", str(of_run / "shared-cache"))
        patch.delenv("RELIN_GLOVE", raising=False)
        if folder := os.environ.get("RELIN_TEST_DATA"):
            patch.setenv("RELIN_BATS", str(Path(folder, "BATS_3.0").resolve()))
            patch.setenv("RELIN_HERNANDEZ", str(Path(folder, "hernandez").resolve()))
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for one test."""
    monkeypatch.setenv("RELIN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("RELIN_TEST_DATA"):
        lacking("RELIN_TEST_DATA does not name the reference data; see CONTRIBUTING.md")
    return Path(os.environ["RELIN_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def glove100(reference):
    return reference / "glove.6B.100d.subset.txt.gz"


@pytest.fixture(scope="session")
def bats():
    try:
        return relin.load_relations("bats")
    except relin.Unavailable as error:
        lacking(str(error))


@pytest.fixture(scope="session")
def hub():
    """Load a real model, or skip."""

    def load(name, **options):
        try:
            return relin.load_embedder(name, **options)
        except relin.Unavailable as error:
            lacking(str(error))

    return load


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("models") / "tiny")
