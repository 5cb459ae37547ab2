"""Waiting for another thread or process."""

import time


def wait_until(condition, timeout_s=60):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_s} s"
        time.sleep(0.05)
    return value
