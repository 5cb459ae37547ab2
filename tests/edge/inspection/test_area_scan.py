"""Tests that overlapping area-scan views give one event per defect."""

import numpy as np
import pytest

from edge.capture.simulator import Simulator
from tests.support.frame_processing import collect_final_events, process_frames
from tests.support.images import make_scratched_strip
from tests.support.sensor_noise import add_sensor_noise

SIMULATOR = Simulator(5, 1280, defect_chance=1)


def inspect_views(detector, views):
    return collect_final_events(process_frames(detector, add_sensor_noise(views), "area"))


def test_area_scan_reports_each_stationary_defect_once(detector):
    events = inspect_views(detector, [SIMULATOR.rows(0, 1024)] * 40)
    assert len(events) == len(SIMULATOR.planted(0))


@pytest.mark.parametrize("step_rows", [64, 450])
def test_area_scan_reports_each_moving_defect_once_at_its_position(detector, step_rows):
    top_rows = [*range(0, 2048 - 720, step_rows), 2048 - 720]
    events = inspect_views(detector, [SIMULATOR.rows(top_row, 720) for top_row in top_rows])
    planted_defects = SIMULATOR.planted(0) + SIMULATOR.planted(1)
    assert len(events) == len(planted_defects)
    for defect in planted_defects:
        assert any(event.box_px == pytest.approx(defect.box, abs=40) for event in events)


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_area_scan_tracks_strip_in_any_direction(detector, quarter_turns):
    strip = SIMULATOR.rows(0, 2048)
    views = [np.rot90(strip[row : row + 720], -quarter_turns) for row in range(0, 1329, 166)]
    assert len(inspect_views(detector, views)) == len(SIMULATOR.planted(0) + SIMULATOR.planted(1))


def test_area_scan_merges_scratch_longer_than_one_view(detector):
    strip = make_scratched_strip(3000, 300, 2400)
    [event] = inspect_views(detector, [strip[row : row + 480] for row in range(0, 2521, 120)])
    assert event.box_px == pytest.approx((200, 300, 220, 2700), abs=60)
