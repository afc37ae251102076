"""Run every notebook of `book/runs.yml`, then render the book with Jupyter Book."""

import re
import shutil
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from relin.book import notebooks, pages
from relin.book.notebooks import Notebook
from relin.errors import RelinError, RelinWarning, UnknownName
from relin.report.study import Study
from relin.storage import PROJECT

LANES = 2  #: one notebook starts up or draws while another computes
RUN_KEYS = ("notebook", "parameters", "intro", "print")


@dataclass(frozen=True)
class Run:
    name: str
    notebook: Notebook
    values: dict[str, Any]
    intro: str
    printed: bool


def build(project: Path, shared: dict[str, Any], *, strict: bool, usage: str) -> Path:
    """Returns the front page. `shared` goes to each notebook that has those parameters."""
    if not (project / "book" / "runs.yml").is_file():
        raise RelinError(f"No book/runs.yml in {project.resolve()}. `relin init .` makes a book.")
    runs = read_runs(project, shared)
    studies = _check(runs, strict)
    generated, scratch = project / "book" / "generated", project / "_build" / "executed"
    shutil.rmtree(generated, ignore_errors=True)
    generated.mkdir()

    def make(run: Run, study: Study | None) -> str:
        start = time.monotonic()
        if study and run.printed:
            study.prefetch()
        skip = {"skip": list(study.not_run)} if study and "skip" in run.notebook.parameters else {}
        executed = run.notebook.execute(run.values | skip, scratch / f"{run.name}.ipynb")
        changed = {k: v for k, v in run.values.items() if v != run.notebook.defaults[k]}
        command = pages.command(run.notebook.path.stem, changed)
        pages.publish(executed, generated, run.name, command, run.intro)
        if run.printed:
            print(f"\n{notebooks.summary(executed)}\n", flush=True)
        return f"{run.name}: {time.monotonic() - start:.0f} s"

    # The first run fills the cache that the others read, so it goes alone.
    _say(f"[1/{len(runs)}] {make(runs[0], studies[0])}")
    with ThreadPoolExecutor(LANES) as pool:
        for number, done in enumerate(pool.map(make, runs[1:], studies[1:]), 2):
            _say(f"[{number}/{len(runs)}] {done}")
    (generated / "usage.txt").write_text(usage, encoding="utf-8")
    (generated / "parameters.txt").write_text(parameter_tables(project), encoding="utf-8")
    return _render(project, runs)


def read_runs(project: Path, shared: dict[str, Any]) -> list[Run]:
    listed, runs = _read_yaml(project / "book" / "runs.yml"), []
    for name, entry in listed.items():
        if not re.fullmatch(r"\w[\w-]*", str(name)) or not isinstance(entry or {}, dict):
            raise RelinError(f"book/runs.yml: expected `name: {{notebook: ...}}`, got {name!r}.")
        entry = entry or {}
        for key in set(entry) - set(RUN_KEYS):
            raise UnknownName(f"key of the run {name}", key, RUN_KEYS)
        notebook = Notebook.find(str(entry.get("notebook", name)), project)
        values = {k: v for k, v in shared.items() if k in notebook.parameters}
        own = entry.get("parameters") or {}
        if "source" in own:  # names of relations belong to the source that they were given with
            values.pop("relations", None)
        values = notebook.typed(values | own)
        runs.append(
            Run(str(name), notebook, values, entry.get("intro", ""), bool(entry.get("print")))
        )
    known = sorted({name for run in runs for name in run.notebook.parameters})
    for name in set(shared) - set(known):
        raise UnknownName("parameter", name, known)
    return runs


def _check(runs: list[Run], strict: bool) -> list[Study | None]:
    """Try every download and every name before anything is computed."""
    missing: dict[str, str] = {}
    studies = []
    for run in runs:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Not run", RelinWarning)
            skip = [*missing, *run.values.get("skip", [])]
            studies.append(study := run.notebook.check(run.values | {"skip": skip}))
        for name, why in study.not_run.items() if study else []:
            if name not in missing:
                if strict:
                    raise RelinError(why)
                _say(f"{why} The book goes on, and marks that part as not run.")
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


def _render(project: Path, runs: list[Run]) -> Path:
    """A run that `_toc.yml` does not place goes into a last part of its own."""
    toc = _read_yaml(project / "book" / "_toc.yml")
    placed = set(re.findall(r"generated/([\w-]+)", str(toc)))
    if extra := [{"file": f"generated/{run.name}"} for run in runs if run.name not in placed]:
        toc["parts"].append({"caption": "More analyses", "chapters": extra})
    full_toc = project.resolve() / "book" / "generated" / "_toc.yml"
    full_toc.write_text(yaml.safe_dump(toc), encoding="utf-8")
    for stale in ("html", ".doctrees"):
        shutil.rmtree(project / "_build" / stale, ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    command += ["book", "-W", "--keep-going", "--all", "-q", "--toc", str(full_toc)]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    if done.returncode:
        log = done.stderr.partition("Traceback (most recent call last)")[0] or done.stderr
        raise RelinError(f"Jupyter Book failed; it treats a warning as an error.\n{log[-4000:]}")
    return project / "_build" / "html" / "index.html"


def copy_project(target: Path) -> None:
    """Copy out the notebooks and the book. Nothing that is there is overwritten."""
    names = ["notebooks", "book", "_config.yml"]
    if taken := [name for name in names if (target / name).exists()]:
        raise RelinError(f"{target / taken[0]} exists already. Choose another folder.")
    ignored = shutil.ignore_patterns("generated", ".ipynb_checkpoints", "__pycache__")
    for name in names[:2]:
        shutil.copytree(PROJECT / name, target / name, ignore=ignored)
    shutil.copy(PROJECT / "_config.yml", target)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        found = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RelinError(f"{path} is not valid YAML: {error}") from None
    if not found or not isinstance(found, dict):
        raise RelinError(f"{path}: expected a mapping.")
    return found


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
