"""Timed waits that are not affected by changes to the wall clock.

In a Python built against glibc older than 2.30, a lock timeout is a wall-clock deadline, so setting
the clock back by an hour extends the wait by an hour. `time.sleep` and `poll` use the monotonic
clock.
"""

import os
import select
import threading
import time
import weakref

_EVENT_POLL_INTERVAL_S = 0.05


class WakeupEvent:
    """An auto-reset event, based on eventfd, for one waiting thread.

    Any thread may call `set`. If no thread is waiting, the next `wait` returns immediately.
    """

    def __init__(self) -> None:
        self._descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._poller = select.poll()
        self._poller.register(self._descriptor, select.POLLIN)

    def set(self) -> None:
        os.eventfd_write(self._descriptor, 1)

    def wait(self, timeout_s: float) -> None:
        """Block until the event is set or the timeout expires, and reset the event."""
        if self._poller.poll(1000 * max(0, timeout_s)):
            os.eventfd_read(self._descriptor)


def wait_for_event(event: threading.Event, timeout_s: float) -> bool:
    """Wait like `event.wait`, with up to 50 ms of extra latency. Return whether it is set."""
    deadline = time.monotonic() + timeout_s
    while not event.is_set() and (remaining_s := deadline - time.monotonic()) > 0:
        time.sleep(min(remaining_s, _EVENT_POLL_INTERVAL_S))
    return event.is_set()
