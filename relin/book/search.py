"""Mend three faults of Sphinx's search.

It indexes code, so that every page with a folded option outranks the page that explains it. It
shows a heading as HTML, though a heading may hold a user's text. And it ignores numbers, so that
"Table 1" finds every table.
"""

import html
from pathlib import Path
from typing import Any


def mend(app: Any, config: Any) -> None:
    from docutils import nodes
    from sphinx.search import IndexBuilder

    config.html_search_scorer = str(Path(__file__).with_name("scorer.js"))
    collect = IndexBuilder._word_collector

    def without_code(builder: Any, doctree: Any) -> Any:
        doctree = doctree.deepcopy()
        for node in list(doctree.findall(nodes.container)):
            if "cell_input" in node["classes"]:
                node.parent.remove(node)
        words = collect(builder, doctree)
        words.titles = [(html.escape(title, quote=False), anchor) for title, anchor in words.titles]
        return words

    IndexBuilder._word_collector = without_code  # type: ignore[method-assign, assignment]
