"""The type of an injected clock."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Returns monotonic time in seconds. The daemon uses `time.monotonic`; tests simulate it."""
