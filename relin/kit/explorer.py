"""A table that a reader can search, filter and sort. It is an itables table; see `explorer.js`."""

import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import pandas as pd

from relin.errors import require_extra
from relin.kit import formats


def explorer(
    table: pd.DataFrame,
    links: Sequence[str],
    keywords: Sequence[str],
    menus: Sequence[str],
    unions: Mapping[str, Mapping[str, Sequence[str]]] = {},
    ranks: Mapping[str, Sequence[float]] = {},
    members: Mapping[str, Sequence[str]] = {},
) -> str:
    """Make a table to sort and search, as the `view` of `page.table`. Its address keeps its state.

    Args:
        table: The columns to show. Numbers are rounded once, as in `page.table`.
        links: For each row, the `page.link` that names it.
        keywords: For each row, more words that the search box finds it by.
        menus: The columns that get a menu of their values.
        unions: By column, more choices for its menu, each with the values that it stands for.
        ranks: By column, a number for each row by which that column is sorted.
        members: By a row's name, whole words that find it, unless some row has them itself.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"model": ["RoBERTa"], "AUC": [0.9]})
        >>> links = [page.link("E01", "Capitals")]
        >>> page.widget(relin.kit.explorer(table, links, ["cities"], menus=["model"]))
        An interactive table.
    """
    require_extra("book", "The explorer", "itables")
    import itables
    from itables.javascript import generate_init_offline_itables_html

    texts = formats.as_texts(table).map(html.escape).reset_index(drop=True)
    texts.insert(0, table.index.name or "name", list(links))
    texts["keywords"] = [html.escape(words) for words in keywords]
    place, shown = texts.columns.get_loc, texts.shape[1] - 1
    places = {name: {"column": place(name), "unions": unions.get(name, {})} for name in menus}
    settings: list[dict[str, Any]] = []
    for name, order in ranks.items():
        settings.append({"targets": place(name), "orderData": texts.shape[1]})
        texts[f"rank of {name}"] = [f"{n:09.0f}" for n in pd.Series(list(order)).rank().fillna(0)]
    settings.append({"targets": list(range(shown, texts.shape[1])), "visible": False})
    script = files("relin.kit").joinpath("explorer.js").read_text(encoding="utf-8")
    own = [list(members.get(name, ())) for name in table.index.unique()]
    given = json.dumps([places, own, pd.factorize(table.index)[0].tolist()])
    start = f"whenDrawn(this.api(), ...{given});".replace("<", r"\u003c")  # it stands in a script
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
        layout={"topStart": None, "topEnd": None, "bottomStart": "info", "bottomEnd": None},
        columnDefs=settings,
        drawCallback=itables.JavascriptFunction(f"function () {{ {script}\n{start} }}"),
    )
    library = generate_init_offline_itables_html(itables.options.dt_bundle)
    return f'<div id="relin-explorer" class="tex2jax_ignore mathjax_ignore">{library}{grid}</div>'
