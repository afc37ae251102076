"""Run a notebook's cells in this process, to read its variables and what it shows."""

from types import SimpleNamespace
from unittest.mock import patch

import matplotlib
import nbformat

from helpers import ROOT
from relin.kit import page

matplotlib.use("agg")


def run_notebook(name, **parameters):
    """Its variables, and `shown`: the metadata and plain text of each output of `page`."""
    variables, shown = {}, []

    def display(bundle, metadata, raw):
        shown.append(SimpleNamespace(plain=bundle["text/plain"], **metadata["relin"]))

    cells = nbformat.read(ROOT / f"notebooks/{name}.ipynb", 4).cells
    with patch.object(page, "display", display):
        try:
            for cell in cells:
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
