"""Run every notebook of `book/runs.yml`, then render the book with Jupyter Book."""

import re
import shutil
import time
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from nbformat import NotebookNode

from relin.book import folders, kept, kernels, links, pages, shown
from relin.book.notebooks import Notebook
from relin.book.render import render
from relin.book.runs import Run, read_runs, read_yaml
from relin.errors import RelinError, RelinWarning, warn
from relin.progress import say
from relin.relations import load_relations
from relin.storage import PROJECT
from relin.study import Study

LANES = 2  #: one notebook starts up or draws while another computes


def build(project: Path, shared: dict[str, Any], *, strict: bool, usage: str) -> Path:
    """Returns the front page. `shared` goes to each notebook that has those parameters."""
    if not (project / "book" / "runs.yml").is_file():
        raise RelinError(f"No book/runs.yml in {project.resolve()}. `relin init .` makes a book.")
    runs = read_runs(project, shared)
    studies = _check(runs, strict)
    generated, executed = project / "book" / "generated", project / "_build" / "executed"
    # One run's input file may be named like another's output.
    sources = [Path(str(run.values.get("source"))).expanduser() for run in runs]
    source_files = [path for path in sources if path.is_file()]
    for run in runs:
        for folder in (generated, executed):
            run.notebook.check_output(run.values, folder, run.name, source_files)
    files = {
        "usage.txt": usage.encode(),
        "parameters.txt": parameter_tables(project).encode(),
        "links.txt": links.markdown().encode(),
        "citation.txt": links.bibtex().encode(),
    }
    for run, study in zip(runs, studies, strict=True):
        if study and run.printed:
            study.prefetch()

    def execute(number: int) -> NotebookNode:
        run, start = runs[number], time.monotonic()
        notebook = _executed(run, studies[number], executed / f"{run.name}.ipynb")
        say(f"[{number + 1}/{len(runs)}] {run.name}: {time.monotonic() - start:.0f} s")
        return notebook

    with kernels.lanes(LANES) as pool:
        first = pool.submit(execute, 0).result()  # alone, since it fills the cache for the others
        others = pool.map(execute, range(1, len(runs)))
        # Not in the lanes: `publish` uses `ast`, which two threads cannot share on early releases
        # of Python 3.11 and 3.12 (CPython issue 106905).
        for run, notebook in zip(runs, chain([first], others), strict=True):
            files |= pages.publish(notebook, run)
    files["_toc.yml"] = _full_toc(project, runs, list(files)).encode()
    folders.refill(generated, files)
    return render(project, generated / "_toc.yml")


def _executed(run: Run, study: Study | None, output: Path) -> NotebookNode:
    executed = kept.executed(run, study, output)
    if run.printed:
        print(f"\n{shown.summary(executed)}\n", flush=True)
    for message in shown.warnings_of(executed):
        warn(message)
    return executed


def _check(runs: list[Run], strict: bool) -> list[Study | None]:
    """Try every download and every name before anything is computed."""
    missing: dict[str, str] = {}
    studies, read = [], cache(load_relations)
    for run in runs:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not run", RelinWarning)
            skip = [*missing, *run.values.get("skip", [])]
            studies.append(study := run.notebook.check(run.values | {"skip": skip}, read))
        for name, why in study.not_run.items() if study else []:
            if name not in missing:
                if strict:
                    raise RelinError(why)
                say(f"{why} The book goes on, and marks that part as not run.")
                missing[name] = why
    return studies


def parameter_tables(project: Path) -> str:
    """Markdown: each notebook's parameters, with their defaults and comments."""
    lines = []
    for path in sorted(project.glob("notebooks/*.ipynb")):
        lines += [f"## `{path.stem}`", ""]
        parameters = Notebook(path).parameters.items()
        lines += [f"`{n} = {p['default']}`\n: {p['help'] or '–'}\n" for n, p in parameters]
    return "\n".join(lines)


def _full_toc(project: Path, runs: list[Run], files: list[str]) -> str:
    """A run that `_toc.yml` does not place goes into a last part. Its own pages go under it."""
    toc = read_yaml(project / "book" / "_toc.yml")
    placed = set(re.findall(r"generated/([\w-]+)", str(toc)))
    if extra := [{"file": f"generated/{run.name}"} for run in runs if run.name not in placed]:
        toc["parts"].append({"caption": "More analyses", "chapters": extra})
    for run in runs:
        own = [file for file in files if re.fullmatch(rf"{run.name}/[\w-]+\.ipynb", file)]
        if own and run.name != pages.DOWNLOADS:
            sections = [{"file": f"generated/{file.removesuffix('.ipynb')}"} for file in own]
            for entry in _entries(toc):
                if entry.get("file") == f"generated/{run.name}":
                    entry["sections"] = [*entry.get("sections", []), *sections]
    return yaml.safe_dump(toc)


def _entries(toc: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key in ("parts", "chapters", "sections"):
        for entry in toc.get(key) or []:
            yield entry
            yield from _entries(entry)


def copy_project(target: Path) -> None:
    """Copy out the notebooks and the book. Nothing that is there is overwritten."""
    names = ["notebooks", "book", "_config.yml"]
    if taken := [name for name in names if (target / name).exists()]:
        raise RelinError(f"{target / taken[0]} exists already. Choose another folder.")
    ignored = shutil.ignore_patterns("generated", ".ipynb_checkpoints", "__pycache__")
    for name in names[:2]:
        shutil.copytree(PROJECT / name, target / name, ignore=ignored)
    shutil.copy(PROJECT / "_config.yml", target)
