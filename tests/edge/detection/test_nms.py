"""Suppression, box voting and the joining of line fragments."""

import numpy as np
import pytest

from edge.detection.nms import suppress_candidates
from tests.support.detections import make_detections


def test_suppress_candidates_votes_within_class_at_large_row_numbers():
    candidates = make_detections(
        (0, 0, 100, 100, 0.6, 0),
        (10, 0, 110, 100, 0.2, 0),
        (0, 0, 100, 100, 0.5, 1),
        (200, 0, 300, 100, 0.4, 0),
    )
    row_offset = 10**9 + 1
    survivors, survivor_indices = suppress_candidates(candidates.shift_by(0, row_offset))
    expected_xyxy = np.array([[2.5, 0, 102.5, 100], [200, 0, 300, 100], [0, 0, 100, 100]])
    assert survivors.shift_by(0, -row_offset).xyxy == pytest.approx(expected_xyxy, abs=1e-3)
    assert survivors.scores.tolist() == [0.6, 0.4, 0.5]
    assert survivor_indices.tolist() == [0, 0, 2, 1]


@pytest.mark.parametrize("axis_order", [[0, 1, 2, 3], [1, 0, 3, 2]], ids=["vertical", "horizontal"])
@pytest.mark.parametrize(
    ("second_box", "expected_joined_xyxy"),
    [
        pytest.param((1, 120, 13, 400, 0.5, 0), [(0, 0, 12, 400)], id="other end"),
        pytest.param((1, 120, 13, 400, 0.3, 0), None, id="low score"),
        pytest.param((1, 120, 13, 400, 0.5, 1), None, id="other class"),
        pytest.param((0, 145, 12, 400, 0.5, 0), None, id="too little overlap"),
        pytest.param((-134, 134, 146, 146, 0.5, 0), None, id="crossing line"),
    ],
)
def test_suppress_candidates_joins_line_fragments(axis_order, second_box, expected_joined_xyxy):
    candidates = make_detections((0, 0, 12, 280, 0.6, 0), second_box)
    expected_xyxy = np.array(expected_joined_xyxy or candidates.xyxy)
    candidates.xyxy[:] = candidates.xyxy[:, axis_order]
    survivors, survivor_indices = suppress_candidates(candidates)
    assert survivors.xyxy[:, axis_order] == pytest.approx(expected_xyxy)
    assert survivor_indices.tolist() == [0, len(survivors) - 1]


def test_suppress_candidates_joins_each_line_separately_and_no_wide_boxes():
    line_columns = range(0, 300 * 20, 20)
    fragments = [(x, y, x + 12, y + 280, 0.6, 0) for x in line_columns for y in (0, 120)]
    wide_boxes = [(-200, y, -100, y + 280, 0.6, 0) for y in (0, 120)]
    survivors, survivor_indices = suppress_candidates(make_detections(*fragments, *wide_boxes))
    assert len(survivors) == 302
    expected_lines = np.array([(x, 0, x + 12, 400) for x in line_columns])
    assert survivors.xyxy[survivor_indices[:600]] == pytest.approx(expected_lines.repeat(2, axis=0))
