"""Run many calls of one function: here, on this machine's cores, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pickle import PicklingError
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from threadpoolctl import ThreadpoolController, threadpool_limits

from relin.errors import RelinError, WorkersLost, require_extra, warn
from relin.options import Options, option
from relin.storage import source_digest

CONNECT_SECONDS, WORKER_SECONDS, POLL_SECONDS = 10, 300, 2  #: of a Dask cluster
PARENT_SECONDS = 0.5  #: how often a child process looks for its parent
UNPICKLABLE = (
    "A measure cannot be sent to another process, since it holds something that cannot be "
    "pickled, such as an open file. Run it with jobs=1 and no scheduler."
)

Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class Workers(Options):
    """Where the work runs."""

    jobs: int = option(
        1,
        "The number of processes, or for verdicts of threads. -1 is one for each core.",
        flags=("-j", "--jobs"),
        metavar="N",
    )
    scheduler: str | None = option(
        None, "The address of a Dask scheduler to run on instead.", metavar="ADDRESS"
    )

    def __post_init__(self) -> None:
        if self.jobs == 0:
            raise RelinError("Expected jobs other than 0: a number of processes, or -1.")

    @property
    def count(self) -> int:
        """The number of processes that compute on this machine."""
        return 1 if self.scheduler else effective_n_jobs(self.jobs)


def in_parallel(
    function: Callable[..., Value],
    calls: Iterable[tuple],
    workers: Workers,
    *,
    threads: bool = False,
    heavy: bool = False,
    ordered: bool = True,
) -> Iterator[Value]:
    """Yield `function(*arguments)` for each tuple of arguments in `calls`.

    Each call runs on one BLAS thread, so that the order of its arithmetic does not depend on the
    number of workers. An error of a call is raised here, and `WorkersLost` if the workers are gone.

    Args:
        function: What to call.
        calls: It is read a few calls ahead of the workers, and not always in the caller's thread.
        workers: Where the calls run.
        threads: On this machine, use threads and not processes.
        heavy: The calls are few and large, so each may use several BLAS threads.
        ordered: If not, each result is yielded as soon as it is ready.
    """
    calls = iter(calls)
    first = list(islice(calls, 2))
    is_alone = workers.count == 1 or len(first) == 1
    if not first:
        return
    calls = chain(_drained(first), calls)
    returns = "generator" if ordered else "generator_unordered"
    pool = partial(Parallel, return_as=returns, batch_size=1, max_nbytes=None)
    if workers.scheduler:
        yield from _on_cluster(pool, function, calls, workers.scheduler, heavy)
    elif is_alone:
        libraries = ThreadpoolController()
        for arguments in calls:
            with nullcontext() if heavy else libraries.limit(limits=1):
                result = function(*arguments)
            yield result
    elif threads:
        with nullcontext() if heavy else threadpool_limits(1, "blas"):
            jobs = (delayed(function)(*arguments) for arguments in calls)
            yield from pool(workers.jobs, backend="threading")(jobs)
    else:
        yield from _in_processes(pool, function, calls, workers.jobs, heavy)


def _drained(items: list[tuple]) -> Iterator[tuple]:
    """Yield the items and let go of each, since a call's arrays may be large."""
    while items:
        yield items.pop(0)


def _in_processes(
    pool: Callable[..., Parallel], function: Callable, calls: Iterator, count: int, heavy: bool
) -> Iterator[Any]:
    start_up = {"initializer": follow, "initargs": (os.getpid(),)}
    with parallel_config("loky", inner_max_num_threads=None if heavy else 1, **start_up):
        processes = pool(count)
    code = _code()
    try:
        yield from processes(delayed(_in_worker)(code, function, each) for each in calls)
    except PicklingError:
        raise RelinError(UNPICKLABLE) from None
    except BrokenExecutor:
        raise WorkersLost(
            "a worker died, perhaps out of memory; rerun with fewer jobs to resume"
        ) from None


def _on_cluster(
    pool: Callable[..., Parallel], function: Callable, calls: Iterator, address: str, heavy: bool
) -> Iterator[Any]:
    """Send each call to the cluster from a thread that waits for its result.

    joblib's own back end for Dask waits for ever for a call that killed its workers.
    """
    require_extra("dask", "A scheduler", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RelinError(f"No Dask scheduler answers at {address!r}: {error}") from None
    with client:
        code, waiting = _code(), threading.Lock()
        jobs = (delayed(_sent)(client, waiting, (code, function, each), heavy) for each in calls)
        count = 2 * _cluster_threads(client)
        yield from pool(count, backend="threading", pre_dispatch="n_jobs")(jobs)


def _sent(client: Any, waiting: threading.Lock, call: tuple, heavy: bool) -> Any:
    """Run one call on the cluster. Meanwhile, one thread at a time sees that it has workers."""
    import cloudpickle

    try:
        pickled = cloudpickle.dumps(call)
    except (PicklingError, TypeError):
        raise RelinError(UNPICKLABLE) from None
    try:
        future = client.submit(_in_dask_worker, pickled, heavy, pure=False)
        while True:
            try:
                result, error = future.result(timeout=POLL_SECONDS)
                break
            except TimeoutError:
                with waiting:
                    _cluster_threads(client)
    except WorkersLost:
        raise
    except Exception as cause:  # Dask has no one class for workers or a scheduler that are gone
        raise _lost(cause) from None
    if error:
        raise error
    return result


def _cluster_threads(client: Any) -> int:
    """Count the workers' threads. With no worker, say so and wait for one."""
    try:
        where = f"scheduler at {client.scheduler.address!r}"
        threads, deadline = sum(client.nthreads().values()), time.monotonic() + WORKER_SECONDS
        if not threads:
            warn(f"The {where} has no workers. relin waits {WORKER_SECONDS} seconds for one.")
        while not threads and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            threads = sum(client.nthreads().values())
    except (OSError, RuntimeError, AttributeError) as cause:  # a closed client has no scheduler
        raise _lost(cause) from None
    if not threads:
        raise WorkersLost(f"the {where} has no workers; rerun to resume")
    return threads


def _lost(cause: Exception) -> WorkersLost:
    name = type(cause).__name__
    return WorkersLost(f"the scheduler or its workers were lost ({name}); rerun to resume")


def _in_dask_worker(pickled: bytes, heavy: bool) -> tuple[Any, Exception | None]:
    """Return a call's result or its error, which so is never taken for one of the cluster's."""
    import cloudpickle

    try:
        call = cloudpickle.loads(pickled)
    except Exception as error:
        return None, RelinError(f"A worker cannot load the code that it is to run: {error}.")
    if not heavy:
        threadpool_limits(1)  # not restored: the worker's other threads are in calls too
    try:
        return _in_worker(*call), None
    except Exception as error:
        return None, error


def _in_worker(code: str, function: Callable[..., Value], arguments: tuple) -> Value:
    if code != _code():
        raise WorkersLost("a worker runs another version of relin; give all the same, and restart")
    return function(*arguments)


def _code() -> str:
    return source_digest("*.py", "*/*.py")


def follow(parent: int) -> None:
    """In a child: leave Ctrl-C to the parent, and exit when it is gone, even if it was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere an orphan is not given a new parent
        threading.Thread(target=watch, daemon=True).start()
