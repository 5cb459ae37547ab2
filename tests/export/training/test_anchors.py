import numpy as np
import pytest

from export.data import load_dataset
from export.training.anchors import fit_anchors
from tests.export.dataset_writers import LabeledImage, create_white_box_samples, write_yolo


def test_fit_anchors_matches_the_box_sizes_in_order_of_area(tmp_path):
    samples = create_white_box_samples(tmp_path, (200, 200), (30, 20, 40, 120))
    anchors = fit_anchors(samples, zoom=1, crop_px=256).reshape(9, 2)
    assert np.sort(anchors, axis=1) == pytest.approx(np.tile([10, 100], (9, 1)), rel=0.3)
    assert (np.diff(anchors.prod(axis=1)) > -100).all()


def test_fit_anchors_can_put_long_thin_anchors_on_the_finest_level(tmp_path):
    labels = [("patches", box) for box in [(0, 0, 6, 390), (50, 50, 75, 75), (99, 99, 299, 299)]]
    write_yolo(tmp_path, [LabeledImage("a", np.zeros((400, 400), np.uint8), labels)])
    samples = load_dataset(tmp_path).get_split("train")
    anchors_by_area = fit_anchors(samples, zoom=1, crop_px=256)
    anchors_by_short_side = fit_anchors(samples, zoom=1, crop_px=256, sort_by_short_side=True)
    assert anchors_by_area[0].max() < 40
    assert anchors_by_short_side[0].max() > 300
