"""Compute tasks on a Dask cluster, whose workers may come and go."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from threadpoolctl import threadpool_limits

from relin.errors import RelinError, warn
from relin.scoring.tasks import Failure, Outcome, Task, Work

CONNECT_SECONDS, WORKER_SECONDS, POLL_SECONDS = 10, 300, 2


def compute(tasks: list[Task], address: str) -> Iterator[tuple[Task, Outcome]]:
    try:
        from distributed import Client
    except ImportError:
        raise RelinError("A scheduler needs Dask: install relin with its extra [dask].") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RelinError(f"No Dask scheduler answers at {address!r}: {error}") from None
    waiting, running, news = deque(tasks), dict[Any, Task](), threading.Event()
    with client:
        try:
            while waiting or running:
                yield from _step(client, waiting, running, news)
            return
        except RelinError as error:
            lost = Failure(f"{error}; rerun to resume")
        except Exception as error:  # Dask has no one class for a scheduler that is gone
            lost = Failure(f"the scheduler was lost ({type(error).__name__}); rerun to resume")
        for task in [*running.values(), *waiting]:
            yield task, lost


def _step(
    client: Any, waiting: deque[Task], running: dict[Any, Task], news: threading.Event
) -> Iterator[tuple[Task, Outcome]]:
    """Keep the workers busy, without sending all the vectors at once, and collect what is done."""
    room = 2 * _threads(client)
    while waiting and len(running) < room:
        work = waiting[0].work()
        if isinstance(work, Failure):
            yield waiting.popleft(), work
        else:
            future = client.submit(_single_threaded, work, pure=False)
            future.add_done_callback(lambda _: news.set())
            running[future] = waiting.popleft()
    news.wait(POLL_SECONDS)  # a task ended, or it is time to see whether any worker is left
    news.clear()
    for future in [future for future in running if future.done()]:
        outcome = _outcome(future)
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


def _outcome(future: Any) -> Outcome:
    try:
        return future.result(timeout=WORKER_SECONDS)
    except Exception as error:  # such as a task that killed every worker it reached
        return Failure.of(error, "the cluster")


def _single_threaded(work: Work) -> Outcome:
    threadpool_limits(1)  # not restored: the worker's other threads are in tasks too
    return work.run()
