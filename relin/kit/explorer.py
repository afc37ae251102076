"""A table that a reader can search, filter and sort. It is an itables table; see `explorer.js`."""

import html
import json
from collections.abc import Sequence
from importlib.resources import files

import pandas as pd

from relin.kit import formats


def explorer(
    table: pd.DataFrame, links: Sequence[str], keywords: Sequence[str], menus: Sequence[str]
) -> str:
    """Make a table to sort and search, as HTML for `page.widget`. The address keeps its filters.

    Args:
        table: The columns to show. Numbers are rounded once, as in `page.table`.
        links: For each row, the `page.link` that names it.
        keywords: For each row, more words that the search box finds it by.
        menus: The columns that get a menu of their values.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"model": ["RoBERTa"], "AUC": [0.9]})
        >>> links = [page.link("E01", "Capitals")]
        >>> page.widget(relin.kit.explorer(table, links, ["cities"], menus=["model"]))
        An interactive table.
    """
    import itables
    from itables.javascript import generate_init_offline_itables_html

    texts = formats.as_texts(table).map(html.escape).reset_index(drop=True)
    texts.insert(0, table.index.name or "name", list(links))
    texts["keywords"] = [html.escape(words) for words in keywords]
    places = {name: texts.columns.get_loc(name) for name in menus}
    script = files("relin.kit").joinpath("explorer.js").read_text(encoding="utf-8")
    start = f"whenDrawn(this.api(), {json.dumps(places)});"
    grid = itables.to_html_datatable(
        texts,
        table_id="explorer-table",
        connected=False,
        allow_html=True,
        showIndex=False,
        maxBytes=0,
        paging=False,
        text_in_header_can_be_selected=False,  # so that a click on it sorts
        order=[],
        classes="compact",
        style="width:100%",
        display_logo_when_loading=False,
        layout={"topStart": "search", "topEnd": None, "bottomStart": "info", "bottomEnd": None},
        columnDefs=[{"targets": -1, "visible": False}],
        drawCallback=itables.JavascriptFunction(f"function () {{ {script}\n{start} }}"),
    )
    library = generate_init_offline_itables_html(itables.options.dt_bundle)
    return f'<div id="relin-explorer" class="tex2jax_ignore mathjax_ignore">{library}{grid}</div>'
