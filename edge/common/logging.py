"""Log rate limiting, which keeps a fault that repeats for months from filling the journal."""

import logging
import time
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

MAX_LINES_PER_MINUTE = 12
"""The default limit for each logging call site."""
_MAX_DISTINCT_WARNINGS_PER_MINUTE = 10
_MAX_MESSAGE_LENGTH = 1000
_WINDOW_S = 60


@dataclass
class _RateWindow:
    """The records of one call site since `start_time`."""

    start_time: float
    record_count: int = 0
    logged_messages: set[str] = field(default_factory=set)


class RateLimitFilter(logging.Filter):
    """Limits the number of records per minute from each call site, and truncates long messages.

    The first record of the next minute reports how many records exceeded the limit.

    Args:
        max_lines_per_minute: The limit for each call site.
        drop_duplicates: Also drop a message that was already logged in the current minute.
            Duplicates do not count toward the limit.
    """

    def __init__(
        self, max_lines_per_minute: int = MAX_LINES_PER_MINUTE, *, drop_duplicates: bool = False
    ) -> None:
        super().__init__()
        self._max_lines_per_minute = max_lines_per_minute
        self._drop_duplicates = drop_duplicates
        self._windows: dict[tuple[str, int], _RateWindow] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        call_site, now = (record.pathname, record.lineno), time.monotonic()
        message = record.getMessage()[:_MAX_MESSAGE_LENGTH]
        record.msg, record.args = message, ()

        window = self._windows.get(call_site)
        if window is None or now - window.start_time > _WINDOW_S:
            dropped_count = window.record_count - self._max_lines_per_minute if window else 0
            if dropped_count > 0:
                record.msg = f"{message} (and {dropped_count} more like it that were not logged)"
            window = self._windows[call_site] = _RateWindow(now)

        if self._drop_duplicates and message in window.logged_messages:
            return False
        window.record_count += 1
        if window.record_count > self._max_lines_per_minute:
            return False
        window.logged_messages.add(message)
        return True


class RateLimitedLogger:
    """Logs each distinct warning at most once a minute, and at most ten warnings a minute.

    It is used for invalid input, which a PLC can send a hundred times a second. Each instance has
    its own limit, and prefixes its messages with `prefix`.
    """

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._filter = RateLimitFilter(_MAX_DISTINCT_WARNINGS_PER_MINUTE, drop_duplicates=True)

    def log_warning(self, message: str) -> None:
        pathname, line_number, function_name, _ = log.findCaller()
        record = logging.LogRecord(
            name=log.name,
            level=logging.WARNING,
            pathname=pathname,
            lineno=line_number,
            msg=f"{self._prefix}: {message}",
            args=(),
            exc_info=None,
            func=function_name,
        )
        if log.isEnabledFor(logging.WARNING) and self._filter.filter(record):
            log.handle(record)
