"""Regions of interest, and the patches around them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.detection.screening.atlas import MAX_ATLAS_SHAPE
from edge.detection.screening.regions import (
    compute_patches,
    compute_roi_mask,
    get_verification_region,
)
from edge.detection.tiling.window_layout import WindowRegion
from edge.inference.input_spec import CONTEXT_PX

FULL_WINDOW = WindowRegion((-32, 4000, 2048, 6240), (-32, 4096, 2048, 6144))
FULL_WINDOW_CELLS = 70, 65


def get_cell_slices(box, region):
    x0, y0, x1, y1 = (np.array(box) - region.input_box[:2] * 2) // 32
    return slice(y0, y1), slice(x0, x1)


def contains_box(outer_box, inner_box):
    return (np.subtract(inner_box, outer_box) * [1, 1, -1, -1] >= 0).all()


@st.composite
def generate_masked_window(draw):
    row_count, column_count = draw(st.integers(7, 70)), draw(st.integers(1, 80))
    context_px = draw(st.sampled_from([0, CONTEXT_PX]))
    x0, y0, x1, y1 = -32, 640, 32 * column_count - 32, 640 + 32 * row_count
    roi_mask = np.zeros((row_count, column_count), bool)
    positions, lengths = st.integers(0, 79), st.sampled_from([1, 2, 5, 9, 19, 40, 80])
    rectangles = st.lists(st.tuples(positions, positions, lengths, lengths), max_size=9)
    for y, x, height, width in draw(rectangles):
        roi_mask[y % row_count :, x % column_count :][:height, :width] = True
    return roi_mask, WindowRegion((x0, y0, x1, y1), (x0, y0 + context_px, x1, y1 - context_px))


@given(generate_masked_window())
def test_compute_patches_covers_each_selected_cell_once_with_context(masked_window):
    roi_mask, region = masked_window
    patches = compute_patches(roi_mask, region, MAX_ATLAS_SHAPE)
    patch_counts = np.zeros(roi_mask.shape, int)
    for input_box, valid_box in patches:
        assert not (np.array([input_box, valid_box]) % 32).any()
        patch_counts[get_cell_slices(valid_box, region)] += 1
        context_box = np.add(valid_box, [-32, -32, 32, 32])
        context_box = context_box.clip(region.input_box[:2] * 2, region.input_box[2:] * 2)
        assert contains_box(input_box, context_box)
        assert contains_box(region.input_box, input_box)
    valid_cells = get_cell_slices(region.valid_box, region)
    assert patch_counts.max() <= 1
    assert patch_counts.sum() == patch_counts[valid_cells].sum()
    assert patch_counts[valid_cells][roi_mask[valid_cells]].all()
    assert all((np.array(patch.shape) <= MAX_ATLAS_SHAPE).all() for patch in patches)


def test_compute_patches_returns_nothing_for_empty_mask():
    assert compute_patches(np.zeros(FULL_WINDOW_CELLS, bool), FULL_WINDOW, MAX_ATLAS_SHAPE) == []


def test_compute_patches_returns_whole_window_for_full_mask():
    patches = compute_patches(np.ones(FULL_WINDOW_CELLS, bool), FULL_WINDOW, MAX_ATLAS_SHAPE)
    assert [patch.shape for patch in patches] == [(1216, 1152)] * 4
    assert patches == FULL_WINDOW.split_to_fit(MAX_ATLAS_SHAPE)


def test_compute_patches_splits_long_region_with_full_context():
    roi_mask = np.zeros(FULL_WINDOW_CELLS, bool)
    roi_mask[:, 30] = True
    patches = compute_patches(roi_mask, FULL_WINDOW, MAX_ATLAS_SHAPE)
    assert len(patches) == 2
    for input_box, valid_box in patches:
        assert min(valid_box[1] - input_box[1], input_box[3] - valid_box[3]) >= CONTEXT_PX


@pytest.mark.parametrize(
    ("side_cells", "expected_side_px"), [(1, 224), (2, 256), (4, 256), (6, 256), (9, 352)]
)
def test_compute_patches_gives_small_region_more_context(side_cells, expected_side_px):
    roi_mask = np.zeros(FULL_WINDOW_CELLS, bool)
    roi_mask[20:, 20:][:side_cells, :side_cells] = True
    [patch] = compute_patches(roi_mask, FULL_WINDOW, MAX_ATLAS_SHAPE)
    assert patch.shape == (expected_side_px, expected_side_px)


@pytest.mark.parametrize("height", [480, 512, 2240])
@pytest.mark.parametrize("context_px", [0, CONTEXT_PX])
def test_verification_region_lies_within_window(height, context_px):
    window = WindowRegion((0, 0, 640, height), (0, context_px, 640, height))
    _, rows = get_verification_region(window).intervals
    assert context_px <= rows.start < rows.valid_start < rows.valid_end < rows.end <= height


def test_compute_roi_mask_applies_hysteresis_scaled_by_min_score():
    probabilities = np.array([[0.3, 0.9, 0.3, 0.05, 0.3, 0.3]])
    logits = np.log(probabilities / (1 - probabilities))[..., None]
    assert compute_roi_mask(logits, 0.3)[0].tolist() == [True, True, True, False, False, False]
    assert np.array_equal(compute_roi_mask(logits, 0.9), compute_roi_mask(logits, 0.3))
    assert compute_roi_mask(logits, 0.05).all()
