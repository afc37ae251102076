"""Run every notebook of `book/runs.yml`, then render the book with Jupyter Book."""

import os
import re
import time
import warnings
from collections.abc import Iterable
from contextlib import chdir
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from joblib import cpu_count
from nbformat import NotebookNode

from relin import outputs
from relin.book import notebooks, pages, render
from relin.book.notebooks import Notebook
from relin.book.projects import SHARED, from_project, read_yaml
from relin.book.runs import Run, parts_of, paths, read_runs, run_or_recall
from relin.decoding import lre
from relin.embeddings.checkpoint import Loading
from relin.embeddings.reading import Reading
from relin.errors import RelinError, RelinWarning, warn
from relin.kit import page
from relin.options import Option, options_of
from relin.progress import say
from relin.relations import load_relations
from relin.scoring.sweeps import Grid
from relin.study import NOTEBOOK_OPTIONS, Study

LANES = 2  #: one notebook starts up or draws while another computes
PHONES = {page.PHONE_WIDTH: 3.5}  #: the inches of the figures that a phone gets
#: On Linux a kernel then keeps freed memory for its next array, which saves about 5% of its time.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**28}


def build(
    project: Path, shared: dict[str, Any], *, strict: bool, usage: str, rerun: bool = False
) -> Path:
    """Build the book, and return its front page.

    `shared` goes to each notebook that has those parameters.
    """
    if not (project / "book" / "runs.yml").is_file():
        raise RelinError(f"No book/runs.yml in {project.resolve()}. `relin init .` makes a book.")
    if SHARED in read_yaml(project / "book" / "runs.yml") and not project.samefile("."):
        shared = {name: _seen_from(project, value) for name, value in shared.items()}
        with chdir(project):
            return project / build(Path(), shared, strict=strict, usage=usage, rerun=rerun)
    runs, generated = read_runs(project, shared), project / "book" / "generated"
    studies = _check(runs, strict)
    _check_outputs(runs, project)
    files = _manual_parts(project, usage) | _pages(project, runs, studies, rerun)
    files["_toc.yml"] = _full_toc(project, runs, list(files)).encode()
    say("Rendering the site.")
    outputs.refill(generated, files)
    return render.render(project, generated / "_toc.yml")


def _seen_from(project: Path, value: Any) -> Any:
    """A parameter, with any path that it names made relative to the project."""
    if isinstance(value, list):
        return [_seen_from(project, each) for each in value]
    return from_project(value, project) if value and isinstance(value, str) else value


def _check_outputs(runs: list[Run], project: Path) -> None:
    """Refuse a build that could replace or remove an input, or a file of the user's."""
    generated, built = project / "book" / "generated", project / "_build"
    for path in paths([run.values for run in runs]):
        if {generated.resolve(), built.resolve()} & set(path.resolve().parents):
            raise RelinError(f"{path} is the input itself, and lies where a build writes. Move it.")
    for run in runs:
        run.notebook.check_output(run.values, generated, run.name, outputs.RECORD)
        outputs.check(built / "executed" / f"{run.name}.ipynb")


def _manual_parts(project: Path, usage: str) -> dict[str, bytes]:
    """By file name, the parts of the manual that follow from the code."""
    reading = [*Grid.declared("layers"), *(each for each in Reading.declared() if each.flag_names)]
    parts = {
        "usage.txt": usage,
        "parameters.txt": parameter_tables(project),
        "options.txt": option_table(NOTEBOOK_OPTIONS, flags=False),
        "options-reading.txt": option_table(reading),
        "options-loading.txt": option_table(Loading.declared()),
        "options-lre.txt": option_table(options_of(lre)),
        "links.txt": render.repository_links(),
        "citation.txt": render.bibtex(),
    }
    return {name: text.encode() for name, text in parts.items()}


def _pages(
    project: Path, runs: list[Run], studies: list[Study | None], rerun: bool
) -> dict[str, bytes]:
    """Run the notebooks, and return their pages, tables and figures by file name."""

    def execute(run: Run, study: Study | None) -> NotebookNode:
        start, output = time.monotonic(), project / "_build" / "executed" / f"{run.name}.ipynb"
        say(f"[{runs.index(run) + 1}/{len(runs)}] Running {run.name}.")
        executed = _executed(run, study, output, rerun)
        say(f"{run.name} took {time.monotonic() - start:.0f} s.")
        return executed

    def fill_cache(part: Run) -> None:
        say(f"Running {part.name}.")
        run_or_recall(part, studies[0], project / "_build" / "parts" / f"{part.name}.ipynb", rerun)

    files: dict[str, bytes] = {}
    parts = parts_of(runs[0], studies[0])
    with notebooks.with_variables(PHONES | KEEP_MEMORY), notebooks.lanes(LANES) as pool:
        # The first fills the cache for the others: alone, or in parts that run side by side.
        first = None if parts else pool.submit(execute, runs[0], studies[0]).result()
        with notebooks.with_variables(_share_of_cores()):
            filled = pool.map(fill_cache, parts)
            second = pool.map(execute, runs[1:2], studies[1:2])  # for the lane that is free first
            list(filled)
            firsts = [first] if first else pool.map(execute, runs[:1], studies[:1])
            executed = chain(firsts, second, pool.map(execute, runs[2:], studies[2:]))
            # Not in the lanes: `publish` uses `ast`, which two threads cannot share on early
            # releases of Python 3.11 and 3.12 (CPython issue 106905).
            for run, study, notebook in zip(runs, studies, executed, strict=True):
                relations = study.relations if study else ()
                files |= pages.publish(notebook, run, relations, render.colab(project))
    return files


def _share_of_cores() -> dict[str, object]:
    """A lane's threads and workers. Threads that wait for a busy core make torch crawl."""
    share = max(cpu_count() // LANES, 1)
    threads = os.environ.get("OMP_NUM_THREADS") or share
    return {"OMP_NUM_THREADS": threads, "LOKY_MAX_CPU_COUNT": share}


def _executed(run: Run, study: Study | None, output: Path, rerun: bool) -> NotebookNode:
    executed = run_or_recall(run, study, output, rerun)
    if run.printed:
        print(f"\n{notebooks.summary(executed)}\n", flush=True)
    for message in notebooks.warnings_of(executed):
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


def option_table(options: Iterable[Option], flags: bool = True) -> str:
    """Markdown: a table of options, by their flags or by their names, with what each does."""
    lines = ["| Option | What it does |", "|---|---|"]
    for each in options:
        name = each.flag_names[-1] if flags else each.name
        default = f" Default: `{each.default_text}`." if each.default_text else ""
        lines.append(f"| `{name}` | {each.help}{default} |")
    return "\n".join(lines) + "\n"


def parameter_tables(project: Path) -> str:
    """Markdown: each notebook's parameters, with their defaults and comments."""
    lines = []
    for path in sorted(project.glob("notebooks/*.ipynb")):
        lines += [f"## `{path.stem}`", ""]
        parameters = Notebook(path).parameters.items()
        lines += [f"`{n} = {p['default']}`\n: {p['help'] or '–'}\n" for n, p in parameters]
    return "\n".join(lines)


def _full_toc(project: Path, runs: list[Run], files: list[str]) -> str:
    """The table of contents, with each run's own pages, and a last part for runs that it lacks."""
    toc = read_yaml(project / "book" / "_toc.yml")
    placed = set(re.findall(r"generated/([\w-]+)", str(toc)))
    if extra := [{"file": f"generated/{run.name}"} for run in runs if run.name not in placed]:
        toc["parts"].append({"caption": "More analyses", "chapters": extra})
    gone = {f"generated/{name}" for name in placed - {run.name for run in runs}}
    gone = {file for file in gone if not any((project / "book").glob(f"{file}.md"))}
    own_pages = {
        f"generated/{run.name}": [
            {"file": f"generated/{file.removesuffix('.ipynb')}"}
            for file in files
            if re.fullmatch(rf"{run.name}/[\w-]+\.ipynb", file)
        ]
        for run in runs
        if run.name != pages.DOWNLOADS
    }
    return yaml.safe_dump(_revised(toc, gone, own_pages))


def _revised(entry: dict[str, Any], gone: set[str], added: dict[str, list]) -> dict[str, Any]:
    """Less the pages that are `gone`, whose sections move up, and less any part that is left empty.

    `added` has more sections, by the page that they go under.
    """
    for key in entry.keys() & {"parts", "chapters", "sections"}:
        kept = []
        for child in (_revised(child, gone, added) for child in entry.pop(key) or []):
            if child.get("file") in gone:
                kept += child.get("sections", [])
            elif key != "parts" or "chapters" in child:
                kept.append(child)
        entry |= {key: kept} if kept else {}
    if sections := added.get(entry.get("file", "")):
        entry["sections"] = [*entry.get("sections", []), *sections]
    return entry
