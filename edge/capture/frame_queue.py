"""A frame queue between a producer that must never block and a consumer that may fall behind."""

import threading
import time
from collections import deque
from typing import Generic, TypeVar

import numpy as np

from edge.common.synchronization import WakeupEvent
from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss

MarkerT = TypeVar("MarkerT")


class BoundedFrameQueue(Generic[MarkerT]):
    """A thread-safe queue for one consumer, bounded by the total size of its frames.

    Once full, the queue drops frames until it is half empty, and delivers one `FrameLoss` in their
    place. One long gap leaves more strip fully inspected than many short gaps, because the rows on
    both sides of each gap lack context. Items that are not frames (`FrameLoss` and `MarkerT`) are
    never dropped.

    Args:
        max_bytes: The total frame size at which the queue starts to drop frames.
        overflow_detail: The `detail` of the `FrameLoss` that reports dropped frames.
    """

    def __init__(self, max_bytes: int, overflow_detail: str) -> None:
        self._max_bytes = max_bytes
        self._overflow_detail = overflow_detail
        self._entries: deque[tuple[GrayImage | FrameLoss | MarkerT, float]] = deque()
        self._queued_bytes = 0
        self._dropped_row_count = 0
        self._last_drop_time = 0.0
        self._lock = threading.Lock()
        self._wakeup_event = WakeupEvent()
        self._is_closed = False

    def put(self, item: GrayImage | FrameLoss | MarkerT) -> None:
        """Append an item, or drop it if it is a frame and the queue is full. Never blocks."""
        with self._lock:
            now = time.monotonic()
            if isinstance(item, np.ndarray):
                limit_bytes = self._max_bytes // 2 if self._dropped_row_count else self._max_bytes
                if self._queued_bytes >= limit_bytes:
                    self._dropped_row_count += len(item)
                    self._last_drop_time = now
                    return
                self._queued_bytes += item.nbytes
            self._enqueue_pending_loss()
            self._entries.append((item, now))
            self._wakeup_event.set()

    def close(self) -> None:
        """Mark the end of the input. Items that are already queued can still be read."""
        with self._lock:
            self._is_closed = True
            self._wakeup_event.set()

    def get(self, timeout_s: float) -> tuple[GrayImage | FrameLoss | MarkerT | None, float]:
        """Remove and return the oldest item, with the monotonic time at which it was queued.

        If no item arrives within `timeout_s`, return None and the current time.

        Raises:
            EOFError: The queue is closed and empty.
        """
        deadline = time.monotonic() + timeout_s
        while not (self._entries or self._is_closed or self._dropped_row_count):
            remaining_s = deadline - time.monotonic()
            if remaining_s <= 0:
                break
            self._wakeup_event.wait(remaining_s)
        with self._lock:
            if not self._entries:
                self._enqueue_pending_loss()
            if not self._entries:
                if self._is_closed:
                    raise EOFError
                return None, time.monotonic()
            item, timestamp = self._entries.popleft()
            if isinstance(item, np.ndarray):
                self._queued_bytes -= item.nbytes
            return item, timestamp

    def _enqueue_pending_loss(self) -> None:
        if self._dropped_row_count:
            loss = FrameLoss("dropped", self._overflow_detail, self._dropped_row_count)
            self._entries.append((loss, self._last_drop_time))
            self._dropped_row_count = 0
