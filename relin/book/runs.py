"""Read `book/runs.yml`: the notebook runs that make a book's pages."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from relin.book.notebooks import Notebook
from relin.errors import RelinError, UnknownName

RUN_KEYS = ("notebook", "parameters", "lead", "intro", "print")


@dataclass(frozen=True)
class Run:
    name: str
    notebook: Notebook
    values: dict[str, Any]
    lead: str  #: Markdown above the finding
    intro: str  #: Markdown below the opening
    printed: bool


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
        runs.append(Run(str(name), notebook, values, *texts, bool(entry.get("print"))))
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
