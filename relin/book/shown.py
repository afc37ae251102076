"""What an executed notebook shows: its findings, tables, figures and warnings."""

import base64
import re
from collections import Counter
from collections.abc import Iterator

from nbformat import NotebookNode

SUFFIXES = {"table": ("csv", "tex"), "figure": ("png", "pdf")}


def shown(executed: NotebookNode, *kinds: str) -> Iterator[NotebookNode]:
    """The outputs of these kinds that `relin.kit.page` made."""
    for cell in executed.cells:
        for output in cell.get("outputs", []):
            if output.get("metadata", {}).get("relin", {}).get("kind") in kinds:
                yield output


def files_of(executed: NotebookNode, name: str) -> dict[str, bytes]:
    """Each table as NAME-1.csv, NAME-1.tex and so on, and each figure as a PNG and a PDF."""
    counts: Counter[str] = Counter()
    files = {}
    for output in shown(executed, *SUFFIXES):
        about = output.metadata.relin
        counts[about.kind] += 1
        if about.kind == "table":
            contents = [about.csv.encode(), about.tex.encode()]
        else:
            contents = [base64.b64decode(output.data["image/png"]), base64.b64decode(about.pdf)]
        for suffix, content in zip(SUFFIXES[about.kind], contents, strict=True):
            files[f"{name}-{counts[about.kind]}.{suffix}"] = content
    return files


def is_file_of(name: str, file_name: str) -> bool:
    """Whether `files_of` could give this file for a run of that name."""
    suffixes = "|".join(suffix for pair in SUFFIXES.values() for suffix in pair)
    return bool(re.fullmatch(rf"{re.escape(name)}-\d+\.({suffixes})", file_name, re.IGNORECASE))


def warnings_of(executed: NotebookNode) -> list[str]:
    streams = (o.get("text", "") for cell in executed.cells for o in cell.get("outputs", []))
    return list(dict.fromkeys(re.findall(r"RelinWarning: (.*)", "\n".join(streams))))


def summary(executed: NotebookNode) -> str:
    """The finding and the first table, for a terminal."""
    firsts = (next(shown(executed, kind), None) for kind in ("finding", "table"))
    return "\n\n".join(output.data["text/plain"] for output in firsts if output)
