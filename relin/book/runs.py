"""Read the notebook runs of `book/runs.yml`, and cache them so that a second build only renders."""

import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode

from relin import outputs
from relin.book.notebooks import Notebook
from relin.embeddings import label_of, load_embedder
from relin.errors import RelinError, UnknownName
from relin.relations import bats
from relin.storage import DATA, PACKAGE, digest, file_digest, recall, remember
from relin.study import Study

RUN_KEYS = ("notebook", "parameters", "lead", "intro", "print", "seconds")
USUAL_SECONDS = 30
#: The entry with parameters for every run. Where there is one, paths are relative to the project.
SHARED = "all notebooks"


@dataclass(frozen=True)
class Run:
    name: str
    notebook: Notebook
    values: dict[str, Any]
    lead: str  #: Markdown above the finding
    intro: str  #: Markdown below the opening
    printed: bool
    seconds: float = USUAL_SECONDS  #: how long it takes with an empty cache, for the time left


def read_runs(project: Path, shared: dict[str, Any]) -> list[Run]:
    listed, runs = read_yaml(project / "book" / "runs.yml"), []
    own_shared = listed.pop(SHARED, None) or {}
    if not isinstance(own_shared, dict) or not listed:
        raise RelinError(f"book/runs.yml: expected some runs, and a mapping for `{SHARED}`.")
    if "source" in shared:
        own_shared.pop("relations", None)
    for name, entry in listed.items():
        if not re.fullmatch(r"\w[\w-]*", str(name)) or not isinstance(entry or {}, dict):
            raise RelinError(f"book/runs.yml: expected `name: {{notebook: ...}}`, got {name!r}.")
        entry = entry or {}
        if unknown := [key for key in entry if key not in RUN_KEYS]:
            raise UnknownName(f"key of the run {name}", unknown[0], RUN_KEYS)
        notebook = Notebook.find(str(entry.get("notebook", name)), project)
        values = {k: v for k, v in (own_shared | shared).items() if k in notebook.parameters}
        own = entry.get("parameters") or {}
        if "source" in own:  # names of relations belong to the source that they were given with
            values.pop("relations", None)
        values = notebook.typed(values | own)
        texts = (entry.get("lead", ""), entry.get("intro", ""))
        seconds = entry.get("seconds", USUAL_SECONDS)
        if not isinstance(seconds, int | float) or not 0 <= seconds < math.inf:
            raise RelinError(
                f"book/runs.yml: expected a number of seconds for {name}: {seconds!r}."
            )
        runs.append(Run(str(name), notebook, values, *texts, bool(entry.get("print")), seconds))
    known = sorted({name for run in runs for name in run.notebook.parameters})
    if unknown := [name for name in shared if name not in known]:
        raise UnknownName("parameter", unknown[0], known)
    return runs


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        found = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RelinError(f"{path} is not valid YAML: {error}") from None
    if not found or not isinstance(found, dict):
        raise RelinError(f"{path}: expected a mapping.")
    return found


def run_or_recall(run: Run, study: Study | None, output: Path, anew: bool = False) -> NotebookNode:
    """Execute a notebook or take it from the cache, and write it to `output`.

    It is run `anew` if any of these changed: its cells, a Python file beside it, its parameters, a
    file that they name, the pairs, the models, relin or an installed package.
    """
    path = run.notebook.path
    cells = [[cell.source, cell.metadata.get("tags")] for cell in nbformat.read(path, 4).cells]
    modules = sorted([*path.parent.glob("*.py"), *Path().glob("*.py")])
    files = [file_digest(file) for file in [*modules, *_named_files(run.values)]]
    inputs = digest([_installation(), cells, repr(run.values), files, study and _inputs(study)])
    page = [str(output.resolve()), run.name]  # one entry for each page, since they are large
    match None if anew else recall("runs", page):
        case {"inputs": kept, "text": text} if kept == inputs:
            outputs.write(output, text.encode())
            return nbformat.reads(text, 4)
    notebook = run.notebook.run(run.values, study, output)
    remember("runs", page, {"inputs": inputs, "text": nbformat.writes(notebook)})
    return notebook


def _named_files(values: Any) -> Iterator[Path]:
    for path in outputs.paths(values):
        yield from (file for file in sorted([path, *path.rglob("*")]) if file.is_file())


def _inputs(study: Study) -> list[Any]:
    embedders = [*study.embedders, *map(load_embedder, study.side_models)]
    models = [repr(label_of(embedder)) for embedder in embedders]
    return [study.relations.name, study.relations.checksum, models, sorted(study.not_run)]


@cache
def _installation() -> str:
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.js"), *DATA.rglob("*")]
    if own := bats.own_copy():  # a notebook may read more of it than its study holds
        files += [own, *own.rglob("*.txt")]
    contents = sorted((str(path), file_digest(path)) for path in files if path.is_file())
    packages = sorted(f"{package.name} {package.version}" for package in distributions())
    return digest([contents, packages, sys.version])
