"""Detection of rows that a camera lost without reporting an error.

The rows received are compared with the rows expected from the length counter or the clock. Row
counts have an arbitrary origin, so only their differences are meaningful.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss

_CATCH_UP_TIMEOUT_S = 0.5
"""How long late frames are held back, in case the missing rows were only delayed."""
_MAX_DRIFT_FRACTION = 0.01
"""How far a camera's true row pitch or rate may differ from the configured one."""
_SURPLUS_TIMEOUT_S = 1.5
"""A surplus of rows that lasts longer than this is not due to a late signal from the PLC."""
_UNREPORTED_LOSS = FrameLoss("dropped", "more strip passed than the camera's rows account for")


class RowChunk(NamedTuple):
    """Consecutive camera rows, received or lost.

    Attributes:
        item: The frame, or the loss.
        timestamp: The arrival time.
        expected_row_count: The expected row count at the chunk's last row, without the jitter of
            its arrival time. It is set when the chunk is released, if it is known.
    """

    item: GrayImage | FrameLoss
    timestamp: float
    expected_row_count: float | None = None

    @property
    def row_count(self) -> int:
        """The number of rows, which is 0 for a loss of unknown length."""
        return (self.item.rows or 0) if isinstance(self.item, FrameLoss) else len(self.item)


class RowLossDetector:
    """Holds back frames that arrive late, and inserts a loss if the row deficit persists.

    Attributes:
        accounted_row_count: The expected row count at the last released row. If it is None, the
            next chunk with a known expected count sets it.
    """

    def __init__(self) -> None:
        self.accounted_row_count: float | None = None
        self._pending_chunks: list[RowChunk] = []
        self._pending_row_count = 0
        self._min_deficit_rows = 0.0
        self._release_deadline = 0.0
        self._surplus_start_time: float | None = None
        self._min_surplus_rows = 0.0

    @property
    def has_pending_chunks(self) -> bool:
        """Whether any chunk is being held back."""
        return bool(self._pending_chunks)

    def add_chunk(
        self, chunk: RowChunk, expected_row_count: float | None, tolerance_rows: float
    ) -> Iterator[RowChunk]:
        """Add a chunk, and yield the chunks that can be released now.

        Args:
            chunk: The rows that have just arrived.
            expected_row_count: The expected row count at their arrival, or None if unknown.
            tolerance_rows: The possible error of `expected_row_count`.
        """
        is_first_pending = not self._pending_chunks
        self._pending_chunks.append(chunk)
        self._pending_row_count += chunk.row_count
        if expected_row_count is None:
            self.accounted_row_count = None
            yield from self.release_chunks()
            return
        if self.accounted_row_count is None:
            self.accounted_row_count = expected_row_count - self._pending_row_count
            yield from self.release_chunks()
            return
        if isinstance(chunk.item, FrameLoss):
            # A loss has the timestamp of the frame after it, so it gives no measure of the deficit.
            if is_first_pending:
                yield from self.release_chunks()
            return

        deficit_rows = expected_row_count - self.accounted_row_count - self._pending_row_count
        if deficit_rows <= tolerance_rows:
            self.accounted_row_count += self._compute_drift_correction(
                deficit_rows, tolerance_rows, chunk.timestamp
            )
            yield from self.release_chunks()
            return
        is_catching_up = deficit_rows < self._min_deficit_rows - tolerance_rows
        if is_first_pending or is_catching_up:
            self._release_deadline = chunk.timestamp + _CATCH_UP_TIMEOUT_S
        if is_first_pending or deficit_rows < self._min_deficit_rows:
            self._min_deficit_rows = deficit_rows
        yield from self.release_expired_chunks(chunk.timestamp)

    def release_expired_chunks(self, timestamp: float) -> Iterator[RowChunk]:
        """If the catch-up timeout has expired, yield the deficit as a loss and then the chunks."""
        if self._pending_chunks and timestamp >= self._release_deadline:
            loss_time = self._pending_chunks[0].timestamp
            yield self.record_loss(_UNREPORTED_LOSS, self._min_deficit_rows, loss_time)
            yield from self.release_chunks()

    def record_loss(self, loss: FrameLoss, row_count: float, timestamp: float) -> RowChunk:
        """Account for lost rows, and return them as a chunk with the cause and detail of `loss`."""
        assert self.accounted_row_count is not None
        lost_row_count = max(0, round(row_count))
        self.accounted_row_count += lost_row_count
        return RowChunk(replace(loss, rows=lost_row_count), timestamp, self.accounted_row_count)

    def release_chunks(self) -> Iterator[RowChunk]:
        """Yield all pending chunks, without inserting a loss."""
        chunks = self._pending_chunks
        self._pending_chunks, self._pending_row_count = [], 0
        for chunk in chunks:
            if self.accounted_row_count is not None:
                self.accounted_row_count += chunk.row_count
            yield chunk._replace(expected_row_count=self.accounted_row_count)

    def _compute_drift_correction(
        self, deficit_rows: float, tolerance_rows: float, timestamp: float
    ) -> float:
        """Return the rows to add to the accounted count, so that drift does not accumulate."""
        surplus_rows = -deficit_rows
        if surplus_rows <= tolerance_rows / 2:
            self._surplus_start_time = None
        elif self._surplus_start_time is None:
            self._surplus_start_time, self._min_surplus_rows = timestamp, surplus_rows
        else:
            self._min_surplus_rows = min(self._min_surplus_rows, surplus_rows)
            if timestamp - self._surplus_start_time > _SURPLUS_TIMEOUT_S:
                self._surplus_start_time = None
                return -self._min_surplus_rows
        max_drift_rows = _MAX_DRIFT_FRACTION * self._pending_row_count
        return max(-max_drift_rows, min(deficit_rows, max_drift_rows))
