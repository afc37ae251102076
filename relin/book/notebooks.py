"""Find a notebook, check its parameters, run it, and read what it shows."""

import ast
import base64
import io
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakSet

import nbformat
import papermill
import yaml
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output
from papermill.iorw import load_notebook_node

from relin import outputs, progress
from relin.errors import RelinError, UnknownName
from relin.kit import formats
from relin.measures.measure import measures_of
from relin.options import as_list, as_number
from relin.relations import RelationSet, load_relations
from relin.storage import PROJECT
from relin.study import Study, as_options

POLL_SECONDS = 0.1
_processes: WeakSet[subprocess.Popen] = WeakSet()
#: By kind of output: how each file's name ends, and where the output holds its content.
FILES = {
    "table": {"-table.csv": "csv", ".tex": "tex", "-scores.csv": "scores", ".csv": "rows"},
    "figure": {".png": "png", ".pdf": "pdf", "-phone.png": "phone"},
}


@dataclass(frozen=True)
class Notebook:
    path: Path
    length: int | None = None  #: how many of its cells are run. By default all are.

    @classmethod
    def find(cls, name: str, project: Path = Path()) -> "Notebook":
        """A path, or the name of a notebook in the project's folder or among relin's own."""
        if name.endswith(".ipynb") and Path(name).is_file():
            return cls(Path(name))
        known = {p.stem: p for root in (PROJECT, project) for p in root.glob("notebooks/*.ipynb")}
        stem = name.removeprefix("notebooks/").removesuffix(".ipynb")
        if (beside := project / f"{stem}.ipynb").is_file() and "/" not in name:
            if stem not in known:
                return cls(beside)
            if not outputs.is_own(beside):  # which a run with `-o .` has left
                raise RelinError(
                    f"{name!r} could be two notebooks. Give {beside} or notebooks/{stem}."
                )
        if stem not in known:
            raise UnknownName("notebook", name, sorted(known))
        return cls(known[stem])

    @cached_property
    def parameters(self) -> dict[str, dict[str, str]]:
        """The `default`, as source code, and the `help` of each parameter."""
        try:
            return papermill.inspect_notebook(_literal(self.path))
        except (ValueError, AttributeError, nbformat.ValidationError) as error:
            raise RelinError(f"{self.path} is not a Python notebook: {error}") from None

    @cached_property
    def defaults(self) -> dict[str, Any]:
        found = {}
        for name, parameter in self.parameters.items():
            try:
                found[name] = ast.literal_eval(parameter["default"])
            except (ValueError, SyntaxError):  # an expression, which only the kernel can evaluate
                found[name] = None
        return found

    def typed(self, given: dict[str, Any]) -> dict[str, Any]:
        """Check the names, and read each text as the kind of value that its default is."""
        values = {}
        for name, value in given.items():
            if name not in self.parameters:
                raise UnknownName(f"parameter of {self.path.stem}", name, self.parameters)
            if name == "options":
                value = as_options(value)
            elif isinstance(self.defaults[name], list):
                value = as_list(value)
            elif isinstance(value, str) and not isinstance(self.defaults[name], str):
                try:
                    value = None if value == "None" else as_number(yaml.safe_load(value))
                except yaml.YAMLError:
                    raise RelinError(f"Cannot read {value!r} as a value of {name}.") from None
            values[name] = value
        return values

    def check(
        self, values: dict[str, Any], read: Callable[..., RelationSet] = load_relations
    ) -> Study | None:
        """Load the data and identify the models, so that a wrong name fails at once."""
        values = self.defaults | values
        if values.get("measures"):
            measures_of(values["measures"])
        if not (models := values.get("models") or values.get("decoder")):
            return None
        relations = [values["relation"]] if "relation" in values else values.get("relations", [])
        optional = {name: values[name] for name in ("layer", "options", "skip") if name in values}
        source = values.get("source", "extended-bats" if "relations" in values else "example")
        return Study(source, models, relations, **optional, read=read)

    def check_output(self, values: dict[str, Any], folder: Path, name: str, record: str) -> None:
        """Refuse a folder in which a run of this name could replace a user's file.

        `record` names the file there that lists relin's own tables and figures.
        """
        source = (self.defaults | values).get("source")
        outputs.refuse_in_source(folder / f"{name}-1.csv", source)
        existing = [*folder.glob(f"{name}-[0-9]*"), *folder.glob(f"{name}/*-[0-9]*")]
        names = [path.relative_to(folder).as_posix() for path in existing]
        outputs.require_own(folder, [each for each in names if is_file_of(name, each)], record)

    def run(self, values: dict[str, Any], study: Study | None, output: Path) -> NotebookNode:
        """Execute it, without trying again the downloads that `study` found missing."""
        if study and study.not_run and "skip" in self.parameters:
            values = values | {"skip": list(study.not_run)}
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        source: Any = _literal(self.path)
        if self.length:
            source = load_notebook_node(str(self.path))
            del source.cells[self.length :]
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, output.name)
            try:
                executed = papermill.execute_notebook(
                    source,
                    _literal(scratch),
                    values,
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    kernel_manager_class=QuietKernel,
                    stderr_file=Relay(),
                )
            except DeadKernelError:
                raise RelinError(
                    f"The kernel of {self.path.name} died, perhaps out of memory."
                ) from None
            except papermill.PapermillExecutionError as error:
                outputs.save(output, scratch.read_bytes())
                raise RelinError(
                    f"The notebook {self.path.name} failed in cell {error.exec_count}. "
                    f"{error.ename}: {error.evalue}\nWhat it had done is in {output}."
                ) from None
            outputs.save(output, scratch.read_bytes())
        return executed


def _literal(path: Path) -> str:
    """A path with its braces doubled, since papermill fills them with parameters."""
    return str(path).replace("{", "{{").replace("}", "}}")


class Relay(io.TextIOBase):
    """Passes on what a notebook says of its cost, and to a terminal its progress bars."""

    def write(self, text: str) -> int:
        for cost in re.findall(r"^.*: about .* of memory and .*$", text, re.MULTILINE):
            progress.say(cost)
        if progress.watched() and (bars := re.findall(r"\r[^\r\n]*\|[^\r\n]*", text)):
            sys.stderr.write(bars[-1] + "\n" * ("100%" in bars[-1] and text.endswith("\n")))
        return len(text)


class QuietKernel(AsyncKernelManager):
    """Keeps a kernel's own log off the terminal. What its cells print is in the notebook."""

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**(options | {"stderr": subprocess.DEVNULL}))
        _processes.add(self.provisioner.process)  # type: ignore[union-attr]


@contextmanager
def lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """Make threads to run notebooks in. Ctrl-C or a failure ends their kernels at once.

    In the main thread, nbclient would take over Ctrl-C, and answer it with tracebacks.
    """
    with ThreadPoolExecutor(count) as pool, ThreadPoolExecutor(1) as closer:
        try:
            yield pool
        except BaseException:
            closed = closer.submit(pool.shutdown, cancel_futures=True)
            while not wait([closed], POLL_SECONDS).done:  # a kernel may still be starting
                for process in list(_processes):
                    process.kill()
            raise


@contextmanager
def with_variables(values: Mapping[str, object]) -> Iterator[None]:
    """Set those that are not None in the environment, for the kernels that start meanwhile."""
    given = {name: str(value) for name, value in values.items() if value is not None}
    before = {name: os.environ[name] for name in given if name in os.environ}
    os.environ.update(given)
    try:
        yield
    finally:
        for name in given:
            del os.environ[name]
        os.environ.update(before)


def about(output: NotebookNode) -> dict[str, str]:
    """What `relin.kit.page` says of an output that it made. For any other, nothing."""
    return output.get("metadata", {}).get("relin", {})


def by_page(cells: list[NotebookNode]) -> dict[str, list[NotebookNode]]:
    """The cells of the notebook's page, under "", and by slug one cell for each `own_page`."""
    pages: dict[str, list[NotebookNode]] = {"": []}
    for cell in cells:
        if cell.cell_type != "code":
            pages[""].append(cell)
            continue
        pages[""].append(own := NotebookNode(cell, outputs=[]))
        target = own
        for output in cell.outputs:
            if about(output).get("kind") != "page":
                target.outputs.append(output)
            elif slug := about(output)["slug"]:
                title = {"relin": about(output) | {"kind": "title"}}
                target = new_code_cell(metadata={"tags": ["remove-input"]})
                target.outputs.append(new_output("display_data", output.data, metadata=title))
                pages[slug] = [target]
            else:
                target = own
    return pages


def shown(cells: list[NotebookNode], *kinds: str) -> Iterator[NotebookNode]:
    """The outputs of these kinds."""
    for cell in cells:
        yield from (each for each in cell.get("outputs", []) if about(each).get("kind") in kinds)


def files_of(cells: list[NotebookNode], name: str) -> dict[str, bytes]:
    """The files of each table and figure of one page: NAME-1.tex, NAME-1.png and so on."""
    counts: Counter[str] = Counter()
    files = {}
    for output in shown(cells, *FILES):
        kind, held = about(output)["kind"], about(output) | {"png": output.data.get("image/png")}
        counts[kind] += 1
        stem = f"{name}-{counts[kind]}"
        for ending, key in FILES[kind].items():
            if key in held:
                text = formats.labelled(held[key], stem) if key == "tex" else held[key]
                files[stem + ending] = text.encode() if kind == "table" else base64.b64decode(text)
    return files


def is_file_of(name: str, file_name: str) -> bool:
    """Whether `files_of` could give this file for a run of that name, or for one of its pages."""
    endings = "|".join(re.escape(ending) for each in FILES.values() for ending in each)
    return bool(re.fullmatch(rf"{re.escape(name)}(/.+)?-\d+({endings})", file_name, re.I))


def warnings_of(executed: NotebookNode) -> list[str]:
    streams = (o.get("text", "") for cell in executed.cells for o in cell.get("outputs", []))
    return list(dict.fromkeys(re.findall(r"RelinWarning: (.*)", "\n".join(streams))))


def summary(executed: NotebookNode) -> str:
    """The finding, the first table and the note on the data, for a terminal."""
    cells = by_page(executed.cells)[""]
    firsts = (next(shown(cells, kind), None) for kind in ("finding", "table", "note"))
    return "\n\n".join(output.data["text/plain"] for output in firsts if output)
