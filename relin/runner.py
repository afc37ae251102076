"""The runner: it finds which tasks are cached, and computes the rest here, on cores or on Dask.

`score`, `sweep`, `diagnose` and `lre` differ only in what their tasks compute. Each result is
cached as it arrives, so an interrupted run resumes.
"""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pickle import PicklingError
from typing import Any, NamedTuple, Protocol

from threadpoolctl import threadpool_limits

from relin import progress
from relin.errors import RelinError, SweepError, complete, warn  # noqa: F401
from relin.options import OneSeed, Seeds  # noqa: F401
from relin.parallel import Workers, follow
from relin.storage import Owner, digest, recall, remember

FEW_TASKS = 4  #: up to this many light ones take less time than starting the workers
CONNECT_SECONDS, WORKER_SECONDS, POLL_SECONDS = 10, 300, 2  #: of a Dask cluster
PARENT_SECONDS = 0.5  #: how often a child process looks for its parent


class Failure(NamedTuple):
    """Why one task has no result. It is returned and not raised, so that the others go on."""

    cause: str

    @classmethod
    def of(cls, error: Exception, where: str) -> "Failure":
        """The failure for an error. One that is not relin's own is blamed on `where`."""
        if isinstance(error, RelinError):
            return cls(str(error))
        return cls(f"{where} raised {type(error).__name__}: {error}")


Record = dict[str, Any]  #: a task's result, as plain JSON values
Outcome = Record | Failure
Work = Callable[[], Outcome]


class Task(Protocol):
    """The unit of work, and of the cache."""

    @property
    def key(self) -> object:
        """A JSON value with all that decides the outcome, but for relin's code."""

    @property
    def cacheable(self) -> bool:
        """Whether its outcome may be kept for another run."""

    @property
    def owner(self) -> Owner | None:
        """The model under which the cache lists it."""

    @property
    def size(self) -> int:
        """Roughly how long it takes. The largest go first, so that none is left for last."""

    def work(self) -> Work | Failure:
        """The computation, in a form that can be sent to another process."""


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Runs the tasks of one kind."""

    code: Callable[[], str]  #: Gives the digest of the code that computes them.
    #: Whether they are many and small. Each then runs on one BLAS thread, so the cores are not
    #: oversubscribed, and the order of the arithmetic does not depend on the number of workers.
    light: bool

    def finish(self, tasks: Sequence[Task], workers: Workers, title: str) -> list[Outcome]:
        """The outcome of each task. Tasks with the same key are computed once."""
        code = self.code()
        keys = [digest([code, task.key]) for task in tasks]
        outcomes, pending = dict[str, Outcome](), dict[str, Task]()
        for key, task in dict(zip(keys, tasks, strict=True)).items():
            if record := self.recalled(task, key):
                outcomes[key] = record
            else:
                pending[key] = task
        order = sorted(pending, key=lambda key: -pending[key].size)
        # A task's vectors are gathered only when its turn comes.
        parcels = (_Parcel(key, pending[key].work(), self, code) for key in order)
        done = self._compute(parcels, order, workers)
        for key, outcome in progress.bar(done, title, len(order), unit=" tasks", delay=2):
            outcomes[key] = outcome
            if pending[key].cacheable and not isinstance(outcome, Failure):
                remember("scores", key, outcome, pending[key].owner)
        return [outcomes[key] for key in keys]

    def recalled(self, task: Task, key: str = "") -> Record | None:
        """A task's record, if it is cached. To give its `key` saves working that out."""
        if not task.cacheable:
            return None
        return recall("scores", key or digest([self.code(), task.key]), task.owner)

    def _compute(
        self, parcels: Iterator["_Parcel"], keys: list[str], workers: Workers
    ) -> Iterator[tuple[str, Outcome]]:
        """Yield each key with its outcome. If the workers are lost, the rest fail."""
        if workers.scheduler:
            done = _on_cluster(parcels, workers.scheduler)
        elif workers.jobs == 1 or len(keys) <= (FEW_TASKS if self.light else 1):
            done = _here(parcels, self.light)
        else:
            done = _on_cores(parcels, workers.jobs, self.light)
        left = dict.fromkeys(keys)
        try:
            for key, outcome in done:
                del left[key]
                yield key, outcome
        except _WorkersLost as error:
            yield from ((key, Failure(str(error))) for key in left)


class _WorkersLost(Exception):
    """No task that is left can be computed. The message says why."""


@dataclass(frozen=True)
class _Parcel:
    """A task as a worker gets it."""

    key: str
    work: Work | Failure
    runner: Runner
    code: str  #: the digest of the code that planned it

    def run(self) -> tuple[str, Outcome]:
        if self.code != self.runner.code():
            return self.key, Failure("the worker runs another version of relin")
        return self.key, self.work if isinstance(self.work, Failure) else self.work()


def _here(parcels: Iterator[_Parcel], light: bool) -> Iterator[tuple[str, Outcome]]:
    with threadpool_limits(1) if light else nullcontext():
        yield from map(_Parcel.run, parcels)


def _on_cores(parcels: Iterator[_Parcel], jobs: int, light: bool) -> Iterator[tuple[str, Outcome]]:
    from joblib import Parallel, delayed, parallel_config

    start_up = {"initializer": follow, "initargs": (os.getpid(),)}
    with parallel_config("loky", inner_max_num_threads=1 if light else None, **start_up):
        pool = Parallel(jobs, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        try:
            yield from pool(delayed(_Parcel.run)(parcel) for parcel in parcels)
        except PicklingError:
            raise RelinError(
                "A measure cannot be sent to another process, since it holds something that "
                "cannot be pickled, such as an open file. Run it with jobs=1."
            ) from None
        except BrokenExecutor:
            raise _WorkersLost(
                "a worker died, perhaps out of memory; rerun with fewer jobs to resume"
            ) from None


def _on_cluster(parcels: Iterator[_Parcel], address: str) -> Iterator[tuple[str, Outcome]]:
    try:
        from distributed import Client
    except ImportError:
        raise RelinError("A scheduler needs Dask: install relin with its extra [dask].") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RelinError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        try:
            yield from _keep_busy(client, parcels)
        except RelinError as error:
            raise _WorkersLost(f"{error}; rerun to resume") from None
        except Exception as error:  # Dask has no one class for a scheduler that is gone
            cause = type(error).__name__
            raise _WorkersLost(f"the scheduler was lost ({cause}); rerun to resume") from None


def _keep_busy(client: Any, parcels: Iterator[_Parcel]) -> Iterator[tuple[str, Outcome]]:
    """Feed a cluster whose workers may come and go, without sending all the vectors at once."""
    running, news = dict[Any, str](), threading.Event()
    upcoming = next(parcels, None)
    while upcoming or running:
        room = 2 * _threads(client)
        while upcoming and len(running) < room:
            future = client.submit(
                partial(_on_dask_worker, upcoming), key=f"relin-{uuid.uuid4().hex}"
            )
            future.add_done_callback(lambda _: news.set())
            running[future], upcoming = upcoming.key, next(parcels, None)
        news.wait(POLL_SECONDS)  # a task ended, or it is time to see whether any worker is left
        news.clear()
        for future in [future for future in running if future.done()]:
            try:
                _, outcome = future.result(timeout=WORKER_SECONDS)
            except Exception as error:  # such as a task that killed every worker it reached
                outcome = Failure.of(error, "the cluster")
            yield running.pop(future), outcome


def _threads(client: Any) -> int:
    """The number of the workers' threads. With no worker, say so and wait for one."""
    if threads := sum(client.nthreads().values()):
        return threads
    where = f"scheduler at {client.scheduler.address!r}"
    warn(f"The {where} has no workers. relin waits {WORKER_SECONDS} seconds for one to join.")
    deadline = time.monotonic() + WORKER_SECONDS
    while time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        if threads := sum(client.nthreads().values()):
            return threads
    raise RelinError(f"the {where} has no workers")


def _on_dask_worker(parcel: _Parcel) -> tuple[str, Outcome]:
    if parcel.runner.light:
        threadpool_limits(1)  # not restored: the worker's other threads are in tasks too
    return parcel.run()
