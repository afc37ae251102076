"""Turn an executed notebook into a page that opens with its finding and shows its analysis."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import replace

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from relin.book import rerun
from relin.book.notebooks import about, by_page, files_of, shown
from relin.book.runs import Run
from relin.kit.page import escape

DOWNLOADS = "downloads"
PARAMETERS = {"parameters", "injected-parameters"}
HIDING = {"hide-input", "remove-input", "remove-cell"}


def publish(
    executed: NotebookNode, run: Run, relations: Collection[str] = (), colab: str = ""
) -> dict[str, bytes]:
    """By file name: a run's pages, their tables and figures, and each one's notebook to download.

    `relations` are the names of the run's own. `colab` is where Colab will find those notebooks.
    """
    cells = [_cleaned(cell) for cell in executed.cells]
    unrun = cells[_stopped_after(executed) :]
    cells = rerun.with_given_values(cells)
    notebooks, files = dict[str, list[NotebookNode]](), dict[str, bytes]()
    for slug, own in by_page(cells[: len(cells) - len(unrun)]).items():
        path, name = (f"{run.name}/{slug}", slug) if slug else (run.name, run.name)
        lead, intro = ("", "") if slug else (run.lead, run.intro)
        own_title = about(next(shown(own, "title"))) if slug else {}
        narrowed = rerun.for_one(run, own_title.get("name"), relations)
        download = f"{path.replace('/', '.') if narrowed else run.name}.ipynb"
        notebooks[f"{DOWNLOADS}/{download}"] = rerun.to_download(cells, narrowed)
        links = _links(download, "../" if slug else "", colab)

        opening, body = _opening(own, name, lead, intro)
        top, rest = [opening, *_notes(own), links], _body(body, name)
        if slug:  # it opens with its own first paragraphs
            top, rest = [opening, links], [*rest, *_notes(own)]
        footer = _footer(replace(run, values=run.values | narrowed))
        notebooks[f"{path}.ipynb"] = [*top, *rest, footer]
        files |= files_of(own, path)
        # For another page to show.
        if table := next(shown(own, "table"), None):
            files[f"{path}-1-table.html"] = table.data["text/html"].encode()
        if figure := next(shown(own, "figure"), None):
            files[f"{path}-1-view.html"] = about(figure).get("view", "").encode()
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
        if tags & PARAMETERS and "show-input" not in tags:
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
            if "view" in said:
                view = new_output("display_data", {"text/html": said["view"]})
                yield _code("", "remove-input", outputs=[view])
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


def _links(download: str, up: str, colab: str) -> NotebookNode:
    text = f"{{download}}`Download this page’s notebook <{up}{DOWNLOADS}/{download}>`"
    return _small(f"{text}, or [run it in Colab]({colab}/{download})." if colab else f"{text}.")


def _footer(run: Run) -> NotebookNode:
    command = rerun.command(run)
    fence = "`" * max(3, command.count("`") + 1)
    return new_markdown_cell(f"## Rerun this page\n\n{fence}bash\n{command}\n{fence}")


def _code(source: str, *tags: str, outputs: list[NotebookNode] | None = None) -> NotebookNode:
    if outputs:
        source = "# An output. The book would drop a cell with no source."
    return new_code_cell(source, metadata={"tags": list(tags)}, outputs=outputs or [])
