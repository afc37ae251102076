"""Turn an executed notebook into a page that opens with its finding and folds its code."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from relin.book import notebooks
from relin.report.page import escape


def publish(executed: NotebookNode, folder: Path, name: str, command: str, intro: str = "") -> None:
    """Write the page NAME.ipynb, its tables and figures, and the notebook to download."""
    metadata = {key: executed.metadata[key] for key in ("kernelspec", "language_info")}
    for cell in executed.cells:
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
        if cell.cell_type == "code":  # progress bars and warnings are logs, and name local paths
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    (folder / "downloads").mkdir(exist_ok=True)
    download = new_notebook(cells=executed.cells, metadata=metadata)
    nbformat.write(download, folder / "downloads" / f"{name}.ipynb")
    files = iter(notebooks.save_outputs(executed, folder, name))

    cells, title, opening = list(executed.cells), escape(name), []
    if cells[0].cell_type == "markdown" and cells[0].source.startswith("# "):
        title, _, rest = cells.pop(0).source.removeprefix("# ").partition("\n")
        opening = [rest]
    page = []
    if found := next(notebooks.shown(executed, "finding"), None):
        about = found.metadata.relin
        title, opening = escape(about.heading), [escape(about.text), *opening]
        page.append(_glued(finding=about.text, heading=about.heading))
    page.insert(0, new_markdown_cell("\n\n".join([f"# {title}", *opening, intro])))
    folded: list[str] = []
    for cell in cells:
        if cell.cell_type != "code":
            page.append(cell)
            continue
        folded.append(cell.source.strip())
        if shown := list(_shown(cell, files)):
            page += [_code("\n\n".join(folded), "hide-input"), *shown]
            folded = []
    fence = "`" * max(3, command.count("`") + 1)
    page.append(
        new_markdown_cell(
            f"## Rerun this page\n\n{fence}bash\n{command}\n{fence}\n\n"
            f"Or {{download}}`download the executed notebook <downloads/{name}.ipynb>`."
        )
    )
    nbformat.write(new_notebook(cells=page, metadata=metadata), folder / f"{name}.ipynb")


def command(notebook: str, values: dict[str, Any]) -> str:
    """The `relin run` that repeats a run."""
    words = ["relin", "run", notebook]
    for name, value in values.items():
        if isinstance(value, list):
            value = ",".join(map(str, value))
        words += ["-p", name, value if isinstance(value, str) else json.dumps(value)]
    return shlex.join(words)


def _code(source: str, tag: str, *outputs: NotebookNode) -> NotebookNode:
    source = source or "# An output. The book would drop a cell with no source."
    return new_code_cell(source, metadata={"tags": [tag]}, outputs=list(outputs))


def _glued(**texts: str) -> NotebookNode:
    """What `myst_nb.glue` would have left, so that other pages can paste these texts."""
    prefix = "application/papermill.record/"
    outputs = [
        new_output(
            "display_data",
            {f"{prefix}text/plain": text},
            metadata={"scrapbook": {"name": name, "mime_prefix": prefix}},
        )
        for name, text in texts.items()
    ]
    return _code("", "remove-cell", *outputs)


def _shown(cell: NotebookNode, files: Iterator[Path]) -> Iterator[NotebookNode]:
    for output in cell.outputs:
        about = output.get("metadata", {}).get("relin", {})
        match about.get("kind"):
            case "finding" | "caption":
                pass
            case "text":
                yield new_markdown_cell(output.data["text/markdown"])
            case "figure":
                options = f"---\nalt: {json.dumps(about['alt'], ensure_ascii=False)}\n---"
                figure = f"{{figure}} {next(files).name}\n{options}\n{escape(about['caption'])}"
                yield new_markdown_cell(f"```{figure}\n```")
            case "table":
                yield _code("", "remove-input", output)
                yield new_markdown_cell(f"{{download}}`This table as CSV <{next(files).name}>`")
            case _:
                yield _code("", "remove-input", output)
