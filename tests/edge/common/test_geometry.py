import pytest

from edge.common.geometry import (
    compute_box_area,
    compute_enclosing_box,
    intersect_boxes,
    pad_box,
    translate_box,
)

BOX = (10, 20, 30, 60)


@pytest.mark.parametrize(
    ("other_box", "expected"),
    [
        ((0, 0, 100, 100), BOX),
        ((20, 50, 40, 70), (20, 50, 30, 60)),
        ((30, 20, 40, 60), None),
        ((10, 70, 30, 80), None),
    ],
    ids=["contained", "overlapping", "touching", "disjoint"],
)
def test_intersect_boxes_returns_common_region(other_box, expected):
    assert intersect_boxes(BOX, other_box) == intersect_boxes(other_box, BOX) == expected


def test_compute_box_area_excludes_end_coordinates():
    assert compute_box_area(BOX) == 800


def test_compute_enclosing_box_contains_all_boxes():
    assert compute_enclosing_box(iter([BOX, (0, 30, 15, 90)])) == (0, 20, 30, 90)


def test_pad_box_extends_every_side_without_clipping():
    assert pad_box(BOX, 15) == (-5, 5, 45, 75)


def test_translate_box_preserves_size():
    assert translate_box(BOX, -10, 5) == (0, 25, 20, 65)
