"""`relin cache`: list what the cache holds, and trim it.

Trimming is safe beside a running job, which computes again whatever it finds gone. Only finished
entries are removed, so no job loses the folder that it is writing to.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

import pandas as pd

from relin.costs import UNITS, size
from relin.errors import RelinError, one_of
from relin.storage import cache_root, owners

DAY = 24 * 3600
DOWNLOADS, SHARED = "downloads", "(no one model)"
#: By folder, the kind of file that a listing names.
KINDS = {
    "vectors": "vectors",
    "tables": "parsed files",
    "scores": "scores",
    "decoding": "maps",
    DOWNLOADS: DOWNLOADS,
    **dict.fromkeys(["neighbours", "tokens", "vocabularies"], "words"),
    "runs": "notebooks",
    **dict.fromkeys(["traits", "digests"], "notes"),
}
HEX = "[0-9a-f]{32,64}"
#: Within those folders, the paths that relin writes. Any other file is not its to remove.
OWN = re.compile(
    rf"({HEX}/)*({HEX}\.(json|npz|vectors|[-\w]+\.npy)|\.{HEX}\.part)"
    rf"|({HEX}/)+(output\.pkl(\.[-\w]+)?|vectors\.npy|subwords\.npy|words\.json|table\.json)"
)
#: A file that may still be in the writing: relin's own, or joblib's.
SCRATCH = r"\.part$|output\.pkl\.[-\w]+$"
COLUMNS = ["path", "models", "revision", "kind", "bytes", "used"]


def contents() -> pd.DataFrame:
    """A row for each file that relin keeps, with the time at which it was last `used`."""
    return pd.DataFrame(_files(), columns=COLUMNS).astype({"bytes": int, "used": float})


def trim(
    models: Sequence[str] = (), older_than: float | None = None, max_size: str | None = None
) -> pd.DataFrame:
    """Remove files, and return their rows. Downloads stay.

    `models` limits it to theirs. Of those files, it removes any that were not used for `older_than`
    days, and the least recently used until the rest fit in `max_size`. With neither, all go.
    """
    limit = None if max_size is None else _bytes_of(max_size)
    if older_than is not None and not older_than >= 0:
        raise RelinError(f"Expected a number of days, 0 or more, got {older_than!r}.")
    files = of_models(contents(), models).sort_values("used", ascending=False, kind="stable")
    files = files[files["kind"] != DOWNLOADS]
    age = (time.time() - files["used"]) / DAY
    is_doomed = pd.Series(older_than is None and limit is None, files.index)
    if older_than is not None:
        is_doomed |= age > older_than
    if limit is not None:
        is_doomed |= files["bytes"].cumsum() > limit
    is_doomed &= (age > 1) | ~files["path"].astype(str).str.contains(SCRATCH)
    return files.loc[[row for row, path in files["path"][is_doomed].items() if _removed(path)]]


def of_models(files: pd.DataFrame, models: Sequence[str]) -> pd.DataFrame:
    """The rows of these models, or with none all rows."""
    known = sorted({name for names in files["models"] for name in names})
    if models and not known:
        raise RelinError(f"The cache holds nothing of {models[0]!r}, or of any other model.")
    wanted = {one_of("model in the cache", model, known) for model in models}
    return files[[bool(wanted & set(names)) for names in files["models"]]] if wanted else files


def to_text(files: pd.DataFrame) -> str:
    """The sizes by model and kind, the largest model first."""
    if files.empty:
        return f"The cache {cache_root()} holds nothing."
    files = files.assign(
        model=[", ".join(names) or SHARED for names in files["models"]],
        revision=files["revision"].str[:7],
    )
    by_model = files.groupby(["model", "revision"])
    table = files.pivot_table("bytes", ["model", "revision"], "kind", "sum")
    table["total"] = by_model["bytes"].sum()
    table = table.sort_values("total", ascending=False).map(size, na_action="ignore").fillna("–")
    table["last used"] = by_model["used"].max().map(_day)
    listing = table.rename_axis(columns=None).reset_index().to_string(index=False)
    return f"{listing}\n{size(files['bytes'].sum())} in {cache_root()}"


def _files() -> Iterator[tuple]:
    root, named = cache_root(), owners()
    for folder in sorted(root.glob("*")):
        if not (kind := KINDS.get(folder.name)):
            continue
        for path in folder.rglob("*"):  # which enters no linked folder within
            inside = path.relative_to(folder)
            if kind != DOWNLOADS and not OWN.fullmatch(inside.as_posix()):
                continue
            with suppress(OSError):  # another run has just moved or removed it
                if S_ISREG((stat := path.lstat()).st_mode):
                    own = named.get(inside.parts[0], [])
                    names, revision = [each.name for each in own], own[0].revision if own else ""
                    used = max(stat.st_atime, stat.st_mtime)
                    yield path, names, revision, kind, stat.st_size, used


def _removed(path: Path) -> bool:
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    if path.name == "output.pkl":  # joblib gives each entry a folder
        with suppress(OSError):
            path.parent.rmdir()
    return True


def _day(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


def _bytes_of(text: str) -> float:
    units = {unit.lower(): each for unit, each in UNITS.items()}
    units |= {unit[0]: each for unit, each in units.items()}
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(text).strip().lower())
    if not match or (match[2] not in units and float(match[1])):
        raise RelinError(f"Expected a size with its unit, such as 500MB or 20GB, got {text!r}.")
    return float(match[1]) * units.get(match[2], 0)
