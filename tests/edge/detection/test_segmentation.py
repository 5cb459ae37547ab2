"""Extension of a box along the segmentation map."""

import numpy as np
import pytest

from edge.detection.segmentation import extend_box_along_segmentation


@pytest.mark.parametrize(
    ("positive_rows", "end_row", "expected_end_row"),
    [
        pytest.param([], 1005, 1005, id="nothing positive"),
        pytest.param([0, 1, 2], 1005, 1048, id="continuous"),
        pytest.param([0, 2], 1005, 1048, id="gap of one row"),
        pytest.param([0, 3], 1005, 1016, id="gap of two rows"),
        pytest.param([0], 984, 1016, id="ends one cell above the map"),
        pytest.param([0], 983, 983, id="ends further above the map"),
    ],
)
def test_extend_box_tolerates_one_negative_row(positive_rows, end_row, expected_end_row):
    class_map = np.full((8, 10), -12.0)
    class_map[positive_rows, 6] = 0
    box = 64, 900, 72, end_row
    assert extend_box_along_segmentation(box, end_row, class_map, 1000) == expected_end_row
