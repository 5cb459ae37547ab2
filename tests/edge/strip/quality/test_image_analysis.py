"""Tests for strip edge detection and image quality checks."""

import numpy as np
import pytest

from edge.capture.images import list_images, read_image
from edge.capture.simulator import Simulator
from edge.strip.quality.image_analysis import analyze_image


@pytest.mark.parametrize("background_level", [0, 21, 255], ids=["black", "dim", "backlit"])
def test_analyze_image_follows_wandering_edges(background_level):
    simulator = Simulator(1, 1024)
    pixels = simulator.rows(0, 4096)
    pixels = np.where(pixels < 60, background_level, pixels).astype(np.uint8)
    edges = analyze_image(pixels).strip_edges
    expected_left_px = np.array(
        [simulator.get_left_edge_px(block_row + 16) for block_row in range(0, 4096, 32)]
    )
    strip_width_px = 1024 - 2 * 96
    assert edges.left == pytest.approx(expected_left_px, abs=3)
    assert edges.right == pytest.approx(expected_left_px + strip_width_px, abs=3)


def test_analyze_image_does_not_mistake_dark_defect_for_edge():
    pixels = Simulator(1, 1024, margin_px=0, defect_chance=0).rows(0, 1024)
    pixels[300:480, :90] //= 4
    assert not np.isfinite(analyze_image(pixels).strip_edges.left).any()


@pytest.mark.parametrize(
    "directory",
    ["frames/train/gc10", "frames/val/gc10", "frames/val/severstal", "neu-det/val/images"],
)
def test_analyze_image_reports_no_fault_on_real_steel(real_data, directory):
    for path in list_images(real_data / directory):
        analysis = analyze_image(read_image(path), min_brightness=28, min_focus=0.8)
        assert not analysis.is_dark.any()
        assert not analysis.is_partly_dark.any()
        assert not analysis.is_saturated.any()
        assert not analysis.is_blurred.any()
