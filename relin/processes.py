"""Keep relin's child processes from outliving it."""

import os
import signal
import threading
import time

POLL_SECONDS = 0.5


def follow(parent: int) -> None:
    """In a child: leave Ctrl-C to the parent, and exit when it is gone, even if it was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere an orphan is not given a new parent
        threading.Thread(target=watch, daemon=True).start()
