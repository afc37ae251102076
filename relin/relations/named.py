"""The sources that have a name, such as "extended-bats"."""

from pathlib import Path
from typing import TypeGuard

from relin.errors import warn
from relin.relations import additions, bats, documents
from relin.relations.sets import RelationSet, join
from relin.storage import DATA

#: The extension that each of these joins to BATS.
EXTENDED = {"extended-bats": "extension", "extended-bats-0.1": "extension-0.1"}
SHIPPED = {
    "extension": DATA / "extension",
    "sentences": DATA / "sentences",
    "sentence-sets": DATA / "sentence-sets",
    "extension-0.1": DATA / "extension-0.1.zip",
}
#: Release 0.1 read these names as paths, so a user's file or folder of that name comes first.
YIELDING = ("sentence-sets", "extended-bats-0.1", "extension-0.1")
NAMED = ("extended-bats", "bats", "extension", "sentences", *YIELDING)
DEFAULT = NAMED[0]


def is_named(source: object) -> TypeGuard[str]:
    """Whether a source stands for one of relin's own sets, and not for a path."""
    if not isinstance(source, str) or source not in NAMED:
        return False
    return not (source in YIELDING and _has_namesake(source))


def warn_of_namesake(source: object) -> None:
    """Say which is read, if a source could be both a named one and a path."""
    if not isinstance(source, str) or source not in NAMED or not _has_namesake(source):
        return
    if source in YIELDING:
        warn(
            f"{source!r} is read from this folder; write ./{source} to confirm. For relin's own "
            "set of that name, rename yours or work in another folder."
        )
    else:
        warn(f"{source!r} is relin's own set. For the one in this folder, write ./{source}.")


def _has_namesake(name: str) -> bool:
    return Path(name).exists() and Path(name).resolve().parent != DATA.resolve()


def parts(name: str) -> list[str]:
    """What a named source is read from: "bats", or keys of `SHIPPED`."""
    return ["bats", EXTENDED[name]] if name in EXTENDED else [name]


def load(name: str, keep_underscores: bool) -> RelationSet:
    if name in EXTENDED:
        return _extended(name, keep_underscores)
    options = documents.Options(keep_underscores=keep_underscores)
    if name == "bats":
        return _bats(options)
    found = documents.load(SHIPPED[name], options)
    if name in EXTENDED.values():
        return RelationSet((additions.annotated(r, code) for code, r in found.items()), name)
    return RelationSet(found.values(), name)


def _bats(options: documents.Options) -> RelationSet:
    name, path = "bats", bats.locate()
    found = documents.load(path, options)
    # The checksum was taken with spaces for underscores.
    usual = documents.load(path, documents.Options()) if options.keep_underscores else found
    if usual.checksum != bats.CHECKSUM:
        name = f"{found.name} (not BATS 3.0)"
        warn(f"The pairs in {path} differ from those of BATS 3.0. Results are labelled {name!r}.")
    return RelationSet(found.values(), name)


def _extended(name: str, keep_underscores: bool) -> RelationSet:
    base, extension = (load(part, keep_underscores) for part in parts(name))
    if base.name != "bats":  # the cross pairs were judged for BATS's own words
        return join(base, extension)
    joined = join(base, extension, name)
    if name == "extended-bats-0.1":
        return joined
    return RelationSet(
        (additions.with_cross_pairs(r, keep_underscores=keep_underscores) for r in joined.values()),
        name,
    )
