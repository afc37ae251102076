"""Run a notebook's cells in this process, to read its variables and what it shows."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import matplotlib
import nbformat

from helpers import ROOT
from relin.kit import formats, page

matplotlib.use("agg")


@contextmanager
def showing():
    """Collects the metadata and the plain text of each output of `page`."""
    shown = []

    def display(bundle, metadata):
        if "relin" in metadata:
            shown.append(
                SimpleNamespace(
                    plain=bundle["text/plain"], html=bundle.get("text/html"), **metadata["relin"]
                )
            )

    with patch.object(page, "_display", display):
        yield shown


def run_notebook(name, **parameters):
    """Its variables, with its `outputs`, `claims` and `finding`. Figures are made, not saved."""
    variables = {}
    unsaved = patch.object(formats, "images", lambda fig, suffixes: dict.fromkeys(suffixes, b""))
    with showing() as shown, unsaved:
        try:
            for cell in nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells:
                if cell.cell_type == "code":
                    exec(compile(cell.source, f"{name}, {cell.id}", "exec"), variables)
                if "parameters" in cell.metadata.get("tags", []):
                    assert set(parameters) <= set(variables)
                    variables |= parameters
        except SystemExit as stop:
            assert stop.code == 0
    finding = next((output for output in shown if output.kind == "finding"), None)
    claims = [output for output in shown if hasattr(output, "outcome")]
    return SimpleNamespace(**variables | {"outputs": shown, "finding": finding, "claims": claims})
