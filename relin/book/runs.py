"""Read the notebook runs of `book/runs.yml`, and cache them so that a second build only renders."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from relin import outputs
from relin.book.notebooks import Notebook
from relin.book.projects import EDITION, RUNS, SHARED, cells_of, read_yaml
from relin.embeddings import label_of, load_embedder
from relin.embeddings.embedder import BOOK_NAMES
from relin.errors import RelinError, UnknownName
from relin.relations.downloads import DOWNLOADS
from relin.storage import DATA, PACKAGE, PROJECT, digest, file_digest, recall, remember
from relin.study import Study, as_options

#: "seconds" has no effect, and the books that users made have it.
RUN_KEYS = ("notebook", "parameters", "lead", "intro", "print", "seconds")
BY_MODEL = "by-model"  #: the tag of a cell whose work is done for each model apart


@dataclass(frozen=True)
class Run:
    name: str
    notebook: Notebook
    values: dict[str, Any]
    lead: str  #: Markdown above the finding
    intro: str  #: Markdown below the opening
    printed: bool
    #: What `relin run` takes from the project, when it is given just the notebook's name.
    implied: dict[str, Any] = field(default_factory=dict)


def read_runs(project: Path, shared: dict[str, Any]) -> list[Run]:
    """Read a project's runs. `shared` goes to each notebook that has those parameters."""
    listed, own_shared = _listed(project)
    runs = []
    for name, entry in listed.items():
        run = _run(name, entry, overridden(own_shared, shared), project)
        runs.append(replace(run, implied=_alone(run.notebook, listed, own_shared)))
    known = sorted({name for run in runs for name in run.notebook.parameters})
    if unknown := [name for name in shared if name not in known]:
        raise UnknownName("parameter", unknown[0], known)
    return runs


def find_run(name: str) -> tuple[str, Notebook, dict[str, Any]]:
    """The name, notebook and parameters of `relin run NAME`, by the project in this folder."""
    here = Path()
    listed, shared = _listed(here) if (here / RUNS).is_file() else ({}, {})
    if name in listed and "notebook" in listed[name]:
        run = _run(name, listed[name], shared, here)
        return name, run.notebook, run.values
    notebook = Notebook.find(name)
    home = notebook.path.resolve().parent.parent
    is_elsewhere = (home / RUNS).is_file() and home not in (here.resolve(), PROJECT.resolve())
    if is_elsewhere and _alone(notebook, *_listed(home)):
        raise RelinError(f"{home / RUNS} has the parameters of {name}. Run it in {home}.")
    return notebook.path.stem, notebook, _alone(notebook, listed, shared)


def overridden(values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Set some parameters over others. Of `options`, only those that are given change."""
    found = values | given
    if "source" in given and "relations" not in given:  # their names belong to the old source
        found.pop("relations", None)
    if "options" in values and "options" in given:
        found["options"] = as_options(values["options"]) | as_options(given["options"])
    return found


def _edition(project: Path) -> list[bytes]:
    """The first word of a project's record of its edition, or none if it has no record."""
    path = project / EDITION
    return path.read_bytes().split()[:1] if path.is_file() else []


def _listed(project: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entry of each run, and the parameters for all of them."""
    if (project / "notebooks").is_dir() and _edition(project) != _edition(PROJECT):
        step = shlex.join(["relin", "init", str(project.resolve()), "--update"])
        raise RelinError(
            "This book was made by another version of relin, and its notebooks could give wrong "
            f"results with this one. Run `{step}`, which keeps all that you wrote."
        )
    listed = read_yaml(project / RUNS)
    shared = listed.pop(SHARED, None) or {}
    if not isinstance(shared, dict) or not listed:
        raise RelinError(f"{RUNS}: expected some runs, and a mapping for `{SHARED}`.")
    for name, entry in listed.items():
        if not re.fullmatch(r"\w[\w-]*", str(name)) or not isinstance(entry or {}, dict):
            raise RelinError(f"{RUNS}: expected `name: {{notebook: ...}}`, got {name!r}.")
    return {str(name): entry or {} for name, entry in listed.items()}, shared


def _run(name: str, entry: dict[str, Any], shared: dict[str, Any], project: Path) -> Run:
    if unknown := [key for key in entry if key not in RUN_KEYS]:
        raise UnknownName(f"key of the run {name}", unknown[0], RUN_KEYS)
    notebook = Notebook.find(str(entry.get("notebook", name)), project)
    texts = (entry.get("lead", ""), entry.get("intro", ""))
    return Run(name, notebook, _values(notebook, entry, shared), *texts, bool(entry.get("print")))


def _alone(notebook: Notebook, listed: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    """The parameters that a project gives a notebook: those for all, and its namesake run's."""
    entry = listed.get(stem := notebook.path.stem, {})
    is_its_own = Path(str(entry.get("notebook", stem))).stem == stem
    return _values(notebook, entry if is_its_own else {}, shared)


def _values(notebook: Notebook, entry: dict[str, Any], shared: dict[str, Any]) -> dict[str, Any]:
    values = {name: value for name, value in shared.items() if name in notebook.parameters}
    return notebook.typed(overridden(values, entry.get("parameters") or {}))


def parts_of(run: Run, study: Study | None) -> list[Run]:
    """For each transformer, a run up to the cell with the tag `BY_MODEL`, which fills the cache.

    Only the book's own models are run apart, since a user's may not fit in memory together.
    """
    is_tagged = [BY_MODEL in (tags or []) for _, tags in cells_of(run.notebook.path)]
    if not study or not any(is_tagged) or study.side_models:
        return []
    if len(models := study.transformers) < 2 or not set(models) <= set(BOOK_NAMES):
        return []
    opening = replace(run, notebook=replace(run.notebook, length=is_tagged.index(True) + 1))
    return [
        replace(opening, name=f"{run.name} in {BOOK_NAMES[m]}", values=run.values | {"models": [m]})
        for m in models
    ]


def run_or_recall(run: Run, study: Study | None, output: Path, anew: bool = False) -> NotebookNode:
    """Execute a notebook or take it from the cache, and write it to `output`.

    Only one of relin's own is taken from the cache, since a user's may read anything. It is run
    `anew` if any of these changed: its cells, a Python file beside it, its parameters, a file that
    either names, the pairs, the models, relin or an installed package.
    """
    path = run.notebook.path
    cells, shipped = cells_of(path), PROJECT / "notebooks" / path.name
    if not shipped.is_file() or cells != cells_of(shipped):
        return run.notebook.run(run.values, study, output)
    modules = sorted([*path.parent.glob("*.py"), *Path().glob("*.py")])
    # In a clone, relin's own notebooks may be edited too.
    texts = re.findall(r"""(?<=["'])[^"'\n]+(?=["'])""", "\n".join(source for source, _ in cells))
    quoted = [file for file in paths(texts) if file.is_file()]
    files = [file_digest(file) for file in [*modules, *quoted, *_named_files(run.values)]]
    inputs = digest([_installation(), cells, repr(run.values), files, study and _inputs(study)])
    page = [str(output.resolve()), run.name]  # one entry for each page, since they are large
    match None if anew else recall("runs", page):
        case {"inputs": kept, "text": text} if kept == inputs:
            outputs.save(output, text.encode())
            return nbformat.reads(text, 4)
    notebook = run.notebook.run(run.values, study, output)
    remember("runs", page, {"inputs": inputs, "text": nbformat.writes(notebook)})
    return notebook


def paths(value: Any) -> Iterator[Path]:
    """The files and folders that are named anywhere within a value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from paths(item)
    elif isinstance(value, str) and value:
        with suppress(OSError, RuntimeError, ValueError):  # a text that cannot be a path
            if (path := Path(value).expanduser()).exists():
                yield path


def _named_files(values: Any) -> Iterator[Path]:
    for path in paths(values):
        yield from (file for file in sorted([path, *path.rglob("*")]) if file.is_file())


def _inputs(study: Study) -> list[Any]:
    embedders = [*study.embedders, *map(load_embedder, study.side_models)]
    models = [repr(label_of(embedder)) for embedder in embedders]
    return [study.relations.name, study.relations.checksum, models, sorted(study.not_run)]


@cache
def _installation() -> str:
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.js"), *DATA.rglob("*")]
    for own in filter(None, (each.own_copy() for each in DOWNLOADS.values())):
        files += [own, *own.rglob("*")]  # a notebook may read more of it than its study holds
    contents = sorted((str(path), file_digest(path)) for path in files if path.is_file())
    packages = sorted(f"{package.name} {package.version}" for package in distributions())
    return digest([contents, packages, sys.version])
