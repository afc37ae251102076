"""Verdicts beside those of relin 0.2, whose own code is taken from git.

Each case is a script that both run in a process of their own, on one thread. Its seconds are the
processor's, so that other work on the machine counts for little.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.cases import Result

ROOT, RELEASE = Path(__file__).parents[1], "fde95a4"
SCRIPT = """
import resource, sys, time
import numpy as np
import relin, relin.cli
{set_up}
start = {start}
{call}
unit = 2**20 if sys.platform == "darwin" else 2**10
print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)
"""
FORTY = "relations = relin.load_relations('extended-bats')"
RANDOM = """
relations = relin.Relation('r', [(f'h{{n}}', f't{{n}}') for n in range({heads})])
model = relations.words, np.random.default_rng(0).standard_normal((2 * {heads}, 300), 'f4')
"""
README = "relin.cli.main(['diagnose', 'book/past.csv', '-m', 'roberta', '--jobs', '1'])"


def verdicts() -> Iterator[Result]:
    """The README's command from an empty cache, and then verdicts from cached vectors."""
    with _both() as sides:
        yield _row("README", *(measure(*side, README, start="0") for side in sides))
        call = "relin.diagnose(relations, 'roberta')"
        yield _row("40 relations", *(_cached(*side, call, FORTY) for side in sides))
        for name, side in zip(["growth", "growth in 0.2"], sides, strict=True):
            call = "relin.diagnose(relations, model)"
            many, few = (measure(*side, call, RANDOM.format(heads=n)) for n in (1000, 100))
            yield _row(name, many, few)


def memory(model: Path) -> Iterator[Result]:
    """40 verdicts in a model with a 7B one's shape. Both hold one layer at a time, so five do."""
    with _both() as sides:
        found = []
        for code, cache in sides:
            call = f"relin.diagnose(relations, {str(model)!r}, layers=[0, 8, 16, 24, 32])"
            found.append(_cached(code, cache, call, FORTY))
            shutil.rmtree(cache)
        yield _row("7B", *found)


def unpack(revision: str, folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)


def measure(
    code: Path, cache: Path, call: str, set_up: str = "", start: str = "time.process_time()"
) -> Result:
    command = [sys.executable, "-c", SCRIPT.format(call=call, set_up=set_up, start=start)]
    environment = os.environ | {"RELIN_CACHE": str(cache), "PYTHONPATH": str(code)}
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds, peak = subprocess.check_output(command, cwd=code, env=environment).split()[-2:]
    return {"seconds": float(seconds), "peak_mb": float(peak)}


def _cached(code: Path, cache: Path, call: str, set_up: str) -> Result:
    """The first run computes the vectors and neighbours, and is not counted. No score is kept."""
    measure(code, cache, call, set_up)
    shutil.rmtree(cache / "scores")
    return measure(code, cache, call, set_up)


@contextmanager
def _both() -> Iterator[list[tuple[Path, Path]]]:
    """The code and an empty cache, of this checkout and of the release."""
    with tempfile.TemporaryDirectory() as folder:
        (old := Path(folder, RELEASE)).mkdir()
        unpack(RELEASE, old)
        yield [(ROOT, Path(folder, "cache")), (old, old / "cache")]


def _row(case: str, ours: Result, baseline: Result) -> Result:
    theirs = {f"baseline_{key}": value for key, value in baseline.items()}
    return {"work": "verdicts", "case": case} | ours | theirs
