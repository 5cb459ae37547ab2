"""Test of position accuracy over a 2 km coil, with speed changes, a stop and dropped frames."""

from typing import NamedTuple

import numpy as np
import pytest

from edge.capture.simulator import SHEET_ROWS, Simulator
from edge.domain.frames import FrameLoss
from tests.support.fake_line import FakeLine
from tests.support.moving_strip import ENCODER_CAMERA, PASSING_CONFIG

FREE_RUNNING_CAMERA = ENCODER_CAMERA | {"rows_per_s": 3200}
COIL_LENGTH_M = 2000
ROWS_PER_M = 500
TICK_S = 0.02
PROFILE_TIMES_S = 0, 10, 100, 110, 200, 212, 232, 245, 900
PROFILE_SPEEDS_M_S = 0.5, 5, 5, 3, 6, 0, 0, 5.5, 5.5
STANDSTILL_TICK = 11_500
ENCODER_FRAME_ROWS = 256
FREE_RUNNING_FRAME_ROWS = 64


class Dropout(NamedTuple):
    """A range in which every frame that starts there is lost."""

    start_m: float
    end_m: float
    is_reported: bool


DROPOUTS = [Dropout(300, 303, True), Dropout(900, 900.9, True), Dropout(1500, 1510, False)]


class LoopedStrip:
    """A strip that repeats 42 sheets, since simulating all 2 km would dominate the test's time."""

    SHEET_COUNT = 42

    def __init__(self):
        self._simulator = Simulator(7, 704, margin_px=64, defect_chance=0.13)
        self._pixels = self._simulator.rows(0, self.SHEET_COUNT * SHEET_ROWS)

    def get_rows(self, row_indices):
        return self._pixels[row_indices % len(self._pixels)]

    def generate_defect_centers(self, end_row):
        """Yield each defect's center, in m from the head and mm from the drive side."""
        boxes = [
            defect.box
            for sheet_index in range(self.SHEET_COUNT)
            for defect in self._simulator.planted(sheet_index)
        ]
        for loop_start_row in range(0, end_row, len(self._pixels)):
            for x0, y0, x1, y1 in boxes:
                if loop_start_row + y1 < end_row:
                    center_row = (y0 + y1) / 2
                    across_px = (x0 + x1) / 2 - self._simulator.get_left_edge_px(center_row)
                    along_m = (loop_start_row + center_row) / ROWS_PER_M
                    yield along_m, across_px * ENCODER_CAMERA["mm_per_px"]


def run_coil(line, strip, is_free_running):
    """Drive the coil past the camera, and return the start and end in m of each lost frame."""
    rng = np.random.default_rng(0)
    length_m = 0.0
    next_row = pending_loss_rows = 0
    lost_frame_spans_m = []
    line.send_signal(coil="24-1187", length_m=0, speed_m_min=30)
    tick = 0
    while length_m < COIL_LENGTH_M:
        tick += 1
        speed_m_s = np.interp((tick - 0.5) * TICK_S, PROFILE_TIMES_S, PROFILE_SPEEDS_M_S)
        previous_length_m = length_m
        length_m += speed_m_s * TICK_S
        line.now += TICK_S
        if tick % 4 == 0:
            # The counter has up to 4 ms of latency, and wraps around like a 16-bit register.
            counter_m = round(length_m - speed_m_s * rng.uniform(0, 0.004), 3) % 655.36
            line.send_signal(length_m=counter_m, speed_m_min=float(speed_m_s * 60))

        frames = []
        if is_free_running:
            positions_m = np.linspace(
                previous_length_m, length_m, FREE_RUNNING_FRAME_ROWS, endpoint=False
            )
            frames.append(positions_m * ROWS_PER_M)
        else:
            while next_row + ENCODER_FRAME_ROWS <= length_m * ROWS_PER_M:
                frames.append(np.arange(next_row, next_row + ENCODER_FRAME_ROWS))
                next_row += ENCODER_FRAME_ROWS
        for frame_rows in frames:
            start_m = frame_rows[0] / ROWS_PER_M
            end_m = length_m if is_free_running else (frame_rows[-1] + 1) / ROWS_PER_M
            if dropout := find_dropout(start_m):
                lost_frame_spans_m.append((start_m, end_m))
                if dropout.is_reported:
                    pending_loss_rows += len(frame_rows)
                continue
            if pending_loss_rows:
                line.push_frame(FrameLoss("dropped", "lost", pending_loss_rows))
                pending_loss_rows = 0
            pixels = strip.get_rows(frame_rows.round().astype(int))
            pixels[0, 0] = tick % 8  # A real sensor never repeats a frame exactly.
            line.push_frame(pixels, delay_s=rng.uniform(0, 0.003))
        if not frames and tick % 5 == 0:
            line.push_frame(None)

        if tick == STANDSTILL_TICK:
            line.cameras[0].status.last_gap = None
            health = line.get_health()
            assert (health.state, health.reason) == ("idle", "the line is stopped")
    return lost_frame_spans_m


def find_dropout(position_m):
    return next(
        (dropout for dropout in DROPOUTS if dropout.start_m <= position_m < dropout.end_m), None
    )


@pytest.mark.parametrize(
    "camera", [ENCODER_CAMERA, FREE_RUNNING_CAMERA], ids=["encoder", "free-running"]
)
def test_long_coil_has_accurate_gaps_length_and_defect_positions(model, tmp_path, camera):
    line = FakeLine(model, tmp_path, camera, **PASSING_CONFIG)
    strip = LoopedStrip()
    lost_frame_spans_m = run_coil(line, strip, is_free_running="rows_per_s" in camera)
    [coil] = line.finish_run().coils

    expected_gaps_m = []
    for dropout in DROPOUTS:
        spans_m = [span for span in lost_frame_spans_m if find_dropout(span[0]) == dropout]
        expected_gaps_m.append((spans_m[0][0], spans_m[-1][1]))
    gaps_m = np.array([(gap["start_m"], gap["end_m"]) for gap in line.gaps])
    assert gaps_m == pytest.approx(np.array(expected_gaps_m), abs=0.12)
    assert coil["length_m"] == pytest.approx(COIL_LENGTH_M, abs=0.6)
    inspected_m = coil["length_m"] * coil["inspected_share"]
    assert inspected_m + np.diff(gaps_m).sum() == pytest.approx(coil["length_m"], abs=0.005)
    assert coil["width_mm"] == pytest.approx(288, abs=2)
    assert coil["verdict"] == "incomplete"

    along_m = np.array([(event["start_m"] + event["end_m"]) / 2 for event in line.events])
    across_mm = np.array([(event["left_mm"] + event["right_mm"]) / 2 for event in line.events])
    is_located_correctly = []
    for expected_m, expected_mm in strip.generate_defect_centers(end_row=999_000):
        if any(start_m - 0.5 < expected_m < end_m + 0.5 for start_m, end_m in gaps_m):
            continue
        nearby_indices = np.flatnonzero(np.abs(along_m - expected_m) < 0.45)
        is_located_correctly.append(
            len(nearby_indices) == 1
            and abs(along_m[nearby_indices[0]] - expected_m) <= max(0.05, expected_m / 1000)
            and abs(across_mm[nearby_indices[0]] - expected_mm) <= 3
        )
    assert len(is_located_correctly) >= 200
    assert np.mean(is_located_correctly) >= 0.95
