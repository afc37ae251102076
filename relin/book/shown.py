"""What an executed notebook shows: its findings, tables, figures and warnings."""

import base64
import re
from collections import Counter
from collections.abc import Iterator

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output

#: By kind of output: how each file's name ends, and where the output holds its content.
FILES = {
    "table": {"-table.csv": "csv", ".tex": "tex", "-scores.csv": "scores", ".csv": "rows"},
    "figure": {".png": "png", ".pdf": "pdf"},
}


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
                title = {"relin": {"kind": "title"}}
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
        for ending, key in FILES[kind].items():
            if key in held:
                content = held[key].encode() if kind == "table" else base64.b64decode(held[key])
                files[f"{name}-{counts[kind]}{ending}"] = content
    return files


def is_file_of(name: str, file_name: str) -> bool:
    """Whether `files_of` could give this file for a run of that name."""
    endings = "|".join(re.escape(ending) for each in FILES.values() for ending in each)
    return bool(re.fullmatch(rf"{re.escape(name)}-\d+({endings})", file_name, re.IGNORECASE))


def warnings_of(executed: NotebookNode) -> list[str]:
    streams = (o.get("text", "") for cell in executed.cells for o in cell.get("outputs", []))
    return list(dict.fromkeys(re.findall(r"RelinWarning: (.*)", "\n".join(streams))))


def summary(executed: NotebookNode) -> str:
    """The finding, the first table and the note on the data, for a terminal."""
    cells = by_page(executed.cells)[""]
    firsts = (next(shown(cells, kind), None) for kind in ("finding", "table", "note"))
    return "\n\n".join(output.data["text/plain"] for output in firsts if output)
