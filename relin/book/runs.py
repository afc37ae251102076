"""Read the notebook runs of `book/runs.yml`, and cache them so that a second build only renders."""

import math
import re
import sys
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
from relin.embeddings import label_of
from relin.errors import RelinError, UnknownName
from relin.relations import bats
from relin.storage import DATA, PACKAGE, PROJECT, digest, file_digest, recall, remember
from relin.study import Study

RUN_KEYS = ("notebook", "parameters", "lead", "intro", "print", "seconds")
USUAL_SECONDS = 30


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
    for name, entry in listed.items():
        if not re.fullmatch(r"\w[\w-]*", str(name)) or not isinstance(entry or {}, dict):
            raise RelinError(f"book/runs.yml: expected `name: {{notebook: ...}}`, got {name!r}.")
        entry = entry or {}
        if unknown := [key for key in entry if key not in RUN_KEYS]:
            raise UnknownName(f"key of the run {name}", unknown[0], RUN_KEYS)
        notebook = Notebook.find(str(entry.get("notebook", name)), project)
        values = {k: v for k, v in shared.items() if k in notebook.parameters}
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


def run_or_recall(run: Run, study: Study | None, output: Path) -> NotebookNode:
    """Execute a notebook or take it from the cache, and write it to `output`.

    A run is cached only if all that it can read is known: relin's files, the installed packages,
    the pairs and the models. A notebook that was changed, or is given a file or a side's own
    model, is run every time.
    """
    shipped = PROJECT / "notebooks" / run.notebook.path.name
    is_shipped = shipped.is_file() and shipped.read_bytes() == run.notebook.path.read_bytes()
    if not is_shipped or _names_a_file(run.values) or (study and study.side_models):
        return run.notebook.run(run.values, study, output)
    inputs = digest(
        [_installation(), file_digest(shipped), repr(run.values), study and _inputs(study)]
    )
    page = [str(output.resolve()), run.name]  # one entry for each page, since they are large
    match recall("runs", page):
        case {"inputs": kept, "text": text} if kept == inputs:
            outputs.write(output, text.encode())
            return nbformat.reads(text, 4)
    notebook = run.notebook.run(run.values, study, output)
    remember("runs", page, {"inputs": inputs, "text": nbformat.writes(notebook)})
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
