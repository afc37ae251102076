"""The tables that trace a book's numbers: every model and set of pairs that its downloads name."""

import io
from collections.abc import Mapping

import pandas as pd
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from relin.embeddings.hub import ALIASES
from relin.kit import page

NAMED = 5  #: More relations than this are counted, and not named.
COLUMNS = ["model", "series", "revision", "source", "checksum", "relation", "chapter"]
INTRO = """\
## What the downloads name

The scores behind each table name their model, its revision, their source of pairs and the start of
its checksum. A checksum is of just the pairs that were scored, as they were spelt. So one source
has several, where a chapter takes some of its relations or reads them as written."""


def cells(files: Mapping[str, bytes]) -> list[NotebookNode]:
    """For the provenance page. `files` are those of all the other pages."""
    tables = [
        pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)
        .assign(chapter=name.partition("/")[0] if "/" in name else name.rsplit("-", 2)[0])
        .reindex(columns=COLUMNS, fill_value="")
        for name, content in files.items()
        if name.endswith("-scores.csv")
    ]
    rows = pd.concat([pd.DataFrame(columns=COLUMNS), *tables]).drop_duplicates()
    models = rows[rows["model"] != ""].groupby(["model", "revision"], sort=False)
    models = models.agg(**{"shown as": ("series", _listed), "chapters": ("chapter", _listed)})
    models = models.reset_index("revision")
    models.insert(0, "hub name", [_hub_name(*each) for each in models["revision"].items()])
    sources = rows[rows["checksum"] != ""].groupby(["source", "checksum"])
    sources = sources.agg(relations=("relation", _relations), chapters=("chapter", _listed))
    shown = [
        page.table_output(table.replace("", "–"), caption)
        for table, caption in [(models, "Models."), (sources.reset_index("checksum"), "Pairs.")]
        if len(table)
    ]
    outputs = [new_output("display_data", data, metadata={"relin": about}) for data, about in shown]
    return [new_markdown_cell(INTRO), new_code_cell(outputs=outputs)] if outputs else []


def _hub_name(model: object, revision: str) -> str:
    """A hub commit has 40 digits, and a checksum of files 64."""
    is_from_hub = len(revision.partition("+")[0]) == 40
    return ALIASES.get(str(model), [str(model)])[0] if is_from_hub else ""


def _listed(values: pd.Series) -> str:
    return ", ".join(filter(None, values.unique()))


def _relations(names: pd.Series) -> str:
    return _listed(names) if names.nunique() <= NAMED else f"{names.nunique()} of them"
