"""Run notebooks' kernels so that they are quiet, and end when relin does."""

import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from jupyter_client.manager import AsyncKernelManager

POLL_SECONDS = 0.1

_processes: WeakSet[subprocess.Popen] = WeakSet()


class QuietKernel(AsyncKernelManager):
    """Keeps a kernel's own log off the terminal. What its cells print is in the notebook."""

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        await super().start_kernel(**(options | {"stderr": subprocess.DEVNULL}))
        _processes.add(self.provisioner.process)  # type: ignore[union-attr]


@contextmanager
def lanes(count: int) -> Iterator[ThreadPoolExecutor]:
    """Threads to run notebooks in. Ctrl-C or a failure ends their kernels at once.

    In the main thread, nbclient would take over Ctrl-C, and answer it with tracebacks.
    """
    with ThreadPoolExecutor(count) as pool, ThreadPoolExecutor(1) as closer:
        try:
            yield pool
        except BaseException:
            closed = closer.submit(pool.shutdown, cancel_futures=True)
            while not wait([closed], POLL_SECONDS).done:  # a kernel may still be starting
                for process in list(_processes):
                    process.kill()
            raise
