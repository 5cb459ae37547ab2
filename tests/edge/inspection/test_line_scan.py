"""Tests for the events that line-scan frames produce."""

import time

import numpy as np
import pytest

from edge.capture.images import list_images, read_image
from edge.capture.simulator import Simulator
from edge.config import CameraConfig
from edge.domain.frames import FrameLoss
from edge.inspection.camera_pipeline import create_scan_stages
from edge.inspection.result import InspectionResult
from edge.strip.position.coil_segmenter import LocatedFrame
from edge.strip.quality.row_coverage import Gap
from tests.support.frame_processing import collect_final_events, process_frames
from tests.support.images import (
    make_defective_strip,
    make_scratched_strip,
    make_tiled_strip,
    split_into_frames,
)


def inspect_frames(detector, items, max_wait_s=1000):
    """Return the final events of these frames and losses, all of which must be closed."""
    events = collect_final_events(process_frames(detector, items, max_wait_s=max_wait_s))
    assert all(event.state == "closed" for event in events)
    return events


def get_comparison_keys(events):
    return sorted((event.box_px, event.class_id, event.score) for event in events)


def assert_events_independent_of_frame_height(detector, strip):
    reference_events = inspect_frames(detector, split_into_frames(strip, 100))
    assert len(reference_events) >= 100
    for frame_rows in (333, 1024):
        events = inspect_frames(detector, split_into_frames(strip, frame_rows))
        assert get_comparison_keys(events) == get_comparison_keys(reference_events)
    for event in reference_events:
        x0, y0, x1, y1 = event.crop_px
        assert np.array_equal(event.crop, strip[y0:y1, x0:x1])


def test_line_scan_is_independent_of_frame_height_on_real_steel(real_data, detector):
    strip = make_tiled_strip(real_data / "neu-det/val/images")
    assert_events_independent_of_frame_height(detector, strip)


def test_line_scan_is_independent_of_frame_height_on_simulated_steel(detector):
    assert_events_independent_of_frame_height(detector, make_defective_strip(18_000))


def test_line_scan_partial_bands_do_not_change_final_events(detector):
    strip = make_defective_strip(3600)
    slow_line_events = inspect_frames(detector, split_into_frames(strip, 77), max_wait_s=1e-6)
    fast_line_events = inspect_frames(detector, [strip])
    assert get_comparison_keys(slow_line_events) == get_comparison_keys(fast_line_events)


def test_line_scan_reports_open_event_when_line_stops(detector):
    camera = CameraConfig(max_wait_s=1e-6)
    processor, collector = create_scan_stages("line", detector, camera, time.monotonic)
    assert not list(processor.process_frame(LocatedFrame(make_scratched_strip(300, 80, 200))))
    [event] = collect_final_events(map(collector.collect_result, processor.submit_overdue_rows()))
    assert event.state == "open"
    assert detector.classes[event.class_id] == "scratches"
    assert not list(processor.submit_overdue_rows())


@pytest.mark.parametrize("seed", range(4))
def test_line_scan_merges_scratch_across_bands(detector, seed):
    strip = make_scratched_strip(9000, 300, 8400, seed)
    [event] = inspect_frames(detector, split_into_frames(strip, 500))
    assert event.box_px == pytest.approx((200, 300, 220, 8700), abs=60)


@pytest.mark.parametrize(("width_px", "gain"), [(4, 1.7), (5, 1.9), (6, 1.7)])
def test_line_scan_joins_uniform_scratch_through_segmentation_map(detector, width_px, gain):
    strip = Simulator(1, 512, margin_px=0, defect_chance=0).rows(0, 5000).astype(float)
    strip[300:4700, 200 : 200 + width_px] *= gain
    [event] = inspect_frames(detector, [strip.clip(0, 255).astype(np.uint8)])
    _, y0, _, y1 = event.box_px
    assert (y0, y1) == pytest.approx((300, 4700), abs=60)


def test_line_scan_reports_continuous_real_scratch_as_one_event(real_data, detector):
    tile = read_image(real_data / "neu-det/val/images/scratches_52.jpg")
    [event] = inspect_frames(detector, [np.pad(tile, [(0, 5800), (0, 0)], "symmetric")])
    _, y0, _, y1 = event.box_px
    assert y1 - y0 > 5800


@pytest.mark.parametrize(
    ("class_name", "min_success_rate"),
    [("pitted_surface", 0.95), ("crazing", 0.95), ("rolled-in_scale", 0.7)],
)
def test_line_scan_reports_extended_defect_as_few_events_with_area(
    real_data, detector, class_name, min_success_rate
):
    tile_paths = [
        path
        for path in list_images(real_data / "neu-det/val/images")
        if path.name.startswith(class_name)
    ]
    success_count = with_area_count = 0
    for path in tile_paths:
        strip = np.pad(read_image(path), [(0, 5800), (0, 0)], "symmetric")
        events = collect_final_events(process_frames(detector, split_into_frames(strip, 500)))
        events = [event for event in events if detector.classes[event.class_id] == class_name]
        is_row_covered = np.zeros(6000, bool)
        for event in events:
            _, y0, _, y1 = event.box_px
            is_row_covered[y0:y1] = True
        if len(events) <= 3 and is_row_covered.mean() >= 0.8:
            success_count += 1
        if any(event.area_px for event in events):
            with_area_count += 1
    assert success_count / len(tile_paths) >= min_success_rate
    assert with_area_count > len(tile_paths) / 2


def test_line_scan_splits_event_at_gap_and_keeps_row_numbers(detector):
    strip = make_scratched_strip(3000, 300, 2400)
    items = [strip[:1000], FrameLoss("dropped", "lost", 501), strip[1501:]]
    first_event, second_event = inspect_frames(detector, items)
    assert (first_event.box_px[1], second_event.box_px[3]) == pytest.approx((300, 2700), abs=60)
    assert first_event.box_px[3] <= 1000 < 1501 <= second_event.box_px[1]

    outputs = list(process_frames(detector, items, max_wait_s=1e-6))
    assert Gap("dropped", "lost", 1000, 1501) in outputs
    results = [output for output in outputs if isinstance(output, InspectionResult)]
    assert sum(result.new_pixel_count for result in results) == 512 * (3000 - 501)


def test_line_scan_accepts_change_of_frame_width(detector):
    strip = make_scratched_strip(500, 100, 250)
    first_event, second_event = inspect_frames(detector, [strip, strip[:, 100:]])
    box_shift = np.subtract(second_event.box_px, first_event.box_px)
    assert box_shift == pytest.approx([-100, 500, -100, 500], abs=25)
