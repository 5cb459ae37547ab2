"""Tests that both scan modes tell a real strip edge from a defect beside it."""

import numpy as np
import pytest

from edge.capture.images import list_images, read_image
from edge.capture.simulator import generate_patch
from tests.support.frame_processing import collect_final_events, process_frames


def read_gc10_frames(real_data):
    directories = real_data / "frames/train/gc10", real_data / "frames/val/gc10"
    return [read_image(path) for directory in directories for path in list_images(directory)]


@pytest.mark.parametrize("mode", ["line", "area"])
@pytest.mark.parametrize("edge_side", ["left", "right"])
def test_scan_ignores_real_edge_but_detects_adjacent_defect(real_data, detector, mode, edge_side):
    patch_gain = generate_patch(np.random.default_rng(1))
    patch_rows, patch_width_px = patch_gain.shape
    expected_center = 50 + patch_width_px / 2, 500 + patch_rows / 2
    tested_frame_count = 0
    for frame in read_gc10_frames(real_data):
        # Locate the edge independently of the product's method, by a fixed threshold.
        is_steel_column = np.median(frame[450:650], axis=0) > 60
        edge_px = int(is_steel_column.argmax())
        if edge_px < 100:
            continue
        tested_frame_count += 1
        pixels = frame.astype(float)
        pixels[500 : 500 + patch_rows, edge_px + 50 : edge_px + 50 + patch_width_px] *= patch_gain
        image = pixels.astype(np.uint8)
        if edge_side == "right":
            image = np.fliplr(image)

        events = collect_final_events(process_frames(detector, [image], mode))

        boxes = np.array([event.box_px for event in events])
        center_x, center_y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
        if edge_side == "right":
            center_x = frame.shape[1] - center_x
        edge_distances_px = center_x - edge_px
        assert edge_distances_px.min() > 40
        errors_px = np.abs(np.c_[edge_distances_px, center_y] - expected_center).max(axis=1)
        assert errors_px.min() < 25
    assert tested_frame_count == 7
