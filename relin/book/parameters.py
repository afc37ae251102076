"""Show the parameters that a notebook was run with: in its own cell, and as a command."""

import ast
import json
import shlex
from pathlib import PurePosixPath

from nbformat import NotebookNode

from relin.book.runs import Run


def merged(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Write papermill's values into the cell `parameters`, where an edit is not overridden."""
    own, injected = (_tagged(cells, tag) for tag in ("parameters", "injected-parameters"))
    if own is None or injected is None:
        return cells
    given, defaults = _assignments(injected.source), _assignments(own.source)
    if not given.keys() <= defaults.keys():
        return cells
    lines = own.source.encode().splitlines(keepends=True)  # since ast counts bytes
    for name, old in sorted(defaults.items(), key=lambda item: -item[1].lineno):
        if name in given:
            first, last = old.lineno - 1, (old.end_lineno or old.lineno) - 1
            before, after = lines[first][: old.col_offset], lines[last][old.end_col_offset :]
            lines[first : last + 1] = [before + ast.unparse(given[name]).encode() + after]
    own.source = b"".join(lines).decode()
    return [cell for cell in cells if cell is not injected]


def command(run: Run) -> str:
    """The `relin run` that repeats a run. Two runs of one notebook get two folders."""
    words = ["relin", "run", run.notebook.path.stem]
    for name, value in run.values.items():
        if value != run.notebook.defaults[name]:
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words += ["-p", name, text if isinstance(text, str) else json.dumps(text)]
    if run.name != run.notebook.path.stem:
        words += ["-o", str(PurePosixPath("relin-output", run.name))]
    return shlex.join(words)


def _tagged(cells: list[NotebookNode], tag: str) -> NotebookNode | None:
    return next((cell for cell in cells if tag in cell.metadata["tags"]), None)


def _assignments(source: str) -> dict[str, ast.expr]:
    """The value of each name. A cell with IPython's own syntax has none."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return {}
    found = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found[name] = value
    return {name: value for name, value in found.items() if value}
