"""Splitting one camera's rows into coils, at the row where each coil's head reaches the camera."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from edge.common.types import GrayImage
from edge.domain.coil import Coil
from edge.domain.frames import FrameLoss
from edge.strip.position.odometer import LineReading

MISSED_HEAD_LOSS = FrameLoss(
    "restart", "the appliance was not running, or had not yet received this coil's signal"
)
LATE_SIGNAL_LOSS = FrameLoss(
    "coil_signal",
    "the plant's signals were interrupted across a coil change, so the boundary is unknown; a "
    "length counter that restarts at each head would locate it",
)
_ROW_HISTORY_LENGTH = 4096
_POSITION_TOLERANCE_M = 0.5
"""On a stopped line, the length counter and the recorded rows may differ by this much."""

FrameCondition = Literal["idle", "frozen"]
"""`idle`: the line reported that it was stopped or empty. `frozen`: the frame repeats the last."""

PendingCoilSource = Callable[[float], Coil | None]
"""Removes and returns a camera's next coil, if it was signaled by the given monotonic time."""


class LocatedFrame(NamedTuple):
    """Rows that belong to the most recently started coil.

    Attributes:
        travel_rows: In area mode, how far the strip moved since the previous frame according to
            the length counter, or None if that is unknown.
    """

    pixels: GrayImage
    condition: FrameCondition | None = None
    travel_rows: int | None = None


class CoilStarted(NamedTuple):
    """The items that follow belong to `coil`, beginning at its row `start_row`.

    Attributes:
        late_row_count: How many of the previous coil's last rows in fact belong to this one.
        uncertain_row_count: How many of the previous coil's last rows may belong to this one,
            because they passed between two of the plant's signals.
    """

    coil: Coil
    start_row: int
    late_row_count: int = 0
    uncertain_row_count: int = 0


class _CoilHead(NamedTuple):
    """Where a coil begins in the stream. If `is_unknown`, it began at some earlier row."""

    row: int
    coil: Coil
    uncertain_row_count: int = 0
    is_unknown: bool = False


LocatedItem = LocatedFrame | FrameLoss | CoilStarted


class CoilSegmenter:
    """Inserts a `CoilStarted` into a camera's row stream wherever a coil begins.

    Args:
        take_pending_coil: The source of the coils that this camera has not yet reached.
        camera_name: Selects the camera's entry in `Coil.recorded_row_counts`.
        row_pitch_m: Strip length of one row, or None if the camera has no scale.
        distance_m: How far the camera is downstream of the signal point.
        counts_travel: Whether a stream without new rows proves that the strip has not moved.
    """

    def __init__(
        self,
        take_pending_coil: PendingCoilSource,
        camera_name: str,
        row_pitch_m: float | None,
        distance_m: float,
        *,
        counts_travel: bool = True,
    ) -> None:
        self._counts_travel = counts_travel
        self._take_pending_coil = take_pending_coil
        self._camera_name = camera_name
        self._row_pitch_m = row_pitch_m
        self._distance_m = distance_m
        # Stream rows count from the camera's first frame, across all coils.
        self._stream_row = 0
        self._upcoming_heads: deque[_CoilHead] = deque()
        self._row_history: deque[tuple[float, int]] = deque(maxlen=_ROW_HISTORY_LENGTH)
        self.coil: Coil | None = None

    @property
    def rows_to_next_head(self) -> int | None:
        return self._upcoming_heads[0].row - self._stream_row if self._upcoming_heads else None

    def locate_coil_heads(
        self, row_count: int, time_span: tuple[float, float], end_reading: LineReading
    ) -> None:
        """Compute the head row of each coil that was signaled by the end of the next rows.

        Args:
            row_count: The number of rows that `advance_rows` receives next.
            time_span: The monotonic start and end time of those rows.
            end_reading: The line's state at the last of those rows.
        """
        start_time, end_time = time_span
        pitch_m = self._row_pitch_m
        if row_count:
            self._row_history.append((end_time, self._stream_row + row_count))
        while coil := self._take_pending_coil(end_time):
            uncertain_row_count = self._count_uncertain_rows(coil, end_reading)
            coil = self._validate_head_lead(coil, uncertain_row_count)
            if pitch_m and coil.head_lead_m is not None and coil.is_signal_late:
                # The odometer only estimated the travel during the interruption, so count rows.
                signal_row = self._get_row_at(coil.signal_time, end_reading)
                head_row = round(signal_row + (self._distance_m - coil.head_lead_m) / pitch_m)
            elif (
                pitch_m
                and coil.head_m is not None
                and end_reading.length_m is not None
                and coil.epoch == end_reading.epoch
            ):
                remaining_m = coil.head_m + self._distance_m - end_reading.length_m
                head_row = self._stream_row + row_count + round(remaining_m / pitch_m)
            elif coil.signal_time < 0 or coil.joined_late:
                coil, head_row = replace(coil, head_m=None), self._stream_row
            else:
                coil = replace(coil, head_lead_m=None)
                duration_s = end_time - start_time
                elapsed_s = max(0, coil.signal_time - start_time)
                fraction = elapsed_s / duration_s if duration_s > 0 else 0
                distance_rows = self._distance_m / (pitch_m or 1)
                head_row = self._stream_row + round(fraction * row_count + distance_rows)
            if coil.head_lead_m is None:
                may_have_moved = uncertain_row_count != 0 or not self._counts_travel
                is_unknown = coil.is_signal_late and may_have_moved
                head = _CoilHead(head_row, coil, uncertain_row_count or 0, is_unknown)
            else:
                head = _CoilHead(head_row, coil)
            self._upcoming_heads.append(head)

    def advance_rows(
        self, item: LocatedFrame | FrameLoss | None, row_count: int
    ) -> Iterator[LocatedItem]:
        """Yield `item`, split at each coil head. With None, only the position advances."""
        offset = 0
        while True:
            yield from self._start_reached_coils()
            part_row_count = min(row_count - offset, self.rows_to_next_head or row_count)
            if isinstance(item, FrameLoss):
                yield FrameLoss(item.cause, item.detail, part_row_count)
            elif item:
                yield item._replace(pixels=item.pixels[offset : offset + part_row_count])
            self._stream_row += part_row_count
            offset += part_row_count
            if offset == row_count:
                break
        yield from self._start_reached_coils()

    def start_next_coil(self) -> Iterator[LocatedItem]:
        """Start the next coil now. If it was joined late, also yield the loss of its first rows."""
        head_row, coil, uncertain_row_count, is_unknown = self._upcoming_heads.popleft()
        if is_unknown and self.coil and self.coil.kind == "named":
            yield LATE_SIGNAL_LOSS
        self.coil = coil
        recorded_row_count = coil.recorded_row_counts.get(self._camera_name, 0)
        if not (coil.joined_late or is_unknown):
            late_row_count = max(0, self._stream_row - head_row)
            if coil.head_lead_m is None:
                uncertain_row_count, late_row_count = uncertain_row_count + late_row_count, 0
            yield CoilStarted(coil, late_row_count, late_row_count, uncertain_row_count)
            return
        yield CoilStarted(coil, recorded_row_count)
        if is_unknown:
            yield LATE_SIGNAL_LOSS
        else:
            missed_row_count = self._stream_row - head_row - recorded_row_count
            missed_m = missed_row_count * (self._row_pitch_m or 1)
            is_length_known = coil.head_m is not None and missed_m > -_POSITION_TOLERANCE_M
            yield replace(
                MISSED_HEAD_LOSS, rows=max(0, missed_row_count) if is_length_known else None
            )

    def _get_row_at(self, timestamp: float, reading: LineReading) -> float:
        """Return the stream row that the camera was acquiring at a recent monotonic time."""
        if not self._row_history:
            return 0
        times, rows = zip(*self._row_history, strict=True)
        row = float(np.interp(timestamp, times, rows))
        if self._row_pitch_m and timestamp > times[-1]:  # The row is in a frame yet to arrive.
            row += (timestamp - times[-1]) * (reading.speed_m_s or 0) / self._row_pitch_m
        return row

    def _count_uncertain_rows(self, coil: Coil, reading: LineReading) -> int | None:
        """Count the rows between the plant's last report of the previous coil and this signal."""
        if coil.previous_report_time is None:
            return None
        first_row = self._get_row_at(coil.previous_report_time, reading)
        return round(self._get_row_at(coil.signal_time, reading) - first_row)

    def _validate_head_lead(self, coil: Coil, uncertain_row_count: int | None) -> Coil:
        """Discard a late signal's count if less strip than that passed during the interruption."""
        if coil.head_lead_m is None or coil.head_m is None or not coil.is_signal_late:
            return coil
        travel_m = (uncertain_row_count or 0) * (self._row_pitch_m or 0)
        if coil.head_lead_m <= travel_m + _POSITION_TOLERANCE_M:
            return coil
        return replace(coil, head_m=coil.head_m + coil.head_lead_m, head_lead_m=None)

    def _start_reached_coils(self) -> Iterator[LocatedItem]:
        while self._upcoming_heads and self._upcoming_heads[0].row <= self._stream_row:
            yield from self.start_next_coil()
