"""Keep the runs of relin's own notebooks in the cache, so that a second build only renders.

A run is kept only if all that it can read is known: relin's files, the installed packages, the
pairs and the models. A notebook that was changed, or is given a file, is run every time.
"""

import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from relin import outputs
from relin.book.runs import Run
from relin.embeddings import label_of
from relin.relations import bats
from relin.storage import DATA, PROJECT, cache_folder, digest, file_digest, read_json, write_json
from relin.study import Study

PACKAGE = Path(__file__).parents[1]


def executed(run: Run, study: Study | None, output: Path) -> NotebookNode:
    """The executed notebook, which is also written to `output`."""
    shipped = PROJECT / "notebooks" / run.notebook.path.name
    is_shipped = shipped.is_file() and shipped.read_bytes() == run.notebook.path.read_bytes()
    if not is_shipped or _names_a_file(run.values):
        return run.notebook.run(run.values, study, output)
    key = [_installation(), file_digest(shipped), repr(run.values), study and _inputs(study)]
    path = cache_folder("runs") / f"{digest([str(output.resolve()), run.name])}.json"
    match read_json(path):  # one file for each page, since they are large
        case {"text": str(text), "seal": seal} if seal == digest([key, text]):
            outputs.write(output, text.encode())
            return nbformat.reads(text, 4)
    notebook = run.notebook.run(run.values, study, output)
    text = nbformat.writes(notebook)
    write_json(path, {"text": text, "seal": digest([key, text])})
    return notebook


def _names_a_file(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_names_a_file, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(value) and (value[0] == "~" or Path(value).exists())


def _inputs(study: Study) -> list[Any]:
    models = [repr(label_of(embedder)) for embedder in study.embedders]
    return [study.relations.name, study.relations.checksum, models, sorted(study.not_run)]


@cache
def _installation() -> str:
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.js"), *DATA.rglob("*")]
    if own := bats.own_copy():  # a notebook may read more of it than its study holds
        files += [own, *own.rglob("*.txt")]
    contents = sorted((str(path), file_digest(path)) for path in files if path.is_file())
    packages = sorted(f"{package.name} {package.version}" for package in distributions())
    return digest([contents, packages, sys.version])
