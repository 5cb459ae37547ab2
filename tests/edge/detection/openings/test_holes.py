"""Tests for the geometric detection of holes."""

import cv2
import numpy as np
import pytest

from edge.capture.simulator import DEFECT_GENERATORS
from edge.detection.openings.band_analysis import find_band_openings
from edge.detection.tiling.bands import BandSplitter
from tests.edge.detection.openings.helpers import (
    BAND_BOUNDARY_ROW,
    LEFT_PX,
    add_noise,
    detect_openings,
    render_steel,
    render_strip,
)
from tests.support.geometric_defects import (
    BACKLIGHT_LEVEL,
    FRONT_LIGHT_LEVEL,
    create_hole_mask,
    cut_out_mask,
)

each_lighting = pytest.mark.parametrize("level", [FRONT_LIGHT_LEVEL, BACKLIGHT_LEVEL])


@each_lighting
@pytest.mark.parametrize("diameter_px", [8, 30, 400])
@pytest.mark.parametrize("row", [700, BAND_BOUNDARY_ROW + 3])
def test_hole_is_reported_once_with_its_size(level, diameter_px, row):
    strip = render_strip(level)
    image = cut_out_mask(strip, create_hole_mask(strip.shape, 320, row, diameter_px), level)
    [(class_name, box)] = detect_openings(add_noise(image))
    radius_px = diameter_px // 2
    assert class_name == "hole"
    expected_box = 320 - radius_px, row - radius_px, 321 + radius_px, row + 1 + radius_px
    assert box == pytest.approx(expected_box, abs=2)


@each_lighting
def test_hole_is_found_without_an_edge_in_view(level):
    steel = render_steel()[:500]
    image = cut_out_mask(steel, create_hole_mask(steel.shape, 200, 300, 14), level)
    assert [class_name for class_name, _ in detect_openings(add_noise(image))] == ["hole"]


@each_lighting
def test_holes_are_found_beside_the_edge_and_each_other(level):
    strip = render_strip(level)[:500]
    centers = (LEFT_PX + 16, 100), (300, 300), (326, 300)
    mask = sum(create_hole_mask(strip.shape, x, y, 20) for x, y in centers)
    openings = detect_openings(cut_out_mask(strip, mask, level))
    assert [class_name for class_name, _ in openings] == ["hole"] * 3


@each_lighting
@pytest.mark.parametrize("end_point", [(500, 112), (190, 400)])
def test_slit_is_a_hole(level, end_point):
    strip = render_strip(level)[:500]
    mask = cv2.line(np.zeros_like(strip), (180, 100), end_point, 255, 4)
    openings = detect_openings(cut_out_mask(strip, mask, level))
    assert [class_name for class_name, _ in openings] == ["hole"]


@each_lighting
@pytest.mark.parametrize("class_name", DEFECT_GENERATORS)
def test_surface_defect_is_not_a_hole(level, class_name):
    rng = np.random.default_rng(0)
    for _ in range(40):
        image, gain = render_strip(level)[:420].copy(), DEFECT_GENERATORS[class_name](rng)
        region = image[20 : 20 + gain.shape[0], 250 : 250 + gain.shape[1]]
        region[:] = (region * gain).clip(0, 255)
        assert detect_openings(image) == []


@pytest.mark.parametrize("level", [5, 255])
@pytest.mark.parametrize("rows", [slice(None), slice(300, 900), slice(1900, None), slice(2300)])
@pytest.mark.parametrize("columns", [slice(250, 400), slice(200)])
def test_lane_of_a_lamp_fault_is_not_an_opening(level, rows, columns):
    image = render_strip().copy()
    image[rows, columns] = level
    assert detect_openings(image) == []


@pytest.fixture
def fill_window_areas_px(monkeypatch):
    """The area of the window of each flood fill."""
    areas_px, flood_fill = [], cv2.floodFill

    def record_fill(image, *args, **kwargs):
        areas_px.append(image.size)
        return flood_fill(image, *args, **kwargs)

    monkeypatch.setattr(cv2, "floodFill", record_fill)
    return areas_px


def test_long_slit_is_filled_whole_in_a_narrow_window(fill_window_areas_px):
    image = render_steel()[:1500].copy()
    cv2.polylines(image, [np.int32([(300, 100), (300, 1300), (380, 1340)])], False, 10, 6)
    [opening] = find_band_openings(next(BandSplitter.split_image(image))).holes
    assert opening.box == pytest.approx((297, 97, 384, 1344), abs=2)
    assert max(fill_window_areas_px) < image.size / 2


def test_glints_are_skipped_but_a_distant_white_hole_is_found(fill_window_areas_px):
    image = render_steel()[:600].copy()
    glint_positions = [(x, y) for x in range(40, 200, 32) for y in range(32, 256, 32)]
    for x, y in glint_positions:
        image[y : y + 3, x : x + 11] = 255
    image = cut_out_mask(image, create_hole_mask(image.shape, 320, 140, 20), BACKLIGHT_LEVEL)
    [(class_name, box)] = detect_openings(image)
    assert (class_name, box) == ("hole", pytest.approx((310, 130, 331, 151), abs=2))
    assert len(fill_window_areas_px) < len(glint_positions) / 2
