"""Render a project's pages with Jupyter Book, in a process of its own.

That process runs this module, and loads it as a Sphinx extension too.
"""

import gc
import html
import inspect
import json
import os
import pkgutil
import posixpath
import re
import subprocess
import sys
import tempfile
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from relin import __version__, outputs, parallel
from relin.book.pruning import pruned
from relin.errors import RelinError
from relin.storage import PROJECT, read_text

TITLE = "relin: how linearly does an embedding encode a relation?"
ROOT = Path(__file__).parents[2]
PLOTLY = "package_data/plotly.min.js"
#: Colab opens a notebook only from GitHub. This workflow pushes the site's to this branch.
WORKFLOW, BRANCH = ".github/workflows/pages.yml", "built-notebooks"


def render(project: Path, toc: Path) -> Path:
    """Render the site, and return its front page. If that fails, the site is left as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", __name__, str(os.getpid()), "build", "book", "--all", "-q"]
        command += ["-W", "--keep-going", "--toc", str(toc.resolve()), "--path-output", scratch]
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if done.returncode:
            log = done.stderr.partition("Traceback (most recent call last)")[0] or done.stderr
            raise RelinError(
                f"Jupyter Book failed; it treats a warning as an error.\n{log[-4000:]}"
            )
        outputs.refill(project / "_build" / "html", outputs.contents(Path(scratch, "_build/html")))
    return project / "_build" / "html" / "index.html"


def setup(app: Any) -> dict[str, bool]:
    app.connect("html-page-context", _escape_title, priority=900)  # after the theme has set it
    app.connect("config-inited", _mend_search)
    app.connect("source-read", _prune)
    app.add_js_file(None, body=Path(__file__).with_name("reading.js").read_text(encoding="utf-8"))
    app.add_js_file("guesses.js", loading_method="defer")
    app.connect("build-finished", _copy_scripts)
    if repository():
        app.setup_extension("sphinx.ext.linkcode")
        app.connect("config-inited", _link_sources)
    return {"parallel_read_safe": True}


def _copy_scripts(app: Any, _: Any) -> None:
    """The site serves Plotly itself, from the copy in the Python package."""
    for script in [files("relin.book") / "guesses.js", files("plotly") / PLOTLY]:
        Path(app.outdir, "_static", script.name).write_bytes(script.read_bytes())


def _prune(app: Any, name: str, source: list[str]) -> None:
    """Take out of a page what points to a chapter, or a page of the manual, that is not here.

    A link to a chapter that never was is left, so that Sphinx reports the slip.
    """
    chapters = _chapters(Path(app.srcdir).parent)

    def is_gone(page: str) -> bool:
        path = posixpath.normpath(posixpath.join("/", posixpath.dirname(name), page.strip()))[1:]
        is_known = "/".join(path.split("/")[:2]) in chapters
        is_known |= (PROJECT / f"book/{path}.md").is_file()
        return is_known and path not in app.env.found_docs

    if str(app.env.doc2path(name)).endswith(".md"):
        source[0] = pruned(source[0], is_gone)
    elif name.startswith("generated/"):
        notebook = json.loads(source[0])
        for cell in notebook["cells"]:
            if cell["cell_type"] == "markdown":
                cell["source"] = pruned("".join(cell["source"]), is_gone)
        source[0] = json.dumps(notebook)


@cache
def _chapters(project: Path) -> set[str]:
    """The pages that relin's books have, and those that this project places or could run."""
    tocs = [PROJECT / "book/_toc.yml", PROJECT / "book/own/_toc.yml", project / "book/_toc.yml"]
    placed = " ".join(toc.read_text(encoding="utf-8") for toc in tocs)
    own = (f"generated/{path.stem}" for path in project.glob("notebooks/*.ipynb"))
    return {*re.findall(r"generated/[\w-]+", placed), *own}


def _escape_title(app: Any, page: str, template: str, context: dict, doctree: Any) -> None:
    """Escape a page's title, which sphinx-book-theme puts into its print header as HTML."""
    if "pagetitle" in context:
        context["pagetitle"] = html.escape(context["pagetitle"])


def _main(parent: str, *arguments: str) -> None:
    import sphinx.application
    from jupyter_book.cli.main import main

    parallel.follow(int(parent))
    gc.set_threshold(100_000)  # or a sixth of the time goes to looking through Sphinx's trees
    # Not through _config.yml, since a project keeps the one that it was made with.
    sphinx.application.builtin_extensions += ("relin.book.render",)
    main(arguments)


def _mend_search(app: Any, config: Any) -> None:
    """Mend three faults of Sphinx's search.

    It indexes code, so that every page with a folded option outranks the page that explains it. It
    shows a heading as HTML, though a heading may hold a user's text. And it ignores numbers, so
    that "Table 1" finds every table.
    """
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


def repository() -> str:
    """The repository's address, which is the setting RELIN_REPOSITORY. It may be unset."""
    address = os.environ.get("RELIN_REPOSITORY", "").strip().rstrip("/").removesuffix(".git")
    if address and not re.fullmatch(r"https?://[\w.:/~%+-]+", address):
        raise RelinError(
            "Expected RELIN_REPOSITORY to be an address such as https://github.com/OWNER/relin, "
            f"got {address!r}."
        )
    return address


def colab(project: Path) -> str:
    """The address under which Colab finds a project's notebooks, if it is published so."""
    found = re.fullmatch(r"https://github\.com/([^/]+/[^/]+)", repository())
    if not (found and (project / WORKFLOW).is_file() and BRANCH in read_text(project / WORKFLOW)):
        return ""
    return f"https://colab.research.google.com/github/{found[1]}/blob/{BRANCH}"


def repository_links() -> str:
    if not (address := repository()):
        return (
            "relin is not on PyPI, and this copy of the book names no repository. Unless you have "
            "the code, ask whoever published the book.\n"
        )
    return (
        f"The [repository]({address}) has the code, the [relations]({address}/tree/HEAD/data) and "
        f"[every score]({address}/tree/HEAD/data/results).\n"
    )


def bibtex() -> str:
    fields = {"author": "{The relin authors}", "title": TITLE, "year": "2026"}
    fields |= {"note": f"Version {__version__}", "url": repository()}
    lines = [f"  {name} = {{{value}}}" for name, value in fields.items() if value]
    return "@misc{relin,\n" + ",\n".join(lines) + "\n}\n"


def _link_sources(app: Any, config: Any) -> None:
    """Give Sphinx the address of each function's source."""
    config.linkcode_resolve = _source


def _source(domain: str, about: dict[str, str]) -> str | None:
    try:
        found = inspect.unwrap(pkgutil.resolve_name(f"{about['module']}:{about['fullname']}"))
        path = Path(inspect.getfile(found)).relative_to(ROOT)
        _, line = inspect.getsourcelines(found)
    except (AttributeError, TypeError, ValueError, OSError):  # a field, or not relin's
        return None
    return f"{repository()}/blob/HEAD/{path.as_posix()}#L{line}"


if __name__ == "__main__":
    _main(*sys.argv[1:])
