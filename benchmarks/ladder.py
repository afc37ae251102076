"""A verdict from 13 layers, beside that of relin 0.2.0 and beside one layer's `heldout` in 0.1.0.

A baseline is that release's own code, taken from git. Each side scores all 40 relations in RoBERTa
on one core, with its default controls, from cached vectors and neighbours, and no cached score.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import Result

DIAGNOSE = "diagnose(relations, 'roberta')"
#: By case, the release and the call. "alone" leaves out the noise that `score` runs by default.
BASELINES = {
    "with its noise": ("007cf13", "score(relations, 'roberta', 'heldout')"),
    "alone": ("007cf13", "score(relations, 'roberta', 'heldout', controls=())"),
    "by the AUC": ("cdc08da", DIAGNOSE),
}
ROOT = Path(__file__).parents[1]
RESULTS = ("scores", "cells")  #: the cache's folder of finished work, now and then
SCRIPT = """
import resource, sys, time
import relin
relations = relin.load_relations("extended-bats")
start = time.process_time()
relin.{call}
unit = 2**20 if sys.platform == "darwin" else 2**10
print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit)
"""


def ladder() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        ours = _measure(ROOT, Path(folder, "cache"), DIAGNOSE)
        for case, (release, call) in BASELINES.items():
            (old := Path(folder, release)).mkdir(exist_ok=True)
            unpack(release, old)
            theirs = _measure(old, old / "cache", call)
            baseline = {f"baseline_{key}": value for key, value in theirs.items()}
            yield {"work": "ladder", "case": case} | ours | baseline


def unpack(revision: str, folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)


def _measure(code: Path, cache: Path, call: str) -> Result:
    """A cache's first run computes the vectors, and is not counted."""
    command = [sys.executable, "-c", SCRIPT.format(call=call)]
    environment = os.environ | {"RELIN_CACHE": str(cache), "PYTHONPATH": str(code)}
    if not cache.exists():
        subprocess.check_output(command, cwd=code, env=environment)
    for name in RESULTS:
        shutil.rmtree(cache / name, ignore_errors=True)
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds, peak = subprocess.check_output(command, cwd=code, env=environment).split()[-2:]
    return {"seconds": float(seconds), "peak_mb": float(peak)}
