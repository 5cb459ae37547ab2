"""Selection of the labeled region of a crop."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.common.geometry import intersect_boxes
from edge.dataset.annotations import compute_label_box, select_labeled_region
from edge.store.dataset_queries import EventBox

CROP_BOX = 0, 0, 200, 200
DEFECT_BOX = 70, 70, 130, 130
SEPARATE_BOX = 150, 80, 190, 120
OVERLAPPING_BOX = 120, 80, 190, 120


def make_event_box(box, review=None, class_name="pit", is_withdrawn=False):
    return EventBox(0, class_name, review, is_withdrawn, box)


CONFIRMED_EVENT = make_event_box(DEFECT_BOX, "confirmed")


def select_region(event, neighbors, has_all_neighbors=True):
    return select_labeled_region(event, CROP_BOX, neighbors, has_all_neighbors=has_all_neighbors)


@pytest.mark.parametrize(
    ("neighbor", "expected_x1", "expected_label_count"),
    [
        (make_event_box(SEPARATE_BOX, "confirmed"), 200, 2),
        (make_event_box(SEPARATE_BOX, "accepted"), 200, 2),
        (make_event_box((68, 70, 130, 132), "confirmed"), 200, 1),
        (make_event_box(SEPARATE_BOX, "dismissed"), 200, 1),
        (make_event_box(SEPARATE_BOX), 146, 1),
        (make_event_box(SEPARATE_BOX, "confirmed", "unknown"), 146, 1),
        (make_event_box(SEPARATE_BOX, is_withdrawn=True), 146, 1),
        (make_event_box((150, -900, 190, 900), "confirmed"), 146, 1),
        (make_event_box((72, 72, 134, 128), class_name="unknown"), 200, 1),
        (make_event_box(OVERLAPPING_BOX, is_withdrawn=True), 200, 1),
    ],
)
def test_select_labeled_region_labels_ignores_or_excludes_neighbor(
    neighbor, expected_x1, expected_label_count
):
    region = select_region(CONFIRMED_EVENT, [neighbor])
    assert region.region_px == (0, 0, expected_x1, 200)
    assert len(region.labels) == expected_label_count


def test_select_labeled_region_rejects_event_that_overlaps_unreviewed_detection():
    assert select_region(CONFIRMED_EVENT, [make_event_box(OVERLAPPING_BOX)]) is None
    dismissed_event = make_event_box(DEFECT_BOX, "dismissed")
    assert select_region(dismissed_event, [make_event_box(DEFECT_BOX)]) is None


def test_select_labeled_region_crops_tightly_if_neighbors_may_be_missing():
    region = select_region(CONFIRMED_EVENT, [], has_all_neighbors=False)
    assert region.region_px == (58, 58, 142, 142)


def test_label_of_long_defect_spans_crop():
    label_box = compute_label_box((60, -2000, 150, 2000), (90, 64, 110, 136))
    [label] = select_region(make_event_box(label_box, "confirmed"), []).labels
    assert label.box_px == (90, 0, 110, 200)


@given(st.lists(st.tuples(st.integers(-30, 200), st.integers(-30, 200)), max_size=4))
def test_select_labeled_region_never_includes_unreviewed_detection(corners):
    neighbors = [make_event_box((x, y, x + 30, y + 70)) for x, y in corners]
    if region := select_region(make_event_box((90, 90, 110, 110), "confirmed"), neighbors):
        assert not any(intersect_boxes(region.region_px, event.box_px) for event in neighbors)
