"""Packing of patches into atlases, and splitting of the outputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.common.geometry import compute_box_area
from edge.detection.screening.atlas import (
    ATLAS_SHAPES,
    MAX_ATLAS_SHAPE,
    PatchAtlas,
    pack_patches,
    plan_atlases,
    sum_area_px,
)
from edge.detection.screening.regions import get_verification_region
from edge.detection.tiling.bands import BandSplitter
from edge.detection.tiling.window_layout import WindowRegion, compute_window_layout
from edge.inference.input_spec import BAND_ROWS, PAD_GRAY_LEVEL
from tests.support.detections import make_detections

STRIP = np.random.default_rng(0).integers(0, PAD_GRAY_LEVEL, (BAND_ROWS, 2048), np.uint8)
BAND = next(BandSplitter.split_image(STRIP))


def make_region_without_context(x, y, width, height):
    box = x, y, x + width, y + height
    return WindowRegion(box, box)


@st.composite
def generate_patch(draw):
    x, y, width, height = (32 * draw(st.integers(1, max_cells)) for max_cells in (28, 28, 36, 38))
    return make_region_without_context(x, y, width, height)


@given(st.lists(generate_patch(), min_size=1, max_size=12, unique=True))
def test_pack_patches_places_each_patch_once_on_gray_background(patches):
    atlases = pack_patches(patches)
    assert sorted(patch for atlas in atlases for patch in atlas.patch_origins) == sorted(patches)
    for atlas in atlases:
        pixels = atlas.render_pixels(BAND)
        assert pixels.shape == atlas.shape
        assert np.count_nonzero(pixels != PAD_GRAY_LEVEL) == sum_area_px(atlas.patch_origins)
        for patch, (x, y) in atlas.patch_origins.items():
            x0, y0, x1, y1 = patch.input_box
            assert np.array_equal(pixels[y:, x:][: y1 - y0, : x1 - x0], STRIP[y0:y1, x0:x1])


def test_pack_patches_puts_small_patches_in_smallest_atlas():
    patches = [make_region_without_context(32 * index, 0, 160, 160) for index in range(14)]
    assert [atlas.shape for atlas in pack_patches(patches)] == [ATLAS_SHAPES[0]]


def test_plan_atlases_uses_narrow_atlas_for_narrow_window():
    window = make_region_without_context(0, 0, 672, 512)
    atlases = plan_atlases([get_verification_region(window)], window)
    assert sum_area_px(atlases) < 0.4 * sum_area_px([window])


@pytest.mark.parametrize("width", [640, 1300, 1400, 2048, 2500, 4096, 16384])
def test_plan_atlases_adds_little_overhead_to_fully_selected_window(width):
    band = next(BandSplitter.split_image(np.zeros((BAND_ROWS, width), np.uint8)))
    window = compute_window_layout(band, None, is_unsliced=True)[-1]
    atlases = plan_atlases(window.split_to_fit(MAX_ATLAS_SHAPE), window)
    valid_boxes = [patch.valid_box for atlas in atlases for patch in atlas.patch_origins]
    assert sum(map(compute_box_area, valid_boxes)) == compute_box_area(window.valid_box)
    assert sum_area_px(atlases) < 1.3 * sum_area_px([window])
    assert all(atlas.shape == MAX_ATLAS_SHAPE for atlas in atlases) == (width in (2048, 4096))


def test_split_outputs_returns_valid_part_in_strip_coordinates():
    first_patch = WindowRegion((992, 4992, 1088, 5088), (1024, 5024, 1056, 5056))
    second_patch = WindowRegion((0, 6400, 96, 6464), (0, 6400, 64, 6432))
    atlas = PatchAtlas((96, 192), {first_patch: (0, 0), second_patch: (96, 32)})
    candidates = make_detections(
        (40, 40, 50, 50, 0.9, 0), (70, 40, 80, 50, 0.8, 0), (100, 40, 110, 50, 0.7, 0)
    )
    segmentation_map = np.arange(6 * 12, dtype=np.float32).reshape(6, 12, 1)
    results = atlas.split_outputs(candidates, np.array([7, 8, 9]), segmentation_map)
    first_result, second_result = results[first_patch], results[second_patch]
    assert list(first_result.candidates) == [((1032, 5032, 1042, 5042), 0.9, 0)]
    assert list(second_result.candidates) == [((4, 6408, 14, 6418), 0.7, 0)]
    assert first_result.origin == (1024, 5024)
    assert first_result.segmentation_map.ravel().tolist() == [26, 27, 38, 39]
    assert second_result.segmentation_map.ravel().tolist() == [30, 31, 32, 33, 42, 43, 44, 45]
