"""Assigning a coil and a position to each row that a camera sends, or should have sent.

Frames pass through row loss detection, then through resampling if the camera is free-running, and
then through the coil segmenter.
"""

import math
from collections.abc import Callable, Iterable, Iterator

from edge.common.types import GrayImage
from edge.config.cameras import CameraConfig
from edge.domain.frames import CaptureItem, FrameLoss
from edge.strip.position.calibration import CameraCalibration
from edge.strip.position.coil_segmenter import (
    CoilSegmenter,
    CoilStarted,
    FrameCondition,
    LocatedFrame,
    LocatedItem,
    PendingCoilSource,
)
from edge.strip.position.odometer import LineReading
from edge.strip.position.resampler import LINE_DATA_LOSS, RowResampler
from edge.strip.position.row_loss import RowChunk, RowLossDetector
from edge.strip.quality.frozen_frames import FROZEN_FRAME_LOSS, FrozenFrameDetector
from edge.strip.quality.image_analysis import analyze_image

_TIMESTAMP_JITTER_S = 0.06
_LENGTH_JITTER_M = 0.02
_SIGNAL_FRAME_TIMEOUT_S = 1
"""Without a length counter, a coil signal waits this long for the frame during which it arrived."""
_STALLED_ENCODER_TIMEOUT_S = 1
_NEGLIGIBLE_TAIL_M = 0.1
"""On a stopped line, a coil ends even if this much of its tail has not yet passed the camera."""
_MAX_RECORDED_DUPLICATES = 2
"""Among recorded files, this many copies of a frame do not indicate a frozen camera."""


class RowLocator:
    """Turns one camera's capture items into frames, losses and coil starts, in strip order.

    Args:
        get_line_reading: Returns the line's state at a monotonic time.
        take_pending_coil: The source of the coils that this camera has not yet reached.
        may_stall: Whether the source is a file, which loses no rows by being slow.
    """

    def __init__(
        self,
        camera: CameraConfig,
        calibration: CameraCalibration,
        get_line_reading: Callable[[float], LineReading],
        take_pending_coil: PendingCoilSource,
        *,
        is_area_scan: bool = False,
        is_live: bool = True,
        may_stall: bool = False,
    ) -> None:
        self._camera = camera
        self._get_line_reading = get_line_reading
        self._is_area_scan = is_area_scan
        self._is_live = is_live
        self._may_stall = may_stall
        self._rows_per_s = calibration.rows_per_s
        self._row_pitch_m = calibration.row_pitch_mm / 1000 if calibration.row_pitch_mm else None
        self._loss_detector = RowLossDetector()
        self._frozen_detector = FrozenFrameDetector()
        self._resampler: RowResampler | None = None
        if self._rows_per_s and self._row_pitch_m:
            self._resampler = RowResampler(self._rows_per_s, self._row_pitch_m)
        self._segmenter = CoilSegmenter(
            take_pending_coil,
            camera.name,
            self._row_pitch_m,
            camera.distance_m,
            counts_travel=not is_area_scan,
        )
        self._outage: FrameLoss | None = None
        self._frame_row_count = 0
        self._odometer_epoch = 0
        self._last_row_time = math.nan
        self._timeout_start_time = math.nan
        self._last_view_reading = LineReading()
        self._coil_has_rows = False

    @property
    def active_outage(self) -> FrameLoss | None:
        """The reason why no rows can be located at present, if any."""
        if self._outage:
            return self._outage
        if self._resampler and self._resampler.is_line_data_missing:
            return LINE_DATA_LOSS
        return None

    def locate_item(self, capture_item: CaptureItem) -> Iterator[LocatedItem]:
        """Yield everything that can be located once `capture_item` has arrived."""
        content, timestamp = capture_item
        reading = self._get_line_reading(timestamp)
        if self._segmenter.coil is None:
            self._last_row_time = self._timeout_start_time = timestamp
        if reading.epoch != self._odometer_epoch and not self._rows_per_s:
            yield from self.flush_rows()
            self._odometer_epoch = reading.epoch
            self._loss_detector.accounted_row_count = None
        if content is None:
            yield from self._locate_chunks(self._loss_detector.release_expired_chunks(timestamp))
            if not self._loss_detector.has_pending_chunks:
                yield from self._handle_missing_frames(timestamp, reading)
        elif isinstance(content, FrameLoss) and (self._is_area_scan or content.rows is None):
            yield from self.flush_rows()
            yield from self._advance_segmenter(None, 0, timestamp, reading)
            if content.cause == "camera_lost":
                self._outage = content
                self._frozen_detector = FrozenFrameDetector()
            yield FrameLoss(content.cause, content.detail)
        else:
            self._timeout_start_time = timestamp
            if self._is_area_scan and not isinstance(content, FrameLoss):
                yield from self._locate_view(content, timestamp, reading)
            else:
                yield from self._locate_rows(content, timestamp, reading)
        yield from self._start_unreachable_coils(timestamp, reading)

    def flush_rows(self) -> Iterator[LocatedItem]:
        """Yield the rows that row loss detection is still holding."""
        yield from self._locate_chunks(self._loss_detector.release_chunks())

    def _get_expected_rows(
        self, timestamp: float, reading: LineReading
    ) -> tuple[float | None, float]:
        """Return how many rows should have arrived by `timestamp`, and the tolerance in rows."""
        if self._rows_per_s:
            return timestamp * self._rows_per_s, _TIMESTAMP_JITTER_S * self._rows_per_s
        if not (self._is_live and self._row_pitch_m) or reading.length_m is None:
            return None, 0
        travel_jitter_m = _TIMESTAMP_JITTER_S * (reading.speed_m_s or 0)
        tolerance_m = _LENGTH_JITTER_M + reading.uncertainty_m + travel_jitter_m
        return reading.length_m / self._row_pitch_m, tolerance_m / self._row_pitch_m

    def _locate_rows(
        self, content: GrayImage | FrameLoss, timestamp: float, reading: LineReading
    ) -> Iterator[LocatedItem]:
        loss_detector = self._loss_detector
        expected_rows, tolerance_rows = self._get_expected_rows(timestamp, reading)
        chunk = RowChunk(content, timestamp)
        if outage := self._outage:
            self._outage = None
            if expected_rows is not None and loss_detector.accounted_row_count is not None:
                lost_rows = expected_rows - loss_detector.accounted_row_count - chunk.row_count
                loss_chunk = loss_detector.record_loss(outage, lost_rows, timestamp)
                yield from self._locate_chunks([loss_chunk])
            else:
                yield outage
        elif not self._frame_row_count:
            loss_detector.accounted_row_count = None  # Counting starts with the first frame.
        if not isinstance(content, FrameLoss):
            self._frame_row_count = len(content)
        yield from self._locate_chunks(
            loss_detector.add_chunk(chunk, expected_rows, tolerance_rows)
        )

    def _locate_chunks(self, chunks: Iterable[RowChunk]) -> Iterator[LocatedItem]:
        for chunk in chunks:
            content, timestamp, expected_rows = chunk
            if self._rows_per_s and expected_rows is not None:
                timestamp = expected_rows / self._rows_per_s
            reading = self._get_line_reading(timestamp)
            condition = self._classify_frame(content, timestamp, reading)
            if condition == "frozen" and self._is_live:
                content = FrameLoss(
                    FROZEN_FRAME_LOSS.cause, FROZEN_FRAME_LOSS.detail, chunk.row_count
                )
            parts: Iterable[GrayImage | FrameLoss] = [content]
            if self._resampler:
                parts = self._resampler.resample_rows(content, chunk.row_count, reading)
            for part in parts:
                end_reading = self._get_end_reading(reading, expected_rows)
                if not isinstance(part, FrameLoss):
                    is_skipped = self._is_before_strip(part, reading)
                    frame = None if is_skipped else LocatedFrame(part, condition)
                    yield from self._advance_segmenter(frame, len(part), timestamp, end_reading)
                elif part.rows is not None:
                    yield from self._advance_segmenter(part, part.rows, timestamp, end_reading)
                else:
                    yield from self._advance_segmenter(None, 0, timestamp, end_reading)
                    yield part
            end_reading = self._get_end_reading(reading, expected_rows)
            yield from self._advance_segmenter(None, 0, timestamp, end_reading)

    def _classify_frame(
        self, content: GrayImage | FrameLoss, timestamp: float, reading: LineReading
    ) -> FrameCondition | None:
        is_duplicate = (
            not isinstance(content, FrameLoss)
            and self._frozen_detector.measure_frozen_duration_s(content, timestamp) is not None
        )
        if reading.is_idle:
            return "idle"
        is_fault = self._is_live or self._frozen_detector.repeat_count > _MAX_RECORDED_DUPLICATES
        return "frozen" if is_duplicate and is_fault else None

    def _is_before_strip(self, rows: GrayImage, reading: LineReading) -> bool:
        """A coil that is signaled while the line is empty starts at its first row with steel."""
        if self._coil_has_rows or reading.state != "empty":
            return False
        return bool(analyze_image(rows, 0, self._camera.min_brightness).is_dark.all())

    def _get_end_reading(self, reading: LineReading, expected_rows: float | None) -> LineReading:
        """Return the line's state at the last row that was passed on."""
        if self._resampler:
            return reading._replace(length_m=self._resampler.end_m)
        if expected_rows is None:
            return reading._replace(length_m=None)
        return reading._replace(length_m=expected_rows * (self._row_pitch_m or 0))

    def _advance_segmenter(
        self,
        item: LocatedFrame | FrameLoss | None,
        row_count: int,
        timestamp: float,
        end_reading: LineReading,
    ) -> Iterator[LocatedItem]:
        start_time = self._last_row_time if self._is_live else timestamp
        self._segmenter.locate_coil_heads(row_count, (start_time, timestamp), end_reading)
        if item or row_count:
            self._last_row_time = timestamp
        yield from self._carry_outage_over(self._segmenter.advance_rows(item, row_count))

    def _carry_outage_over(self, items: Iterator[LocatedItem]) -> Iterator[LocatedItem]:
        """Yield `items`, and report an active outage again on each coil that starts during it."""
        for item in items:
            yield item
            self._coil_has_rows = not isinstance(item, CoilStarted)
            if isinstance(item, CoilStarted) and (outage := self.active_outage):
                yield outage

    def _locate_view(
        self, view: GrayImage, timestamp: float, reading: LineReading
    ) -> Iterator[LocatedItem]:
        previous_reading, self._last_view_reading = self._last_view_reading, reading
        self._outage = None
        travel_rows = self._measure_travel_rows(previous_reading, reading)
        self._last_row_time = timestamp
        end_reading = reading if self._is_live else LineReading()
        yield from self._advance_segmenter(None, max(0, travel_rows or 0), timestamp, end_reading)
        while travel_rows is None and self._segmenter.rows_to_next_head is not None:
            yield from self._segmenter.start_next_coil()

        if reading.is_idle:
            yield LocatedFrame(view, "idle", travel_rows)
            return
        frozen_s = self._frozen_detector.measure_frozen_duration_s(view, timestamp)
        is_frozen = frozen_s is not None and (travel_rows or frozen_s > 2 * self._camera.timeout_s)
        if self._is_live and is_frozen:
            self._last_view_reading = previous_reading
            yield FROZEN_FRAME_LOSS
        else:
            yield LocatedFrame(view, None, travel_rows)

    def _measure_travel_rows(self, previous: LineReading, current: LineReading) -> int | None:
        pitch_m = self._row_pitch_m
        if not (self._is_live and pitch_m and previous.epoch == current.epoch):
            return None
        if previous.length_m is None or current.length_m is None:
            return None
        return round(current.length_m / pitch_m) - round(previous.length_m / pitch_m)

    def _handle_missing_frames(
        self, timestamp: float, reading: LineReading
    ) -> Iterator[LocatedItem]:
        """Decide whether a pause in the frames is a stopped line or an outage."""
        loss_detector = self._loss_detector
        expected_rows, tolerance_rows = self._get_expected_rows(timestamp, reading)
        overdue_rows = None
        if expected_rows is not None and not self._is_area_scan:
            if loss_detector.accounted_row_count is None and not self._outage:
                loss_detector.accounted_row_count = expected_rows
            if loss_detector.accounted_row_count is not None:
                missing_rows = expected_rows - loss_detector.accounted_row_count
                overdue_rows = missing_rows - self._frame_row_count
        coil = self._segmenter.coil
        is_idle = reading.is_idle or (coil is not None and not coil.is_open)
        if self._may_stall or (is_idle if overdue_rows is None else overdue_rows <= tolerance_rows):
            self._timeout_start_time = timestamp
            if overdue_rows is None and self._outage and self._outage.cause == "no_frames":
                self._outage = None

        # If a coil's frames ended well before its signal, the signal is held back until it is
        # known whether those frames were lost.
        is_position_known = overdue_rows is not None or not (self._is_live and coil)
        signal_cutoff_time = timestamp
        if not (is_position_known or self._outage):
            signal_cutoff_time = min(timestamp, self._timeout_start_time + _SIGNAL_FRAME_TIMEOUT_S)
        if is_position_known or timestamp - self._last_row_time > _SIGNAL_FRAME_TIMEOUT_S:
            if self._is_area_scan:
                end_reading = self._last_view_reading
            else:
                end_reading = self._get_end_reading(reading, loss_detector.accounted_row_count)
            yield from self._advance_segmenter(None, 0, signal_cutoff_time, end_reading)

        is_stalled = reading.is_encoder_stalled
        timeout_s = _STALLED_ENCODER_TIMEOUT_S if is_stalled else self._camera.timeout_s
        if not self._outage and timestamp - self._timeout_start_time > timeout_s:
            detail = f"no frame for over {timeout_s:g} s, and the line has not reported a stop"
            self._outage = FrameLoss("no_frames", detail)
            yield self._outage
        if self._outage and overdue_rows is not None and overdue_rows >= 1:
            loss_chunk = loss_detector.record_loss(self._outage, overdue_rows, timestamp)
            yield from self._locate_chunks([loss_chunk])

    def _start_unreachable_coils(
        self, timestamp: float, reading: LineReading
    ) -> Iterator[LocatedItem]:
        """Start each coil whose head the rows will not reach, since they stopped or were lost."""
        while (remaining_rows := self._segmenter.rows_to_next_head) is not None:
            is_uncounted = (
                reading.length_m is None
                or self._is_area_scan
                or self._loss_detector.accounted_row_count is None
            )
            remaining_m = remaining_rows * (self._row_pitch_m or 0)
            is_tail_negligible = reading.is_idle and remaining_m <= _NEGLIGIBLE_TAIL_M
            if not (self.active_outage and is_uncounted) and not is_tail_negligible:
                pause_s = timestamp - self._last_row_time
                if reading.state != "empty" or pause_s < self._camera.timeout_s:
                    return
                detail = "the frames ended before the coil's tail did"
                yield FrameLoss("no_frames", detail, remaining_rows)
            yield from self._carry_outage_over(self._segmenter.start_next_coil())
