"""Measure relin beside its baselines: python -m benchmarks.run [GROUP ...]

It needs BATS, and takes about two hours on two cores. Each group replaces its own rows of
data/benchmarks.csv, from which the book's page on speed computes the ratios.
"""

import argparse
import multiprocessing
import os
import platform
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pandas as pd

import relin
from benchmarks import cases, large, verdicts
from benchmarks import extraction as extracting
from benchmarks import limits as largest
from benchmarks.cases import MERGED, Result
from benchmarks.jacobians import jacobians
from benchmarks.refusal import refusals
from relin.storage import DATA

PATIENCE = 120  #: seconds after which a baseline counts as unfinished
MEMORY = 16 * 2**30  #: likewise, in bytes of address space
LIMITS_MEMORY = 4 * 2**30  #: the cap on the group `limits`, twice its largest target
SET_UP = 5  #: seconds allowed for a process to start and read its vectors
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROWING = ["L06", MERGED, f"{MERGED}+L09", f"{MERGED}+L09+L01+L02+L04"]
LARGEST = "+".join([*(f"L{n:02}" for n in range(1, 11)), "E01", "E02"])


def _child(pipe: Connection, case: Callable[..., Result], arguments: tuple, memory: int) -> None:
    warnings.simplefilter("ignore")
    if memory and sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    try:
        result = case(*arguments)
    except MemoryError:
        result = {}
    unit = 2**20 if sys.platform == "darwin" else 2**10
    pipe.send(result | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit})


def isolated(
    case: Callable[..., Result], *arguments: Any, limit: float | None = None, memory: int = MEMORY
) -> Result:
    """Run a case in a new process. A `limit` in seconds also brings the cap on `memory`.

    A case that passes the first returns only `stopped_after`, and the second only `peak_mb`.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    cap, wait = (memory, limit + SET_UP) if limit else (0, None)
    process = context.Process(target=_child, args=(theirs, case, arguments, cap))
    process.start()
    theirs.close()
    result = ours.recv() if ours.poll(wait) else {"stopped_after": limit}
    process.kill()
    process.join()
    return result


def row(work: str, case: str, ours: Result, baseline: Result | None = None) -> Result:
    theirs = {f"baseline_{key}": value for key, value in (baseline or {}).items() if key != "size"}
    return {"work": work, "case": case} | ours | theirs


def dense() -> Iterator[Result]:
    for code in relin.load_relations("bats"):
        baseline = isolated(cases.solve, "dense", code, "roberta", limit=PATIENCE)
        yield row("dense", code, isolated(cases.solve, "lp", code, "roberta"), baseline)


def merged() -> Iterator[Result]:
    for model in ["roberta", "random:300", "random:768"]:
        baseline = isolated(cases.solve, "plain", MERGED, model, limit=PATIENCE)
        yield row("merged", model, isolated(cases.solve, "lp", MERGED, model), baseline)


def scaling() -> Iterator[Result]:
    for model in ["roberta", "random:300", "random:768"]:
        results = {
            codes: isolated(cases.solve, "lp", codes, model) for codes in [*GROWING, LARGEST]
        }
        yield from (row("scaling", model, result) for result in results.values())
        yield row("tenfold", model, results[LARGEST], results[MERGED])


def exact() -> Iterator[Result]:
    for code in ["E02", "E04", "E05", "E06", "E07", "E08", "E09", "E10", "L04", "L05", "L10"]:
        baseline = isolated(cases.solve, "scs", code, "roberta", limit=PATIENCE)
        yield row("scs", code, isolated(cases.solve, "exact", code, "roberta"), baseline)


def minute() -> Iterator[Result]:
    for code in relin.load_relations("extension").select("Lexicographic"):
        yield row("minute", code, isolated(cases.solve, "exact", code, "roberta", "extended-bats"))


def extraction() -> Iterator[Result]:
    for model in ["roberta", "modernbert"]:
        found = isolated(extracting.encoder, model)
        for work, ours, baseline in [
            ("encode", "one layer", "encode"),
            ("multiply", "one layer", "multiply"),
            ("layers", "all layers", "one layer"),
            ("low layer", "first third", "one layer"),
        ]:
            measured = {"seconds": found[ours], "peak_mb": found["peak_mb"]}
            yield row(work, model, measured, {"seconds": found[baseline]})
    for model in [large.GPT2, SMOL]:
        found = isolated(extracting.decoder, model)
        measured = {"seconds": found["ours"], "peak_mb": found["peak_mb"], "value": found["value"]}
        yield row("plain loop", model, measured, {"seconds": found["plain"]})


def memory() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        isolated(large.save_random, model := Path(folder, "thin"), large.THIN, "float32")
        yield from verdicts.memory(model)


def caches() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        cases.write_vectors(path := Path(folder, "vectors.txt"))
        first, second = isolated(cases.use_vectors, path), isolated(cases.use_vectors, path)
    yield row("vector file", "400,000 × 300", second, first)
    yield row("torch", "relin score bats -m roberta", cases.cached_score())


def limits() -> Iterator[Result]:
    capped = partial(isolated, limit=2 * PATIENCE, memory=LIMITS_MEMORY)
    error = capped(largest.score, "error", 10_000)
    for name in ["heldout", "cosine", "offset", "predictor"]:
        yield row("largest", name, capped(largest.score, name, 10_000), error)
    for name in ["ocs", "pcs", "3cosadd", "lrcos"]:
        many, few = capped(largest.score, name, 10_000), capped(largest.score, name, 1000)
        yield row("heads", name, many, few)
    many, none = capped(largest.candidates, 100_000), capped(largest.candidates, 0)
    yield row("candidates", "100,000 on 40 relations", many, none)
    found = capped(largest.threads)
    default, one = found.pop("default", {}), found.pop("one", {})
    yield row("threads", MERGED, default | found, one)


GROUPS = {
    group.__name__: group
    for group in (extraction, merged, scaling, exact, minute, dense, caches)
    + (limits, refusals, verdicts.verdicts, jacobians, memory, large.books)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--csv", type=Path, default=DATA / "benchmarks.csv")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {unknown.pop()!r}")
    # In a process of its own, since a child would inherit this one's peak memory.
    if {*arguments.groups} & {"merged", "scaling", "exact", "dense"} or not arguments.groups:
        isolated(cases.fill_cache)
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    for name in arguments.groups or GROUPS:
        rows = []
        for found in GROUPS[name]():
            rows.append({"group": name} | found | {"machine": machine})
            print(found, flush=True)
        old = pd.read_csv(arguments.csv) if arguments.csv.exists() else pd.DataFrame({"group": []})
        table = pd.concat([old[old["group"] != name], pd.DataFrame(rows)])
        table.to_csv(arguments.csv, index=False, float_format="%.8g")


if __name__ == "__main__":
    main()
