"""Resampling of a free-running camera's rows to a constant pitch, at any line speed."""

import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss
from edge.strip.position.odometer import LineReading

LINE_DATA_LOSS = FrameLoss(
    "line_data", "the line's length or speed is not coming in, so rows cannot be positioned"
)
_SMOOTHING_TIME_CONSTANT_S = 0.25
"""The length counter arrives with jitter, so following it exactly would distort the image."""
_MAX_POSITION_ERROR_M = 1
"""If the odometer is further ahead than this, the difference is reported as lost rows."""


class RowResampler:
    """Stretches or shrinks each frame to the strip length that passed during its exposure.

    Attributes:
        is_line_data_missing: Whether frames are being discarded because the length is unknown.
    """

    def __init__(self, rows_per_s: float, pitch_m: float) -> None:
        """Create a resampler from the camera's row rate and the pitch of the output rows."""
        self.is_line_data_missing = False
        self._rows_per_s = rows_per_s
        self._pitch_m = pitch_m
        self._position_m: float | None = None
        self._epoch = 0

    @property
    def end_m(self) -> float | None:
        """The odometer's length at the last output row, if known."""
        if self._position_m is None or self.is_line_data_missing:
            return None
        return math.floor(self._position_m / self._pitch_m) * self._pitch_m

    def resample_rows(
        self, item: GrayImage | FrameLoss, row_count: int, line_reading: LineReading
    ) -> Iterator[GrayImage | FrameLoss]:
        """Yield a frame or a loss at the output pitch, preceded by any loss of line data.

        Args:
            item: A camera frame, or rows that the camera lost.
            row_count: The number of camera rows in `item`.
            line_reading: The line's motion at the last of those rows.
        """
        if line_reading.length_m is None:
            if not self.is_line_data_missing:
                self.is_line_data_missing = True
                yield LINE_DATA_LOSS
            return
        was_line_data_missing = self.is_line_data_missing
        self.is_line_data_missing = False
        duration_s = row_count / self._rows_per_s
        travel_m = (line_reading.speed_m_s or 0) * duration_s
        start_m = line_reading.length_m - travel_m
        if self._position_m is None or line_reading.epoch != self._epoch:
            self._position_m, self._epoch = start_m, line_reading.epoch
        elif was_line_data_missing or (
            start_m - self._position_m > _MAX_POSITION_ERROR_M and not isinstance(item, FrameLoss)
        ):
            missed_row_count = self._advance_position(start_m)
            self._position_m = start_m
            yield replace(LINE_DATA_LOSS, rows=missed_row_count)

        if isinstance(item, FrameLoss):
            yield replace(item, rows=self._advance_position(line_reading.length_m))
            return
        smoothing_gain = min(1, duration_s / _SMOOTHING_TIME_CONSTANT_S)
        correction_m = (start_m - self._position_m) * smoothing_gain
        output_row_count = self._advance_position(self._position_m + travel_m + correction_m)
        if output_row_count:
            interpolation = cv2.INTER_AREA if 2 * output_row_count < row_count else cv2.INTER_LINEAR
            output_size = item.shape[1], output_row_count
            yield np.asarray(cv2.resize(item, output_size, interpolation=interpolation), np.uint8)

    def _advance_position(self, position_m: float) -> int:
        """Move forward to a position, never backward, and return the output rows passed."""
        assert self._position_m is not None
        previous_row = math.floor(self._position_m / self._pitch_m)
        self._position_m = max(position_m, self._position_m)
        return math.floor(self._position_m / self._pitch_m) - previous_row
