"""Copying a camera's located rows to subscribers, without ever blocking the pipeline."""

import contextlib
from collections.abc import Callable, Iterator

from edge.capture.frame_queue import BoundedFrameQueue
from edge.common.types import GrayImage
from edge.domain.coil import Coil
from edge.domain.frames import FrameLoss
from edge.strip.position.coil_segmenter import CoilStarted, LocatedItem

_MAX_QUEUED_BYTES = 64 << 20
_POLL_INTERVAL_S = 0.2

BroadcastItem = GrayImage | FrameLoss | CoilStarted


class FrameSubscription:
    """One subscriber's items. Frames that do not fit while it is behind become a `FrameLoss`."""

    def __init__(self) -> None:
        self.has_start_position = False
        self.queue = BoundedFrameQueue[CoilStarted](
            _MAX_QUEUED_BYTES, "the recording could not keep up with the camera"
        )

    def __iter__(self) -> Iterator[BroadcastItem | None]:
        """Yield items until the source ends, and None after each interval without one."""
        with contextlib.suppress(EOFError):
            while True:
                item, _ = self.queue.get(_POLL_INTERVAL_S)
                yield item


class FrameBroadcaster:
    """Publishes a camera's located rows, either before or after they are resampled.

    Args:
        get_buffered_rows: Returns the rows of the current band, with which a subscription starts.
        get_latest_coil: Returns the current value of a coil.
    """

    def __init__(
        self,
        get_buffered_rows: Callable[[], GrayImage | None],
        get_latest_coil: Callable[[Coil], Coil],
    ) -> None:
        self._get_buffered_rows = get_buffered_rows
        self._get_latest_coil = get_latest_coil
        self._subscriptions: list[FrameSubscription] = []
        self._coil: Coil | None = None
        self._next_row = 0
        self._is_closed = False

    @contextlib.contextmanager
    def subscribe(self) -> Iterator[FrameSubscription]:
        """Yield a subscription whose first item gives the coil and the row at which it starts."""
        subscription = FrameSubscription()
        self._subscriptions.append(subscription)
        if self._is_closed:
            subscription.queue.close()
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)

    def publish_item(self, located_item: LocatedItem) -> None:
        item: BroadcastItem
        if isinstance(located_item, CoilStarted):
            item = located_item._replace(coil=self._get_latest_coil(located_item.coil))
        else:
            item = located_item if isinstance(located_item, FrameLoss) else located_item.pixels
        for subscription in tuple(self._subscriptions):
            if not subscription.has_start_position and not isinstance(item, CoilStarted):
                self._send_start_position(subscription)
            subscription.has_start_position = True
            subscription.queue.put(item)
        if isinstance(item, CoilStarted):
            self._coil, self._next_row = item.coil, item.start_row
        else:
            self._next_row += (item.rows or 0) if isinstance(item, FrameLoss) else len(item)

    def close(self) -> None:
        self._is_closed = True
        for subscription in tuple(self._subscriptions):
            subscription.queue.close()

    def _send_start_position(self, subscription: FrameSubscription) -> None:
        if self._coil is None:
            return
        rows = self._get_buffered_rows()
        start_row = self._next_row - (0 if rows is None else len(rows))
        subscription.queue.put(CoilStarted(self._get_latest_coil(self._coil), start_row))
        if rows is not None:
            subscription.queue.put(rows)
