"""Find a notebook, check its parameters, and run it."""

import ast
import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from relin import outputs
from relin.book.kernels import QuietKernel
from relin.book.shown import is_file_of
from relin.errors import RelinError, UnknownName
from relin.options import as_options
from relin.parsing import as_list, as_number
from relin.relations import RelationSet, load_relations
from relin.scoring.choices import measures_of
from relin.storage import PROJECT
from relin.study import Study


@dataclass(frozen=True)
class Notebook:
    path: Path

    @classmethod
    def find(cls, name: str, project: Path = Path()) -> "Notebook":
        """A path, or the name of a notebook in the project's folder or among relin's own."""
        if name.endswith(".ipynb") and Path(name).is_file():
            return cls(Path(name))
        known = {p.stem: p for root in (PROJECT, project) for p in root.glob("notebooks/*.ipynb")}
        stem = name.removeprefix("notebooks/").removesuffix(".ipynb")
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
                    value = as_number(yaml.safe_load(value))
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
        source = values.get("source", "extended-bats")
        return Study(source, models, relations, **optional, read=read)

    def check_output(
        self, values: dict[str, Any], folder: Path, name: str, inputs: Any = ()
    ) -> None:
        """Refuse a folder in which a run of this name cannot write, or would replace an input."""
        values = self.defaults | values
        source = values.pop("source", None)
        existing = [path for path in folder.glob("*") if is_file_of(name, path.name)]
        for path in [folder / f"{name}.ipynb", *existing]:
            outputs.check(path, source, [values, inputs, self.path])

    def run(self, values: dict[str, Any], study: Study | None, output: Path) -> NotebookNode:
        """Execute it, without trying again the downloads that `study` found missing."""
        if study and study.not_run and "skip" in self.parameters:
            values = values | {"skip": list(study.not_run)}
        logging.getLogger("papermill").setLevel(logging.CRITICAL)
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, output.name)
            try:
                executed = papermill.execute_notebook(
                    _literal(self.path),
                    _literal(scratch),
                    values,
                    kernel_name="python3",
                    progress_bar=False,
                    request_save_on_cell_execute=False,
                    kernel_manager_class=QuietKernel,
                )
            except DeadKernelError:
                raise RelinError(
                    f"The kernel of {self.path.name} died, perhaps out of memory."
                ) from None
            except papermill.PapermillExecutionError as error:
                outputs.write(output, scratch.read_bytes())
                raise RelinError(
                    f"The notebook {self.path.name} failed in cell {error.exec_count}. "
                    f"{error.ename}: {error.evalue}\nWhat it had done is in {output}."
                ) from None
            outputs.write(output, scratch.read_bytes())
        return executed


def _literal(path: Path) -> str:
    """papermill fills the braces of a path with parameters."""
    return str(path).replace("{", "{{").replace("}", "}}")
