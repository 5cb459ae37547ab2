"""Tests for merging detection boxes into defects."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.strip.tracking.defect_merging import create_defects, merge_defects
from tests.support.detections import make_detections

STREAK_BOX = 100, 0, 120, 150
BLOB_BOX = 100, 0, 180, 80


def merge_detection_rows(*detection_rows):
    return merge_defects(create_defects(make_detections(*detection_rows)))


@pytest.mark.parametrize(
    ("first_box", "second_box", "expected_count"),
    [
        pytest.param(STREAK_BOX, (102, 130, 122, 280), 1, id="overlapping streaks"),
        pytest.param(STREAK_BOX, (102, 200, 122, 350), 1, id="streaks with a small gap"),
        pytest.param(STREAK_BOX, (102, 250, 122, 400), 2, id="streaks with a large gap"),
        pytest.param(STREAK_BOX, (118, 20, 138, 170), 2, id="parallel streaks"),
        pytest.param((0, 0, 80, 120), (70, 110, 150, 230), 1, id="diagonal streak"),
        pytest.param((0, 0, 150, 20), (155, 2, 300, 22), 1, id="transverse streak"),
        pytest.param(BLOB_BOX, (100, 110, 180, 190), 2, id="blobs in the same columns"),
        pytest.param(BLOB_BOX, (170, 70, 250, 150), 2, id="blobs that touch at a corner"),
        pytest.param(BLOB_BOX, (120, 20, 160, 60), 1, id="nested blobs"),
    ],
)
def test_merge_defects_joins_only_connected_boxes(first_box, second_box, expected_count):
    defects = merge_detection_rows((*first_box, 0.5, 0), (*second_box, 0.6, 0))
    assert len(defects) == expected_count


def test_merge_defects_keeps_classes_separate():
    assert len(merge_detection_rows((*BLOB_BOX, 0.5, 0), (*BLOB_BOX, 0.6, 1))) == 2


def test_merge_defects_uses_enclosing_box_and_highest_score():
    [defect] = merge_detection_rows((*STREAK_BOX, 0.5, 0), (102, 130, 122, 280, 0.6, 0))
    assert defect.box == (100, 0, 122, 280)
    assert defect.score == 0.6
    assert defect.best_box == (102, 130, 122, 280)


@given(
    geometries=st.lists(st.tuples(*[st.integers(1, 200)] * 4), max_size=20),
    split_index=st.integers(0, 20),
)
def test_merge_defects_is_independent_of_arrival_order(geometries, split_index):
    detection_rows = [
        (x, 4 * y, x + width // 4 + 1, 4 * y + height, 0.5, 0) for x, y, width, height in geometries
    ]
    defects = create_defects(make_detections(*detection_rows))
    incremental = merge_defects(merge_defects(defects[split_index:]) + defects[:split_index])
    expected_boxes = sorted(defect.box for defect in merge_defects(defects))
    assert sorted(defect.box for defect in incremental) == expected_boxes
