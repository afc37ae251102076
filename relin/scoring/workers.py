"""Compute tasks here, on this machine's cores, or on a Dask cluster.

Every task runs on one BLAS thread. So the cores are not oversubscribed, and the order of the
arithmetic, and with it the result, does not depend on the number of workers.
"""

import os
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from pickle import PicklingError

from threadpoolctl import threadpool_limits

from relin import processes, progress
from relin.errors import RelinError
from relin.scoring import cluster
from relin.scoring.finished import Finished
from relin.scoring.tasks import Failure, Outcome, Task, Work

FEW_TASKS = 4  #: up to this many take less time than starting the workers


def finish(tasks: list[Task], *, jobs: int, scheduler: str | None) -> dict[str, Outcome]:
    """The outcome of each task, by its key. What is computed is cached at once."""
    cache, outcomes, pending = Finished(), dict[str, Outcome](), []
    for key, task in {task.key: task for task in tasks}.items():
        if record := cache.read(task):
            outcomes[key] = record
        else:
            pending.append(task)
    pending.sort(key=lambda task: -len(task.subject.pairs))  # leave no long one for last
    if scheduler:
        done = cluster.compute(pending, scheduler)
    elif jobs == 1 or len(pending) <= FEW_TASKS:
        done = _here(pending)
    else:
        done = _on_cores(pending, jobs)
    for task, outcome in progress.bar(done, "scoring", len(pending), unit=" tasks", delay=2):
        outcomes[task.key] = outcome
        if not isinstance(outcome, Failure):
            cache.write(task, outcome)
    return outcomes


def _run(work: Work | Failure) -> Outcome:
    return work if isinstance(work, Failure) else work.run()


def _here(tasks: list[Task]) -> Iterator[tuple[Task, Outcome]]:
    with threadpool_limits(1):
        for task in tasks:
            yield task, _run(task.work())


def _numbered(number: int, work: Work | Failure) -> tuple[int, Outcome]:
    return number, _run(work)


def _on_cores(tasks: list[Task], jobs: int) -> Iterator[tuple[Task, Outcome]]:
    from joblib import Parallel, delayed, parallel_config

    left = dict(enumerate(tasks))
    start_up = {"initializer": processes.follow, "initargs": (os.getpid(),)}
    with parallel_config("loky", inner_max_num_threads=1, **start_up):
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        calls = (delayed(_numbered)(number, task.work()) for number, task in enumerate(tasks))
        try:
            for number, outcome in pool(calls):
                yield left.pop(number), outcome
        except PicklingError:
            raise RelinError(
                "A measure cannot be sent to another process, since it holds something that "
                "cannot be pickled, such as an open file. Run it with jobs=1."
            ) from None
        except BrokenExecutor:
            died = Failure("a worker died, perhaps out of memory; rerun with fewer jobs to resume")
            for task in left.values():
                yield task, died
