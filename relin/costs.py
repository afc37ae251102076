"""Say what memory and disk some work will take, and refuse work that cannot fit."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from relin.errors import RelinError, warn
from relin.options import Options, option
from relin.progress import say
from relin.storage import cache_root

LARGE_BYTES = 2**30  #: Work that takes less disk is not announced.
#: So little goes ahead on a full disk, and is held in memory.
SMALL_BYTES = 2**28
BATCH_BYTES = 2**29  #: at most, the states of a batch of texts and a shard that waits to be written
UNITS = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "kB": 10**3, "B": 1}
#: Linux lists this process's control groups in the first, and keeps their limits under the second.
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: By controller, which cgroup v2 leaves empty: the files with a group's limit and its use, and
#: how the names of its totals start in memory.stat.
MEMORY_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


@dataclass(frozen=True, kw_only=True)
class DryRun(Options):
    """Cost."""

    dry_run: bool = option(False, "Give only the memory and the disk that the run should take.")


class Cost(NamedTuple):
    """What is expected of the work on one model."""

    model: str
    memory: float  #: the peak in bytes, of all processes together and without a GPU's
    disk: float  #: the bytes that the cache gains
    note: str = ""

    def __str__(self) -> str:
        figures = f"{size(self.memory)} of memory and {size(self.disk)} of disk"
        return f"{self.model}: about {figures}. {self.note}".strip()


def announce(costs: Sequence[Cost], remedy: str, dry_run: bool) -> pd.DataFrame:
    """Say the costs if they are large, and refuse work that cannot fit. A dry run only warns."""
    disk = sum(cost.disk for cost in costs)
    if not dry_run and disk > LARGE_BYTES:
        for cost in costs:
            say(str(cost))
    if shortage := _shortage(costs, disk):
        if not dry_run:
            raise RelinError(f"{shortage} {remedy}")
        warn(f"{shortage} {remedy}")
    return pd.DataFrame(costs, columns=Cost._fields)


def to_text(table: pd.DataFrame) -> str:
    return "\n".join(str(Cost(*row)) for row in table.itertuples(index=False))


def _shortage(costs: Sequence[Cost], disk: float) -> str:
    for cost in costs:
        if cost.memory > (room := used_memory() + free_memory()):
            return (
                f"The work on {cost.model} needs about {size(cost.memory)} of memory, and "
                f"{size(room)} can be had."
            )
    if disk > SMALL_BYTES and disk > (room := free_disk()):
        return (
            f"The work needs about {size(disk)} of disk, and {cache_root()} has {size(room)} free. "
            "Make room with `relin cache`, or set RELIN_CACHE to a folder on another disk."
        )
    return ""


def used_memory() -> int:
    return psutil.Process().memory_info().rss


def free_memory() -> int:
    """The bytes that this process can still take, within any limit of its container or job."""
    return min([psutil.virtual_memory().available, *_room_in_groups()])


def _room_in_groups() -> Iterator[int]:
    """Yield the bytes left under the limit of each control group that holds this process."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in MEMORY_FILES:
            continue
        limit, used, total = MEMORY_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (GROUPS / controller / each for each in [own, *own.parents]):
            # A container sees only some of these folders, and a group with no limit says "max".
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # Linux gives up its cache of files when the memory is needed.
                cached = [stat.get(f"{total}{kind}_file", 0) for kind in ("active", "inactive")]
                yield max(room + sum(map(int, cached)), 0)


def free_disk() -> int:
    root = cache_root().absolute()
    return shutil.disk_usage(next(path for path in [root, *root.parents] if path.exists())).free


def size(count: float) -> str:
    """Bytes as people say them: "1.3 GB"."""
    unit = next((unit for unit, each in UNITS.items() if count >= each), "B")
    value = count / UNITS[unit]
    return f"{value:.{int(value < 9.95 and unit != 'B')}f} {unit}"
