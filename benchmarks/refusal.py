"""How long `relin score` takes to refuse a huge relation file, beside its start-up."""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MEGABYTES = 500
PATIENCE = 60  #: seconds after which the command is stopped
MEMORY = 4 * 2**30  #: its cap, in bytes of address space
REPEATS = 3  #: the quickest counts


def refusals() -> Iterator[dict[str, Any]]:
    """A row for a CSV file and for its zip. The baseline is `relin --version`."""
    with tempfile.TemporaryDirectory() as folder:
        table, archive = Path(folder, "pairs.csv"), Path(folder, "pairs.zip")
        _write_pairs(table)
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            packed.write(table, table.name)
        for case, path in [
            (f"{MEGABYTES} MB CSV", table),
            (f"{MEGABYTES} MB CSV in a zip", archive),
        ]:
            ours = _best(["score", str(path), "-m", "random:100"], expected="the limit is")
            start_up = _best(["--version"], expected="relin")
            baseline = {f"baseline_{key}": value for key, value in start_up.items()}
            yield {"work": "refusal", "case": case} | ours | baseline


def _write_pairs(path: Path) -> None:
    """All are distinct, so that dropping repeats cannot bring them within the limits."""
    block = "".join(f"head#_{n},tail#_{n}\n" for n in range(10_000))
    with path.open("w", encoding="utf-8") as file:
        written, blocks = file.write("head,tail\n"), 0
        while written < MEGABYTES * 10**6:
            written += file.write(block.replace("#", str(blocks)))
            blocks += 1


def _best(arguments: list[str], expected: str) -> dict[str, float]:
    runs = []
    for _ in range(REPEATS):
        runs.append(_run(arguments, expected))
        if "stopped_after" in runs[-1]:
            return runs[-1]
    return min(runs, key=lambda run: run["seconds"])


def _cap_memory() -> None:
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


def _run(arguments: list[str], expected: str) -> dict[str, float]:
    """The command's seconds and peak memory, or when it ran out of either."""
    # Each thread of a numerical library reserves address space, which the cap would count.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "relin", *arguments],
            stdout=log,
            stderr=log,
            env=environment,
            preexec_fn=_cap_memory,
        )
        alarm = threading.Timer(PATIENCE, process.kill)
        alarm.start()
        _, status, usage = os.wait4(process.pid, 0)  # unlike `wait`, it gives the peak memory
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        alarm.cancel()
        alarm.join()
        log.seek(0)
        output = log.read()
    peak = {"peak_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)}
    if seconds >= PATIENCE or "MemoryError" in output:
        return {"stopped_after": seconds} | peak
    if expected not in output:
        raise RuntimeError(f"Expected {expected!r} from relin {arguments}, got: {output[-1000:]}")
    return {"seconds": seconds} | peak
