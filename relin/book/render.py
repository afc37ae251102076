"""Render a project's pages with Jupyter Book, in a process of its own.

That process runs this module, and loads it as a Sphinx extension too.
"""

import html
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from relin import processes
from relin.book import folders, links, search
from relin.errors import RelinError


def render(project: Path, toc: Path) -> Path:
    """Returns the front page. If rendering fails, the site is left as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", __name__, str(os.getpid()), "build", "book", "--all", "-q"]
        command += ["-W", "--keep-going", "--toc", str(toc.resolve()), "--path-output", scratch]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if done.returncode:
            log = done.stderr.partition("Traceback (most recent call last)")[0] or done.stderr
            raise RelinError(
                f"Jupyter Book failed; it treats a warning as an error.\n{log[-4000:]}"
            )
        folders.refill(project / "_build" / "html", folders.contents(Path(scratch, "_build/html")))
    return project / "_build" / "html" / "index.html"


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", _escape_title, priority=900)  # after the theme has set it
    app.connect("config-inited", search.mend)
    if links.repository():
        app.setup_extension("sphinx.ext.linkcode")
        app.connect("config-inited", links.configure)
    return {"parallel_read_safe": True}


def _escape_title(app: Any, page: str, template: str, context: dict, doctree: Any) -> None:
    """sphinx-book-theme puts a page's title into its print header as HTML."""
    if "pagetitle" in context:
        context["pagetitle"] = html.escape(context["pagetitle"])


def _main(parent: str, *arguments: str) -> None:
    import sphinx.application
    from jupyter_book.cli.main import main

    processes.follow(int(parent))
    # Not through _config.yml, since a project keeps the one that it was made with.
    sphinx.application.builtin_extensions += ("relin.book.render",)
    main(arguments)


if __name__ == "__main__":
    _main(*sys.argv[1:])
