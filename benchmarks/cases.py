"""What is timed. Each case runs in a process of its own, and returns its seconds and its value."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import relin
from benchmarks import baselines

Result = dict[str, Any]
MERGED = "L03+L06"


def timed(work: Callable[[], Any]) -> Result:
    start = time.perf_counter()
    value = work()
    return {"seconds": time.perf_counter() - start, "value": value}


def relation_of(codes: str, source: str = "bats") -> relin.Relation:
    """The union of some relations, such as "L03+L06"."""
    relations = relin.load_relations(source)
    return relin.Relation(codes, [p for code in codes.split("+") for p in relations[code].pairs])


def solve(solver: str, codes: str, model: str, source: str = "bats") -> Result:
    """From vectors in memory to the error, on one thread."""
    from threadpoolctl import threadpool_limits

    relation = relation_of(codes, source)
    vectors = baselines.vectors_of(relation, relin.load_embedder(model))
    if solver == "scs":
        import cvxpy  # noqa: F401  (its import is not part of the time)
    solvers: dict[str, Callable[[], Any]] = {
        "lp": lambda: relin.fit(relation, vectors),
        "exact": lambda: relin.fit(relation, vectors, "exact", gap=0.01, time_limit=60),
        "dense": lambda: baselines.dense_lp(relation, vectors),
        "plain": lambda: baselines.plain_generation(relation, vectors),
        "scs": lambda: baselines.scs(relation, vectors, tolerance=1e-3),
    }
    with threadpool_limits(1):
        relin.fit(relin.Relation("warm-up", [("a", "x"), ("b", "x"), ("b", "y")]), "random:4")
        result = timed(solvers[solver])
    if isinstance(fit := result["value"], relin.Fit):
        result |= {"value": fit.error, "gap": 1 - fit.lower_bound / fit.error if fit.error else 0}
    return result | {"size": relation.n_unrelated}


def write_vectors(path: Path, words: int = 400_000, dim: int = 300) -> None:
    """A file of GloVe's size and format. Its rows repeat, which a parser cannot tell."""
    block = np.random.default_rng(0).standard_normal((1000, dim))
    rows = [" ".join(f"{number:.5f}" for number in row) for row in block]
    with path.open("w") as file:
        file.write(f"{words} {dim}\n")
        file.writelines(f"word{n} {rows[n % 1000]}\n" for n in range(words))


def use_vectors(path: Path) -> Result:
    os.environ["RELIN_CACHE"] = str(path.parent / "cache")
    words = [f"word{n}" for n in range(0, 400_000, 40)]
    return timed(lambda: float(relin.load_embedder(path).embed(words).sum()))


def cached_score() -> Result:
    """The value is the number of torch's modules that the command imported."""
    command = [sys.executable, "-X", "importtime", "-m", "relin", "score", "bats", "-m", "roberta"]

    def run() -> int:
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return sum(line.split("|")[-1].strip().startswith("torch") for line in log.splitlines())

    run()
    return timed(run)


def fill_cache() -> Result:
    words = [
        w for relation in relin.load_relations("extended-bats").values() for w in relation.words
    ]
    return timed(lambda: len(relin.load_embedder("roberta").embed(words)))
