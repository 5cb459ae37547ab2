"""Translating POSIX signals into stop and reload requests."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

_STDERR_DESCRIPTOR = 2


@contextlib.contextmanager
def handle_process_signals() -> Iterator[tuple[threading.Event, threading.Event]]:
    """Yield the stop event and the reload event. The stop event is also set on exit."""
    stop_event, reload_event = threading.Event(), threading.Event()
    events_by_signal = {
        signal.SIGTERM: stop_event,
        signal.SIGINT: stop_event,
        # A terminal sends SIGHUP when it closes. Under nohup or systemd, stderr is no terminal.
        signal.SIGHUP: stop_event if os.isatty(_STDERR_DESCRIPTOR) else reload_event,
    }

    def set_event(signal_number: int, _frame: object) -> None:
        events_by_signal[signal.Signals(signal_number)].set()

    previous_handlers = {number: signal.signal(number, set_event) for number in events_by_signal}
    try:
        yield stop_event, reload_event
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        stop_event.set()
