"""Compute cells here, on this machine's cores, or on a Dask cluster.

Every cell runs on one BLAS thread. So the cores are not oversubscribed, and the order of the
arithmetic, and with it the result, does not depend on the number of workers.
"""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from itertools import islice
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from relin.errors import RelinError
from relin.scoring.cells import Cell, Outcome, Task
from relin.storage import read_json, write_json

FEW_CELLS = 4  #: up to this many take less time than starting the workers
CONNECT_SECONDS, WORKER_SECONDS = 10, 300

Finished = Iterator[tuple[Cell, Outcome]]


def finish(cells: list[Cell], *, jobs: int, scheduler: str | None) -> dict[Path, Outcome]:
    """The outcome of each cell, by its path. What is computed is cached at once."""
    distinct = {cell.path: cell for cell in cells}
    outcomes = {path: found for path in distinct if (found := read_json(path))}
    pending = [cell for path, cell in distinct.items() if path not in outcomes]
    pending.sort(key=lambda cell: -len(cell.subject.data.pairs))  # leave no long one for last
    if scheduler:
        finished = _on_cluster(pending, scheduler)
    elif jobs == 1 or len(pending) <= FEW_CELLS:
        finished = _here(pending)
    else:
        finished = _on_cores(pending, jobs)
    for cell, outcome in tqdm(finished, "scoring", len(pending), unit=" cells", delay=2):
        outcomes[cell.path] = outcome
        if not isinstance(outcome, str):
            write_json(cell.path, outcome)
    return outcomes


def _here(cells: list[Cell]) -> Finished:
    with threadpool_limits(1):
        for cell in cells:
            yield cell, cell.task().run()


def _numbered(number: int, task: Task) -> tuple[int, Outcome]:
    return number, task.run()


def _on_cores(cells: list[Cell], jobs: int) -> Finished:
    from joblib import Parallel, delayed, parallel_config

    left = dict(enumerate(cells))
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        tasks = (delayed(_numbered)(number, cell.task()) for number, cell in enumerate(cells))
        try:
            for number, outcome in pool(tasks):
                yield left.pop(number), outcome
        except BrokenExecutor:
            for cell in left.values():
                yield cell, "a worker died, perhaps out of memory; rerun with fewer jobs to resume"


def _single_threaded(task: Task) -> Outcome:
    threadpool_limits(1)  # not restored: the worker's other threads are in cells too
    return task.run()


def _on_cluster(cells: list[Cell], address: str) -> Finished:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise RelinError("A scheduler needs Dask: install relin with its extra [dask].") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RelinError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise RelinError(f"The scheduler at {address!r} has no workers.") from None
        waiting, done = iter(cells), as_completed(loop=client.loop)
        running: dict[object, Cell] = {}

        def top_up() -> None:
            """Keep the workers busy, without sending all the vectors at once."""
            room = max(2 * sum(client.nthreads().values()), 2) - len(running)
            for cell in islice(waiting, max(room, 0)):
                future = client.submit(_single_threaded, cell.task(), pure=False)
                running[future] = cell
                done.add(future)

        top_up()
        for future in done:
            cell = running.pop(future)
            try:
                outcome = future.result()
            except Exception as error:  # such as a cell that killed every worker it reached
                outcome = f"{type(error).__name__}: {error}"
            yield cell, outcome
            try:
                top_up()
            except Exception as error:  # Dask has no one class for a scheduler that is gone
                for cell in [*running.values(), *waiting]:
                    yield cell, f"the scheduler was lost ({type(error).__name__}); rerun to resume"
                return
