"""`relin init`: copy out the whole book, start one about the user's own pairs, or update either."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from os.path import relpath
from pathlib import Path
from typing import Any

import yaml

from relin import outputs
from relin.embeddings.transformer import Transformer
from relin.embeddings.vector_files import on_disk
from relin.errors import RelinError, warn
from relin.kit.page import escape
from relin.options import LONGEST_PATH
from relin.relations.sources import NAMED, is_named
from relin.storage import PROJECT
from relin.study import Study

RUNS = "book/runs.yml"
#: Its entry with parameters for every run. Where there is one, paths are relative to the project.
SHARED = "all notebooks"
#: Its first line is raised when a change to relin would make earlier copies of the notebooks wrong.
EDITION = "book/edition.txt"
PARTS = ["notebooks", "book", "_config.yml"]
OWN = PROJECT / "book" / "own"  #: the pages and lists of a book of one's own
IGNORED = shutil.ignore_patterns("generated", "own", ".*", "__pycache__")
STYLE = "relin.css"
MANUAL = ["glossary.md", "diagnose.md", "measures.md", "lre.md", "results.md", "references.md"]


def copy_project(target: Path) -> None:
    """Copy out the notebooks and the book. Nothing that is there is overwritten."""
    _refuse_taken(target, PARTS)
    for name in PARTS[:2]:
        shutil.copytree(PROJECT / name, target / name, ignore=IGNORED)
    shutil.copy(PROJECT / "_config.yml", target)


def start_project(
    target: Path,
    source: str,
    models: Sequence[str],
    relations: Sequence[str],
    options: Mapping[str, Any],
    title: str = "",
    author: str = "",
) -> list[str]:
    """Make a project about these pairs and models alone, and return the names of its chapters.

    All is checked before anything is written. The project gets a copy of the pairs.
    """
    _refuse_taken(target, PARTS)
    if wrong := [text for text in (title, author) if re.search("[<>]", text)]:
        raise RelinError(f"Expected a title and an author without < or >, got {wrong[0]!r}.")
    study = Study(source, models, relations, options=options)
    if study.not_run:
        raise RelinError(next(iter(study.not_run.values())))
    decoders = _decoders(study)
    title = title or f"How linear are the relations of {re.sub('[<>]', '', study.relations.name)}?"

    shared = {
        "source": _copied(source, target),
        "models": [from_project(model, target) for model in study.models],
        "relations": list(relations),
        "options": dict(options),
    }
    runs = {name: run or {} for name, run in read_yaml(OWN / "runs.yml").items()}
    runs["maps"]["parameters"] = {"models": [from_project(model, target) for model in decoders]}
    wanted = {"comparison": len(study.models) > 1, "maps": bool(decoders)}
    runs = {name: run for name, run in runs.items() if wanted.get(name, True)}

    (book := target / "book").mkdir(parents=True)
    (target / "notebooks").mkdir()
    for name, run in runs.items():
        shutil.copy(PROJECT / f"notebooks/{run.get('notebook', name)}.ipynb", target / "notebooks")
    shutil.copy(PROJECT / "notebooks/template.ipynb", target / "notebooks")
    for name in [*MANUAL, "edition.txt", "references.bib", "own/_toc.yml"]:
        shutil.copy(PROJECT / "book" / name, book)
    shutil.copytree(PROJECT / "book/_static", book / "_static")
    front = (OWN / "index.md").read_text(encoding="utf-8").partition("\n")[2]
    (book / "index.md").write_text(f"# {escape(title)}\n{front}", encoding="utf-8")
    _write_yaml(book / "runs.yml", {SHARED: shared} | runs, like=OWN / "runs.yml")
    config = read_yaml(PROJECT / "_config.yml")
    config |= {"title": title, "author": author, "copyright": str(date.today().year)}
    config["sphinx"]["config"]["html_use_index"] = False  # it would list only the manual's terms
    _write_yaml(target / "_config.yml", config, like=PROJECT / "_config.yml")
    return list(runs)


def update_project(target: Path) -> list[Path]:
    """Bring a project's copies of relin's notebooks and manual up to date.

    The user may have edited any of them, so each old one is moved to a dated folder. It returns
    the files in that folder.
    """
    if not (target / RUNS).is_file():
        raise RelinError(f"No {RUNS} in {target.resolve()}, so there is no book to update.")
    stale = [
        name
        for name in _copies(target)
        if (target / name).read_bytes() != (PROJECT / name).read_bytes()
    ]
    # A build refuses to replace these where it has no record of writing them.
    executed = [path for path in target.glob("_build/executed/*.ipynb") if not outputs.is_own(path)]
    moved = [*stale, *(path.relative_to(target) for path in executed)]
    backup = target / f"replaced-{datetime.now():%Y-%m-%d-%H%M%S}"
    if moved:
        backup.mkdir()
    for name in moved:
        (backup / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(target / name, backup / name)
        (target / name).unlink()  # so that no link is written through
        if name in stale:
            shutil.copyfile(PROJECT / name, target / name)
    outputs.write(target / EDITION, (PROJECT / EDITION).read_bytes())
    _warn_of_last_layers(target)
    return [backup / name for name in moved]


def _copies(target: Path) -> list[Path]:
    """Which of relin's notebooks, manual pages and styles a project has, as paths within it."""
    is_whole = SHARED not in read_yaml(target / RUNS)
    found = []
    kinds = ["notebooks/*.ipynb", "book/*.md", f"book/_static/{STYLE}"]
    for shipped in sorted(path for kind in kinds for path in PROJECT.glob(kind)):
        name = shipped.relative_to(PROJECT)
        if name.name == "index.md" or not (target / name).is_file():
            continue
        # In a book of one's own, a file of the user's may have one of relin's names by chance.
        if is_whole or name.name in [*MANUAL, STYLE] or _shares_a_cell(target / name, shipped):
            found.append(name)
    return found


def _shares_a_cell(one: Path, other: Path) -> bool:
    if one.suffix != ".ipynb":
        return False
    theirs = cells_of(other)
    return any(cell in theirs for cell in cells_of(one))


def _warn_of_last_layers(target: Path) -> None:
    """Name the user's notebooks whose verdicts no longer choose their layer."""
    for path in sorted([*target.glob("*.ipynb"), *target.glob("notebooks/*.ipynb")]):
        text = path.read_text(encoding="utf-8", errors="replace")
        if "layer = -1" in text and "diagnose(" in text:
            warn(
                f"{path} is yours, and is left as it is. Its `layer = -1` gives verdicts on the "
                "last layer alone. Write `layer = None` to let them choose."
            )


def _refuse_taken(target: Path, names: Sequence[str]) -> None:
    if taken := [name for name in names if (target / name).exists()]:
        raise RelinError(f"{target / taken[0]} exists already. Choose another folder.")


def _decoders(study: Study) -> list[str]:
    """The models that get maps. It takes a decoder, and pairs with a prompt."""
    if not any(relation.prompts for relation in study.relations.values()):
        return []
    found = []
    for model, embedder in zip(study.models, study.embedders, strict=True):
        if isinstance(embedder, Transformer) and not embedder.checkpoint.is_sentence_model:
            found += [model] * embedder.weights.traits.causal
            embedder.weights.release()
    if found and (bare := [name for name, r in study.relations.items() if not r.prompts]):
        warn(f"{bare[0]!r} has no prompt, so the chapter on decoder maps leaves it out.")
    return found


def _copied(source: str, target: Path) -> str:
    """The source as the project names it, once it has its own copy of a file or folder."""
    if is_named(source):
        return source
    path, project = Path(source).expanduser().absolute(), target.resolve()
    if project.is_relative_to(path.resolve()):
        raise RelinError(f"{target} lies in the source {source}. Choose another folder.")
    if path.resolve().is_relative_to(project):
        return from_project(source, target)
    copy = Path("pairs", path.name) if path.name in [*PARTS, *NAMED] else Path(path.name)
    _refuse_taken(target, [str(copy)])
    (target / copy).parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        shutil.copytree(path, target / copy, ignore=shutil.ignore_patterns(".*"))
    else:
        shutil.copyfile(path, target / copy)
    return copy.as_posix()


def from_project(name: str, target: Path) -> str:
    """A path as it is seen from the project. Any other name stays."""
    path = Path(name).expanduser()
    if len(name) > LONGEST_PATH or not on_disk(path).exists():
        return name
    seen = Path(relpath(path.absolute(), target.resolve())).as_posix()
    return seen if "/" in seen else f"./{seen}"  # or it could be taken for one of relin's names


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        found = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RelinError(f"{path} is not valid YAML: {error}") from None
    if not found or not isinstance(found, dict):
        raise RelinError(f"{path}: expected a mapping.")
    return found


def cells_of(path: Path) -> list[tuple[str, list[str] | None]]:
    """The source and the tags of each of a notebook's cells."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [("".join(cell["source"]), cell["metadata"].get("tags")) for cell in cells]
    except (ValueError, LookupError, TypeError):
        raise RelinError(f"{path} is not a notebook.") from None


def _write_yaml(path: Path, content: Mapping[str, Any], like: Path) -> None:
    """With the comment that opens another file."""
    lines = like.read_text(encoding="utf-8").splitlines(keepends=True)
    comment = "".join(line for line in lines if line.startswith("#"))
    text = yaml.safe_dump(dict(content), sort_keys=False, allow_unicode=True)
    path.write_text(comment + text, encoding="utf-8")
