"""What a reader needs to run a page again: its command, and its notebook to take away."""

import ast
import json
import shlex
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from relin.book.pruning import pruned
from relin.book.render import repository
from relin.book.runs import Run

NEEDS_BOOK = "needs-book"  #: the tag of a cell that uses a package of the extra [book]
INSTALL = """from importlib.util import find_spec

if not find_spec("relin"):
    %pip install --quiet "relin{extra} @ git+{address}"
"""


def for_one(run: Run, name: str | None, relations: Collection[str]) -> dict[str, Any]:
    """The parameters that narrow a run to this relation's own page, if it is one's."""
    if name not in relations or "," in str(name) or "relations" not in run.notebook.parameters:
        return {}
    return {"relations": [name]}


def to_download(cells: list[NotebookNode], values: Mapping[str, Any]) -> list[NotebookNode]:
    """A page's cells with these parameters, and with no output or link into the book.

    The first installs relin, or says how to.
    """
    extra = "[book]" if _tagged(cells, NEEDS_BOOK) else ""
    if address := repository():
        kept = [new_code_cell(INSTALL.format(extra=extra, address=address).strip())]
    else:
        kept = [new_markdown_cell(f'First run `pip install ".{extra}"` in a copy of relin’s code.')]
    given = _assignments("\n".join(f"{name} = {value!r}" for name, value in values.items()))
    for cell in cells:
        if cell.cell_type == "code":
            is_own = "parameters" in cell.metadata["tags"]
            source = _assigning(cell.source, given) if is_own else cell.source
            kept.append(new_code_cell(source, metadata=cell.metadata))
        elif cell.cell_type == "markdown":
            kept.append(new_markdown_cell(pruned(cell.source, lambda _: True)))
    return kept


def with_given_values(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Write papermill's values into the cell `parameters`, where an edit is not overridden."""
    own, injected = (_tagged(cells, tag) for tag in ("parameters", "injected-parameters"))
    if own is None or injected is None:
        return cells
    if not (given := _assignments(injected.source)).keys() <= _assignments(own.source).keys():
        return cells
    own.source = _assigning(own.source, given)
    return [cell for cell in cells if cell is not injected]


def _assigning(source: str, given: Mapping[str, ast.expr]) -> str:
    """The source of a cell, with these values in the place of its own."""
    lines = source.encode().splitlines(keepends=True)  # since ast counts bytes
    for name, old in sorted(_assignments(source).items(), key=lambda item: -item[1].lineno):
        if name in given:
            first, last = old.lineno - 1, (old.end_lineno or old.lineno) - 1
            before, after = lines[first][: old.col_offset], lines[last][old.end_col_offset :]
            lines[first : last + 1] = [before + ast.unparse(given[name]).encode() + after]
    return b"".join(lines).decode()


def command(run: Run) -> str:
    """The `relin run` that repeats a run. Two runs of one notebook get two folders."""
    words = ["relin", "run", run.notebook.path.stem]
    defaults = run.notebook.defaults
    for name in run.values | run.implied:  # it must give the same in the project and outside it
        value = run.values.get(name, defaults[name])
        if value != defaults[name] or value != run.implied.get(name, value):
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words += ["-p", name, text if isinstance(text, str) else json.dumps(text, default=str)]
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
