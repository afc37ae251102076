"""Turn an executed notebook into a page that opens with its finding and shows its analysis."""

import ast
import json
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import PurePosixPath

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from relin.book.notebooks import about, by_page, files_of, shown
from relin.book.runs import Run
from relin.kit.page import escape

DOWNLOADS = "downloads"
PARAMETERS = {"parameters", "injected-parameters"}
HIDING = {"hide-input", "remove-input", "remove-cell"}


def publish(executed: NotebookNode, run: Run, relations: Collection[str] = ()) -> dict[str, bytes]:
    """By file name: a run's pages, their tables and figures, and the notebook to download.

    `relations` are the names of the run's own.
    """
    cells = [_cleaned(cell) for cell in executed.cells]
    unrun = cells[_stopped_after(executed) :]
    cells = _with_given_values(cells)
    pages = by_page(cells[: len(cells) - len(unrun)])
    notebooks = {f"{DOWNLOADS}/{run.name}.ipynb": cells}
    files: dict[str, bytes] = {}
    for slug, own in pages.items():
        path, name = (f"{run.name}/{slug}", slug) if slug else (run.name, run.name)
        lead, intro = ("", "") if slug else (run.lead, run.intro)
        opening, body = _opening(own, name, lead, intro)
        top, rest = [opening, *_notes(own)], _body(body, name)
        if slug:  # it opens with its own first paragraphs
            top, rest = [opening], [*rest, *_notes(own)]
        own_title = about(next(shown(own, "title"))) if slug else {}
        footer = _footer(_for_one(run, own_title.get("name"), relations), "../" if slug else "")
        notebooks[f"{path}.ipynb"] = [*top, *rest, footer]
        files |= files_of(own, path)
        if table := next(shown(own, "table"), None):  # for another page to show
            files[f"{path}-1-table.html"] = table.data["text/html"].encode()
    metadata = {key: executed.metadata[key] for key in ("kernelspec", "language_info")}
    return files | {
        file: nbformat.writes(new_notebook(cells=own, metadata=metadata)).encode()
        for file, own in notebooks.items()
    }


def _cleaned(cell: NotebookNode) -> NotebookNode:
    """A copy of a cell without progress bars and warnings, which are logs and name local paths."""
    cell = deepcopy(cell)
    cell.metadata = {"tags": cell.metadata.get("tags", [])}
    if cell.cell_type == "code":
        cell.outputs = [o for o in cell.outputs if o.get("name") != "stderr" and not _is_stop(o)]
    return cell


def _is_stop(output: NotebookNode) -> bool:
    return output.get("ename") == "SystemExit"


def _stopped_after(executed: NotebookNode) -> int:
    """The number of cells that were run before `page.stop`, or else of all cells."""
    for number, cell in enumerate(executed.cells, 1):
        if any(map(_is_stop, cell.get("outputs", []))):
            return number
    return len(executed.cells)


def _opening(
    cells: list[NotebookNode], name: str, lead: str, intro: str
) -> tuple[NotebookNode, list[NotebookNode]]:
    """The title with the first paragraphs, and the cells that are left."""
    title, own = escape(name), ""
    if cells and cells[0].cell_type == "markdown" and cells[0].source.startswith("# "):
        title, _, own = cells[0].source.removeprefix("# ").partition("\n")
        cells = cells[1:]
    if given := next(shown(cells, "title"), None):
        title = escape(given.data["text/plain"])
        if words := re.findall(r"\w[\w –'-]*", about(given).get("keywords", "")):
            own += f"\n\n```{{index}} {', '.join(f'! {each}' for each in words)}\n```"
    finding = ""
    if found := next(shown(cells, "finding"), None):
        title, finding = escape(about(found)["heading"]) or title, escape(about(found)["text"])
    return new_markdown_cell("\n\n".join([f"# {title}", lead, finding, own, intro])), cells


def _notes(cells: list[NotebookNode]) -> list[NotebookNode]:
    notes = dict.fromkeys(note.data["text/plain"] for note in shown(cells, "note"))
    return [_small(escape(note)) for note in notes]


def _small(markdown: str) -> NotebookNode:
    return new_markdown_cell(f"```{{container}} relin-note\n{markdown}\n```")


def _body(cells: list[NotebookNode], name: str) -> list[NotebookNode]:
    """Lay out a page's cells, with the parameters folded and what is tagged `opening` first."""
    first: list[NotebookNode] = []
    rest: list[NotebookNode] = []
    counts: Counter[str] = Counter()
    for cell in cells:
        if cell.cell_type != "code":
            rest.append(cell)
            continue
        tags = set(cell.metadata["tags"])
        if tags & PARAMETERS:
            rest.append(_code(cell.source, "hide-input"))
            rest[-1].metadata["mystnb"] = {
                "code_prompt_show": "Show the parameters",
                "code_prompt_hide": "Hide the parameters",
            }
        elif cell.source:
            rest.append(_code(cell.source, *sorted(tags & HIDING)))
        for output in cell.outputs:
            kind = about(output).get("kind", "")
            counts[kind] += 1
            if "remove-cell" not in tags:
                place = first if "opening" in tags else rest
                place += _output(output, name, f"{name}-{counts[kind]}")
    return first + rest


def _output(output: NotebookNode, name: str, stem: str) -> Iterator[NotebookNode]:
    said = about(output)
    match said.get("kind"):
        case "title" | "caption" | "note":
            pass
        case "finding" if "outcome" not in said:  # it has no numbers, and opens the page
            pass
        case "text":
            yield new_markdown_cell(output.data["text/markdown"])
        case "figure":
            options = f"---\nalt: {json.dumps(said['alt'], ensure_ascii=False)}\n---"
            caption = f"{said['markdown']} {{download}}`PDF <{stem}.pdf>`"
            if "phone" in said:  # The theme's classes show one of the two, by the screen's width.
                small = f"{options[:-3]}class: d-sm-none\n---"
                options = f"{options[:-3]}class: d-none d-sm-block\n---"
                caption += f"\n\n:::{{image}} {stem}-phone.png\n{small}\n:::"
            yield new_markdown_cell(f"```{{figure}} {stem}.png\n{options}\n{caption}\n```")
        case "table":
            yield _code("", "remove-input", outputs=[_linked(output, name)])
            if "mathjax_process" in output.data["text/html"]:  # Sphinx must see some, to load it
                yield new_markdown_cell("```{container} d-none\n$x$\n```")
            links = f"This table as {{download}}`CSV <{stem}-table.csv>`"
            links += f" or {{download}}`LaTeX <{stem}.tex>`."
            if "scores" in said:
                links += f" {{download}}`The scores behind it <{stem}-scores.csv>`."
            yield _small(links)
        case "widget":
            yield _code("", "remove-input", outputs=[_linked(output, name)])
        case _:
            is_glue = "scrapbook" in output.get("metadata", {})
            is_hidden = is_glue and output.metadata.scrapbook.get("mime_prefix")
            yield _code("", "remove-cell" if is_hidden else "remove-input", outputs=[output])


def _linked(output: NotebookNode, name: str) -> NotebookNode:
    """With each `page.link` leading to the page that it names."""
    linked, markup = deepcopy(output), output.data["text/html"]
    if about(output)["kind"] == "widget" or 'id="relin-explorer"' in markup:
        linked.data["text/html"] = re.sub(r"#relin-page-([\w-]+)", rf"{name}/\1.html", markup)
    return linked


def _for_one(run: Run, name: str | None, relations: Collection[str]) -> Run:
    """The run that makes just this relation's own page, if it is one's."""
    if name not in relations or "," in str(name) or "relations" not in run.notebook.parameters:
        return run
    return replace(run, values=run.values | {"relations": [name]})


def _footer(run: Run, up: str) -> NotebookNode:
    command = _rerun_command(run)
    fence = "`" * max(3, command.count("`") + 1)
    return new_markdown_cell(
        f"## Rerun this page\n\n{fence}bash\n{command}\n{fence}\n\n"
        f"Or {{download}}`download the executed notebook <{up}{DOWNLOADS}/{run.name}.ipynb>`."
    )


def _code(source: str, *tags: str, outputs: list[NotebookNode] | None = None) -> NotebookNode:
    if outputs:
        source = "# An output. The book would drop a cell with no source."
    return new_code_cell(source, metadata={"tags": list(tags)}, outputs=outputs or [])


def _with_given_values(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Write papermill's values into the cell `parameters`, where an edit is not overridden."""
    own, injected = (_tagged(cells, tag) for tag in ("parameters", "injected-parameters"))
    if own is None or injected is None:
        return cells
    given, defaults = _assignments(injected.source), _assignments(own.source)
    if not given.keys() <= defaults.keys():
        return cells
    lines = own.source.encode().splitlines(keepends=True)  # since ast counts bytes
    for name, old in sorted(defaults.items(), key=lambda item: -item[1].lineno):
        if name in given:
            first, last = old.lineno - 1, (old.end_lineno or old.lineno) - 1
            before, after = lines[first][: old.col_offset], lines[last][old.end_col_offset :]
            lines[first : last + 1] = [before + ast.unparse(given[name]).encode() + after]
    own.source = b"".join(lines).decode()
    return [cell for cell in cells if cell is not injected]


def _rerun_command(run: Run) -> str:
    """The `relin run` that repeats a run. Two runs of one notebook get two folders."""
    words = ["relin", "run", run.notebook.path.stem]
    defaults = run.notebook.defaults
    for name in run.values | run.implied:  # it must give the same in the project and outside it
        value = run.values.get(name, defaults[name])
        if value != defaults[name] or value != run.implied.get(name, value):
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words += ["-p", name, text if isinstance(text, str) else json.dumps(text, default=str)]
    if run.name != run.notebook.path.stem:
        words += ["-o", str(PurePosixPath("relin-output", run.name))]
    return shlex.join(words)


def _tagged(cells: list[NotebookNode], tag: str) -> NotebookNode | None:
    return next((cell for cell in cells if tag in cell.metadata["tags"]), None)


def _assignments(source: str) -> dict[str, ast.expr]:
    """The value of each name. A cell with IPython's own syntax has none."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return {}
    found = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found[name] = value
    return {name: value for name, value in found.items() if value}
