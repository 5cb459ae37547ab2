"""The sd_notify protocol: readiness, status and the watchdog."""

import contextlib
import faulthandler
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator

log = logging.getLogger(__name__)

STALL_TIMEOUT_S = 120
"""Without systemd's watchdog, the daemon terminates itself after this long without progress."""
_NOTIFY_INTERVAL_S = 1


def is_running_under_systemd() -> bool:
    return bool(os.environ.get("NOTIFY_SOCKET"))


def extend_start_timeout() -> contextlib.AbstractContextManager[None]:
    """Keep systemd waiting during a start that takes minutes, as a TensorRT engine build does."""
    return _run_periodically(
        lambda: _notify_systemd("EXTEND_TIMEOUT_USEC=30000000\nSTATUS=starting")
    )


@contextlib.contextmanager
def run_watchdog(
    get_heartbeat_time: Callable[[], float], format_status: Callable[[], str]
) -> Iterator[None]:
    """Report readiness, and then reset systemd's watchdog for as long as the daemon progresses.

    Args:
        get_heartbeat_time: Returns the monotonic time of the slowest thread's last heartbeat.
        format_status: Returns the text that `systemctl status` shows.
    """
    last_heartbeat_time = 0.0

    def check_heartbeat() -> None:
        nonlocal last_heartbeat_time
        if (heartbeat_time := get_heartbeat_time()) > last_heartbeat_time:
            last_heartbeat_time = heartbeat_time
            _notify_systemd(f"WATCHDOG=1\nSTATUS={format_status()}")
        elif time.monotonic() - last_heartbeat_time > STALL_TIMEOUT_S:
            log.error("no progress for %d s; exiting after a dump of all threads", STALL_TIMEOUT_S)
            faulthandler.dump_traceback()
            os._exit(1)

    _notify_systemd("READY=1")
    try:
        with _run_periodically(check_heartbeat):
            yield
    finally:
        _notify_systemd("STOPPING=1")


@contextlib.contextmanager
def _run_periodically(task: Callable[[], None]) -> Iterator[None]:
    stop_event = threading.Event()

    def repeat_task() -> None:
        time.sleep(_NOTIFY_INTERVAL_S)
        while not stop_event.is_set():
            task()
            time.sleep(_NOTIFY_INTERVAL_S)

    threading.Thread(target=repeat_task, name="watchdog", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def _notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket,
            contextlib.suppress(OSError),  # systemd's own timeouts handle a lost notification.
        ):
            socket_address = f"\0{address[1:]}" if address.startswith("@") else address
            notify_socket.sendto(message.encode(), socket.MSG_DONTWAIT, socket_address)
