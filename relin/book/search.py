"""Mend Sphinx's search index, which has no setting for either of these faults.

It indexes code, so that every page with a folded option outranks the page that explains it. And its
script shows a heading as HTML, though a heading may hold a user's text.
"""

import html
from typing import Any


def mend() -> None:
    from docutils import nodes
    from sphinx.search import IndexBuilder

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
