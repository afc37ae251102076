"""A verdict from 13 layers and four rungs, beside one layer's `heldout` in relin 0.1.0.

The baseline is that release's own code, taken from git. Both sides score all 40 relations in
RoBERTa on one core, with their default controls, from cached vectors and no cached result.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import Result

RELEASE = "007cf13"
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
    """The second baseline leaves out the three draws of noise that `score` runs by default."""
    with tempfile.TemporaryDirectory() as folder:
        old, caches = Path(folder, "old"), Path(folder, "caches")
        old.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "relin", "data"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=old, check=True)
        ours = _measure(ROOT, caches / "new", "diagnose(relations, 'roberta')")
        for case, controls in [("with its noise", "'noise'"), ("alone", "()")]:
            call = f"score(relations, 'roberta', 'heldout', controls={controls})"
            theirs = _measure(old, caches / "old", call)
            baseline = {f"baseline_{key}": value for key, value in theirs.items()}
            yield {"work": "ladder", "case": case} | ours | baseline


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
