"""Tests for the geometric detection of edge cracks, notches and bites."""

import numpy as np
import pytest

from tests.edge.detection.openings.helpers import (
    BAND_BOUNDARY_ROW,
    LEFT_PX,
    RIGHT_PX,
    ROW_COUNT,
    WIDTH_PX,
    add_noise,
    detect_openings,
    render_steel,
    render_strip,
)
from tests.support.geometric_defects import (
    BACKLIGHT_LEVEL,
    FRONT_LIGHT_LEVEL,
    create_edge_defect_mask,
    cut_out_mask,
    cut_strip_edges,
)

each_lighting = pytest.mark.parametrize("level", [FRONT_LIGHT_LEVEL, BACKLIGHT_LEVEL])
ROWS = np.arange(ROW_COUNT)


def draw_edge_defect(strip, kind, row, depth_px, length_px, level=FRONT_LIGHT_LEVEL):
    mask = create_edge_defect_mask(strip.shape, kind, LEFT_PX, row, depth_px, length_px)
    return cut_out_mask(strip, mask, level)


@each_lighting
@pytest.mark.parametrize("row", [700, BAND_BOUNDARY_ROW])
@pytest.mark.parametrize(
    ("kind", "depth_px", "length_px"),
    [
        ("crack", 30, 4),
        ("crack", 120, 2),
        ("diagonal_crack", 60, 3),
        ("notch", 30, 30),
        ("bite", 30, 600),
        ("bite", 200, 600),
        ("saw", 30, 480),
    ],
)
def test_edge_defect_is_reported_once_with_its_depth(level, row, kind, depth_px, length_px):
    image = add_noise(draw_edge_defect(render_strip(level), kind, row, depth_px, length_px, level))
    [(class_name, (x0, y0, x1, y1))] = detect_openings(image)
    assert class_name == "edge_defect"
    assert x0 == pytest.approx(LEFT_PX, abs=5)
    # The part of a tapering crack that is one pixel wide fades in the blur.
    min_depth_px = depth_px / 2 if kind == "crack" else depth_px - 5
    assert min_depth_px <= x1 - LEFT_PX <= depth_px + 5
    assert y0 <= row + 2 and y1 >= row
    if kind != "diagonal_crack":
        assert y1 - y0 == pytest.approx(length_px, abs=max(32, 0.1 * length_px))
    mirrored_box = WIDTH_PX - x1, y0, WIDTH_PX - x0, y1
    assert detect_openings(image[:, ::-1]) == [("edge_defect", mirrored_box)]


@pytest.mark.parametrize(
    ("kind", "row", "length_px"),
    [("crack", 8, 4), ("crack", 492, 4), ("bite", 0, 300), ("bite", 500, 300), ("saw", 250, 960)],
)
def test_edge_defect_is_found_at_an_end_of_the_segment(kind, row, length_px):
    image = draw_edge_defect(render_strip()[:500], kind, row, 50, length_px)
    assert [class_name for class_name, _ in detect_openings(image)] == ["edge_defect"]


def test_edge_defect_is_found_on_a_moving_edge():
    shift_px = 30 * np.sin((ROWS - 700) / 250)
    strip = cut_strip_edges(render_steel(), LEFT_PX + shift_px, RIGHT_PX + shift_px)
    [(_, (_, y0, _, y1))] = detect_openings(draw_edge_defect(strip, "notch", 700, 30, 30))
    assert 600 < y0 < 700 < y1 < 800


def test_edge_defect_is_found_in_backlight_beside_dark_steel():
    strip = cut_strip_edges(render_steel()[:600] // 4, LEFT_PX, WIDTH_PX, BACKLIGHT_LEVEL)
    image = draw_edge_defect(strip, "notch", 300, 40, 40, BACKLIGHT_LEVEL)
    assert [class_name for class_name, _ in detect_openings(image)] == ["edge_defect"]


@each_lighting
@pytest.mark.parametrize("right_px", [RIGHT_PX, 2 * WIDTH_PX], ids=["two_edges", "one_edge"])
@pytest.mark.parametrize(
    ("shift_px", "inset_px"),
    [
        (40 * np.sin(ROWS / 200), 0),
        (0, 80 * (ROWS > 1000)),
        (0, 80 * (ROWS < BAND_BOUNDARY_ROW)),
        (10 * np.sin(ROWS / 500), np.interp(ROWS, [2000, 2200], [0, 100])),
        (0, 60 * ((ROWS > 600) & (ROWS < 1800))),
    ],
    ids=["wander", "narrowing_step", "widening_step", "ramp", "narrow_section"],
)
def test_ordinary_edges_raise_nothing(level, right_px, shift_px, inset_px):
    edges_px = LEFT_PX + shift_px + inset_px, right_px + shift_px - inset_px
    lamp_profile = 1.2 - 0.5 * np.linspace(-1, 1, WIDTH_PX, dtype=np.float32) ** 2
    strip = cut_strip_edges(render_steel() * lamp_profile, *edges_px, level)
    assert detect_openings(add_noise(strip)) == []


@pytest.mark.parametrize("shape", [(1, 1), (1, 640), (17, 5), (300, 2)])
def test_tiny_image_raises_nothing(shape):
    assert detect_openings(render_strip()[: shape[0], : shape[1]]) == []
