"""Turn an executed notebook into a page that opens with its finding and shows its analysis."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from relin.book.shown import files_of, shown
from relin.kit.page import escape

PARAMETERS = {"parameters", "injected-parameters"}
HIDING = {"hide-input", "remove-input", "remove-cell"}


def publish(executed: NotebookNode, name: str, command: str, intro: str = "") -> dict[str, bytes]:
    """The page NAME.ipynb, its tables and figures, and the notebook to download, by file name."""
    metadata = {key: executed.metadata[key] for key in ("kernelspec", "language_info")}
    cells = [_cleaned(cell) for cell in executed.cells]
    body = cells[: _stopped_after(executed)]
    title, opening = escape(name), ""
    if body and body[0].cell_type == "markdown" and body[0].source.startswith("# "):
        title, _, opening = body.pop(0).source.removeprefix("# ").partition("\n")
    if given := next(shown(executed, "title"), None):
        title = escape(given.data["text/plain"])
    if found := next(shown(executed, "finding"), None):
        title = escape(found.metadata.relin.heading) or title
        opening = f"{escape(found.metadata.relin.text)}\n\n{opening}"
    page = [new_markdown_cell(f"# {title}\n\n{opening}\n\n{intro}")]
    page += [*_body(body, name), _footer(name, command)]
    notebooks = {f"{name}.ipynb": page, f"downloads/{name}.ipynb": cells}
    return files_of(executed, name) | {
        file: nbformat.writes(new_notebook(cells=own, metadata=metadata)).encode()
        for file, own in notebooks.items()
    }


def command(notebook: str, values: dict[str, Any]) -> str:
    """The `relin run` that repeats a run."""
    words = ["relin", "run", notebook]
    for name, value in values.items():
        if isinstance(value, list):
            value = ",".join(map(str, value))
        words += ["-p", name, value if isinstance(value, str) else json.dumps(value)]
    return shlex.join(words)


def _cleaned(cell: NotebookNode) -> NotebookNode:
    """Without progress bars and warnings, which are logs and name local paths."""
    cell = deepcopy(cell)
    cell.metadata = {"tags": cell.metadata.get("tags", [])}
    if cell.cell_type == "code":
        logs = [o for o in cell.outputs if o.get("name") == "stderr" or _is_stop(o)]
        cell.outputs = [output for output in cell.outputs if output not in logs]
    return cell


def _is_stop(output: NotebookNode) -> bool:
    return output.get("ename") == "SystemExit"


def _stopped_after(executed: NotebookNode) -> int:
    """The number of cells that were run before `page.stop`, or else of all cells."""
    for number, cell in enumerate(executed.cells, 1):
        if any(map(_is_stop, cell.get("outputs", []))):
            return number
    return len(executed.cells)


def _body(cells: list[NotebookNode], name: str) -> Iterator[NotebookNode]:
    """The parameters are folded, as one cell. So is any cell with the tag hide-input."""
    parameters = [cell for cell in cells if PARAMETERS & set(cell.metadata["tags"])]
    counts: Counter[str] = Counter()
    for cell in cells:
        if cell.cell_type != "code":
            yield cell
            continue
        tags = HIDING & set(cell.metadata["tags"])
        if cell not in parameters:
            yield _code(cell.source, *sorted(tags))
        elif cell is parameters[0]:
            folded = _code("\n\n".join(each.source.strip() for each in parameters), "hide-input")
            folded.metadata["mystnb"] = {
                "code_prompt_show": "Show the parameters",
                "code_prompt_hide": "Hide the parameters",
            }
            yield folded
        for output in cell.outputs:
            about = output.get("metadata", {}).get("relin", {})
            counts[about.get("kind")] += 1
            if "remove-cell" not in tags:
                yield from _output(output, about, f"{name}-{counts[about.get('kind')]}")


def _output(output: NotebookNode, about: dict[str, str], stem: str) -> Iterator[NotebookNode]:
    match about.get("kind"):
        case "title" | "caption":
            pass
        case "finding" if "outcome" not in about:  # it has no numbers, and opens the page
            pass
        case "text":
            yield new_markdown_cell(output.data["text/markdown"])
        case "figure":
            options = f"---\nalt: {json.dumps(about['alt'], ensure_ascii=False)}\n---"
            caption = f"{escape(about['caption'])} {{download}}`PDF <{stem}.pdf>`"
            yield new_markdown_cell(f"```{{figure}} {stem}.png\n{options}\n{caption}\n```")
        case "table":
            yield _code("", "remove-input", outputs=[output])
            yield new_markdown_cell(
                f"Download: {{download}}`CSV <{stem}.csv>`, {{download}}`LaTeX <{stem}.tex>`"
            )
        case _:
            is_glue = "scrapbook" in output.get("metadata", {})
            is_hidden = is_glue and output.metadata.scrapbook.get("mime_prefix")
            yield _code("", "remove-cell" if is_hidden else "remove-input", outputs=[output])


def _footer(name: str, command: str) -> NotebookNode:
    fence = "`" * max(3, command.count("`") + 1)
    return new_markdown_cell(
        f"## Rerun this page\n\n{fence}bash\n{command}\n{fence}\n\n"
        f"Or {{download}}`download the executed notebook <downloads/{name}.ipynb>`."
    )


def _code(source: str, *tags: str, outputs: list[NotebookNode] | None = None) -> NotebookNode:
    if outputs:
        source = "# An output. The book would drop a cell with no source."
    return new_code_cell(source, metadata={"tags": list(tags)}, outputs=outputs or [])
