"""The largest inputs that book/limits.md allows, on noise. Each case runs in a process of its own.

A case's `seconds` are processor time, which other work on the machine disturbs less than the
clock. A sweep runs on one thread, so on an idle machine the two agree.
"""

import os
import tempfile
import time
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import relin
from benchmarks import baselines, cases
from benchmarks.cases import Result

DIM = 100
TAILS_OF_A_HEAD, HEADS_TO_A_TAIL = 10, 4  #: so 10,000 heads meet all three limits at once


def _timed(work: Callable[[], Any]) -> Result:
    """With an empty cache, so that nothing is merely read."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RELIN_CACHE"] = folder
        start = time.process_time()
        try:
            result = cases.timed(work)
        except relin.SweepError as error:
            if "MemoryError" in str(error):  # a sweep reports it as the failure of one task
                raise MemoryError from error
            raise
        return result | {"seconds": time.process_time() - start, "wall_seconds": result["seconds"]}


def least_squares(heads: np.ndarray, tails: np.ndarray, new_heads: np.ndarray) -> np.ndarray:
    """A predictor such as a user would write."""
    return new_heads @ np.linalg.solve(heads.T @ heads, heads.T @ tails)


def score(name: str, heads: int) -> Result:
    """One measure, without controls, on a relation whose heads have tails drawn at random."""
    rng = np.random.default_rng(0)
    pairs = [
        (f"h{head}", f"t{tail}")
        for head in range(heads)
        for tail in rng.choice(heads // HEADS_TO_A_TAIL, TAILS_OF_A_HEAD, replace=False)
    ]
    relation = relin.Relation("large", pairs)
    vectors = baselines.vectors_of(relation, relin.load_embedder(f"random:{DIM}"))
    measure = relin.Measure.from_predictor(least_squares) if name == "predictor" else name
    result = _timed(lambda: relin.score(relation, vectors, measure, controls=())["value"][0])
    return result | {"size": heads}


def candidates(count: int, relations: int = 40, heads: int = 50, dim: int = 300) -> Result:
    """3CosAdd and LRCos on relations of BATS's size, with `count` more words to rank.

    Noise is drawn for each word of each task, which is slow, so only one relation gets the control.
    Tasks run one after another, so the peak is the same.
    """
    listed = [
        relin.Relation(f"r{r}", [(f"h{r}.{n}", f"t{r}.{n}") for n in range(heads)])
        for r in range(relations)
    ]
    others = [f"word{n}" for n in range(count)]
    words = [*others, *(word for relation in listed for word in relation.words)]
    rows = np.random.default_rng(0).standard_normal((len(words), dim), dtype=np.float32)
    vectors, measures = dict(zip(words, rows, strict=True)), ["3cosadd", "lrcos"]

    def work() -> int:
        relin.score(listed[0], vectors, measures, candidates=others, control_seeds=1)
        return len(relin.score(listed, vectors, measures, candidates=others, controls=()))

    return _timed(work) | {"size": count}


def threads(repeats: int = 3) -> Result:
    """`relin.fit` with a thread for each core and with one, interleaved. The best of each.

    Here `wall_seconds` decide, since threads add to the processor time even when they help.
    """
    relation = cases.relation_of(cases.MERGED)
    vectors = baselines.vectors_of(relation, relin.load_embedder("roberta"))

    def fit(limit: int | None) -> Result:
        with threadpool_limits(limit):
            return _timed(lambda: relin.fit(relation, vectors).error)

    sides = {"default": os.cpu_count(), "one": 1}
    runs = [{side: fit(limit) for side, limit in sides.items()} for _ in range(repeats)]
    by_clock = itemgetter("wall_seconds")
    return {side: min((run[side] for run in runs), key=by_clock) for side in sides}
