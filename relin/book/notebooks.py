"""Find a notebook, check its parameters, run it, and save what it shows."""

import ast
import base64
import logging
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nbformat
import papermill
import yaml
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from relin.errors import RelinError, UnknownName
from relin.options import as_options
from relin.parsing import as_list, as_number
from relin.report.study import Study
from relin.scoring.choices import measures_of
from relin.storage import PROJECT


class _QuietKernels(AsyncKernelManager):
    """Keeps a kernel's own log off the terminal. What its cells print is in the notebook."""

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**(options | {"stderr": subprocess.DEVNULL}))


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

    def check(self, values: dict[str, Any]) -> Study | None:
        """Load the data and identify the models, so that a wrong name fails at once."""
        values = self.defaults | values
        if values.get("measures"):
            measures_of(values["measures"])
        if not values.get("models"):
            return None
        relations = [values["relation"]] if "relation" in values else values.get("relations", [])
        optional = {name: values[name] for name in ("layer", "options", "skip") if name in values}
        return Study(values.get("source", "extended-bats"), values["models"], relations, **optional)

    def execute(self, values: dict[str, Any], output: Path) -> NotebookNode:
        if output.resolve() == self.path.resolve():
            raise RelinError(f"The output would overwrite {self.path}. Choose another folder.")
        output.parent.mkdir(parents=True, exist_ok=True)
        logging.getLogger("papermill").setLevel(logging.ERROR)
        try:
            return papermill.execute_notebook(
                _literal(self.path),
                _literal(output),
                values,
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=_QuietKernels,
            )
        except DeadKernelError:
            raise RelinError(
                f"The kernel of {self.path.name} died, perhaps out of memory."
            ) from None
        except papermill.PapermillExecutionError as error:
            raise RelinError(
                f"The notebook {self.path.name} failed in cell {error.exec_count}. {error.ename}: "
                f"{error.evalue}\nWhat it had done is in {output}."
            ) from None


def _literal(path: Path) -> str:
    """papermill fills the braces of a path with parameters."""
    return str(path).replace("{", "{{").replace("}", "}}")


def shown(executed: NotebookNode, *kinds: str) -> Iterator[NotebookNode]:
    """The outputs of these kinds that `relin.report.page` made."""
    for cell in executed.cells:
        for output in cell.get("outputs", []):
            if output.get("metadata", {}).get("relin", {}).get("kind") in kinds:
                yield output


def save_outputs(executed: NotebookNode, folder: Path, name: str) -> list[Path]:
    """Write each table as NAME-1.csv and so on, and each figure as NAME-1.png."""
    counts: Counter[str] = Counter()
    paths = []
    for output in shown(executed, "table", "figure"):
        about = output.metadata.relin
        suffix = "csv" if about.kind == "table" else "png"
        counts[suffix] += 1
        paths.append(path := folder / f"{name}-{counts[suffix]}.{suffix}")
        content = (
            about.csv.encode() if suffix == "csv" else base64.b64decode(output.data["image/png"])
        )
        path.write_bytes(content)
    return paths


def warnings_of(executed: NotebookNode) -> list[str]:
    streams = (o.get("text", "") for cell in executed.cells for o in cell.get("outputs", []))
    return re.findall(r"RelinWarning: (.*)", "\n".join(streams))


def summary(executed: NotebookNode) -> str:
    """The finding and the first table, for a terminal."""
    firsts = (next(shown(executed, kind), None) for kind in ("finding", "table"))
    return "\n\n".join(output.data["text/plain"] for output in firsts if output)
