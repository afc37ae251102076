"""Tell the user how the work is going, on standard error."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from tqdm import tqdm

REPORT_SECONDS = 20
DOUBT_SECONDS = 60  #: until steps have taken about this long, their usual times count for more


def watched() -> bool:
    """Whether standard error is a terminal or a notebook, and not a log."""
    return "ipykernel" in type(sys.stderr).__module__ or sys.stderr.isatty()


def bar(*arguments: Any, **options: Any) -> tqdm:
    """A `tqdm` that writes nothing to a redirected log."""
    return tqdm(*arguments, disable=not watched(), **options)


def say(message: str) -> None:
    """Write a line, above any bar."""
    with tqdm.external_write_mode(sys.stderr):
        sys.stderr.write(f"{message}\n")  # at once, so that no other thread's line gets in between
        sys.stderr.flush()


class Step(NamedTuple):
    """A part of some long work."""

    seconds: float  #: how long it usually takes
    abreast: int = 1  #: how many such steps run at a time


class Schedule:
    """Says at intervals which steps are running and how long is left, on a terminal or in a log."""

    def __init__(self, steps: Mapping[str, Step]) -> None:
        self._steps = steps
        self._started, self._took = dict[str, float](), dict[str, float]()
        self._over = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._report, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    @contextmanager
    def doing(self, name: str) -> Iterator[None]:
        """Mark a step as running, and say when it has ended."""
        self._started[name] = time.monotonic()
        yield
        self._took[name] = time.monotonic() - self._started[name]
        say(f"[{len(self._took)}/{len(self._steps)}] {name}: {self._took[name]:.0f} s")

    def seconds_left(self) -> float:
        """The usual times of what is left, at the pace of the steps that have ended."""
        took, now = dict(self._took), time.monotonic()
        usual = sum(self._steps[name].seconds for name in took)
        pace = (sum(took.values()) + DOUBT_SECONDS) / (usual + DOUBT_SECONDS)
        left = 0.0
        for name, step in self._steps.items():
            if name not in took:
                spent = now - self._started.get(name, now)
                # A step that overruns is taken to be most of the way through.
                left += max(pace * step.seconds - spent, spent / 5) / step.abreast
        return left

    def _report(self) -> None:
        while not self._over.wait(REPORT_SECONDS):
            running = [name for name in list(self._started) if name not in self._took]
            minutes = max(1, round(self.seconds_left() / 60))
            say(f"Working on {' and '.join(running) or 'the pages'}. About {minutes} min left.")
