"""Synthetic defects and generated steel."""

import numpy as np
import pytest

from export.data.synthetic_defects import draw_defects, generate_steel


@pytest.mark.parametrize("seed", range(20))
def test_draw_defects_boxes_enclose_the_visible_changes(seed):
    steel = np.full((256, 256), 120, np.uint8)
    image, xyxy = draw_defects(np.random.default_rng(seed), steel)
    difference = np.abs(image.astype(int) - steel)
    difference_outside_boxes = difference.copy()
    assert len(xyxy)
    for left, top, right, bottom in xyxy.astype(int):
        assert difference[top:bottom, left:right].max() >= 5
        difference_outside_boxes[top:bottom, left:right] = 0
    assert difference_outside_boxes.max() < difference.max() / 2


def test_draw_defects_skips_black_background():
    background = np.full((256, 256), 5, np.uint8)
    image, xyxy = draw_defects(np.random.default_rng(0), background)
    assert xyxy.shape == (0, 4)
    np.testing.assert_array_equal(image, background)


def test_generate_steel_varies_in_brightness():
    images = [generate_steel(np.random.default_rng(seed), 64) for seed in range(20)]
    assert all(image.shape == (64, 64) and image.dtype == np.uint8 for image in images)
    assert np.ptp([image.mean() for image in images]) > 80
