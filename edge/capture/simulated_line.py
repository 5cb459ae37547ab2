"""A simulated production line: consecutive coils, speed changes, a stop and a damaged roll."""

import functools
import itertools
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from edge.capture.simulator import SHEET_ROWS, Simulator, generate_inclusion
from edge.common.types import GrayImage
from edge.domain.line_signal import MAX_SPEED_M_MIN, Signal

MM_PER_PX = 1.0
"""The pixel size, both across and along the strip."""
ROLL_DIAMETER_MM = 420
"""The diameter of the roll that marks every third coil."""
FRAME_ROWS = 32
_DEFECT_PROBABILITIES = 0.08, 0.3, 0.12
"""Successive coils cycle through these values of `Simulator.defect_chance`."""
_ROLL_MARK_OFFSET_PX = 40
_SPEED_PROFILE_TIMES_S = 0, 1, 35, 42, 62, 70, 100, 104, 106, 110
_SPEED_PROFILE_FACTORS = 0.3, 1, 1, 1.6, 1.6, 0.7, 0.7, 0, 0, 0.3
"""The speed at each time, as a multiple of the nominal speed. The profile repeats."""
_TICK_S = 0.02
_TICKS_PER_SIGNAL = 5


@functools.cache
def _get_start_time() -> float:
    """Return a start time that is shared, so that all cameras in a process see the same line."""
    return time.monotonic()


class SimulatedLine:
    """One camera's view of the simulated line.

    Args:
        simulator: Renders the strip.
        coil_length_m: The length of each coil, which is rounded to whole sheets.
        sends_signals: Emit the PLC's signals and render the roll marks. Enable it for only one
            camera of a line.
    """

    def __init__(self, simulator: Simulator, coil_length_m: float, *, sends_signals: bool) -> None:
        self._simulator = simulator
        self._sends_signals = sends_signals
        sheets_per_coil = max(1, round(coil_length_m * 1000 / MM_PER_PX / SHEET_ROWS))
        self._rows_per_coil = SHEET_ROWS * sheets_per_coil
        self._coil_name_prefix = time.strftime("%j-%H%M")

    def generate_recording(self, row_count: int) -> Iterator[GrayImage | Signal]:
        """Yield `row_count` rows and their coil signals, without delays."""
        for first_row in range(0, row_count, SHEET_ROWS):
            if self._sends_signals:
                yield Signal(coil=self._format_coil_name(first_row))
            yield self.render_rows(first_row, min(SHEET_ROWS, row_count - first_row))

    def generate_live_frames(self, nominal_rows_per_s: float) -> Iterator[GrayImage | Signal]:
        """Yield frames and signals in real time, like an encoder-triggered camera and a PLC."""
        position_rows, next_row = 0.0, 0
        for tick in itertools.count():
            profile_time_s = tick * _TICK_S % _SPEED_PROFILE_TIMES_S[-1]
            speed_factor = np.interp(profile_time_s, _SPEED_PROFILE_TIMES_S, _SPEED_PROFILE_FACTORS)
            rows_per_s = nominal_rows_per_s * float(speed_factor)
            position_rows += rows_per_s * _TICK_S
            delay_s = _get_start_time() + tick * _TICK_S - time.monotonic()
            time.sleep(max(0, delay_s))

            is_coil_head = position_rows % self._rows_per_coil < rows_per_s * _TICK_S
            # A late signal is skipped, because it would make the line appear slower than it is.
            is_signal_due = tick % _TICKS_PER_SIGNAL == 0 and delay_s > -2 * _TICK_S
            if self._sends_signals and (is_coil_head or is_signal_due):
                lateness_s = max(0, -delay_s)
                yield Signal(
                    coil=self._format_coil_name(int(position_rows)),
                    length_m=(position_rows + lateness_s * rows_per_s) * MM_PER_PX / 1000,
                    speed_m_min=min(MAX_SPEED_M_MIN, rows_per_s * MM_PER_PX * 60 / 1000),
                )
            while next_row + FRAME_ROWS <= position_rows:
                yield self.render_rows(next_row, FRAME_ROWS)
                next_row += FRAME_ROWS

    def render_rows(self, first_row: int, row_count: int) -> GrayImage:
        """Render rows, which must all lie within one sheet."""
        coil_index = first_row // self._rows_per_coil
        defect_probability = _DEFECT_PROBABILITIES[coil_index % len(_DEFECT_PROBABILITIES)]
        simulator = replace(self._simulator, defect_chance=defect_probability)
        image = simulator.rows(first_row, row_count)
        if coil_index % 3 == 2 and self._sends_signals:
            self._draw_roll_marks(image, first_row)
        return image

    def _draw_roll_marks(self, image: GrayImage, first_row: int) -> None:
        mark_gain = generate_inclusion(np.random.default_rng(3))
        mark_height, mark_width = mark_gain.shape
        pitch_rows = np.pi * ROLL_DIAMETER_MM / MM_PER_PX
        row_offsets = ((first_row + np.arange(len(image))) % pitch_rows).astype(np.intp)
        is_marked_row = row_offsets < mark_height
        left = self._simulator.margin_px + _ROLL_MARK_OFFSET_PX
        region = np.s_[is_marked_row, left : left + mark_width]
        image[region] = (image[region] * mark_gain[row_offsets[is_marked_row]]).clip(0, 255)

    def _format_coil_name(self, row: int) -> str:
        return f"{self._coil_name_prefix}-{row // self._rows_per_coil + 1:02}"
