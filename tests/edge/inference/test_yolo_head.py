"""Decoding of the detection heads."""

import numpy as np
import pytest

from edge.inference.yolo_head import decode_heads

ANCHORS = np.arange(10, 190, 10).reshape(3, 3, 2).astype(float)


@pytest.fixture(name="heads")
def generate_heads():
    """A 64 by 64 px window with one box: stride 16, row 2, column 1, anchor 1, both classes."""
    heads = [np.full((side, side, 3 * 7), -9, np.float32) for side in (8, 4, 2)]
    heads[1][2, 1, 7:14] = 0, 0, 0, 0, 20, 0, np.log(3)
    return heads


def test_decode_heads_centers_anchor_on_cell_for_each_class(heads):
    candidates, _ = decode_heads(heads, ANCHORS, np.array([0.3, 0.3]))
    assert candidates.xyxy.tolist() == [[24 - 45, 40 - 50, 24 + 45, 40 + 50]] * 2
    assert candidates.scores == pytest.approx([0.5, 0.75])


def test_decode_heads_applies_threshold_per_class(heads):
    candidates, _ = decode_heads(heads, ANCHORS, np.array([0.4, 0.8]))
    assert candidates.class_ids.tolist() == [0]


def test_decode_heads_returns_source_grid_cells(heads):
    heads[0][3, 4] = heads[2][1, 1] = heads[1][2, 1]
    _, source_cells = decode_heads(heads, ANCHORS, np.array([0.6, 0.6]))
    assert source_cells.tolist() == [1, 2, 3]
