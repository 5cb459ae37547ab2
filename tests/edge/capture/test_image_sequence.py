from pathlib import Path

import numpy as np
import pytest

from edge.capture.image_sequence import find_missing_frames
from edge.capture.images import list_images


def count_missing_frames(names):
    """Return the number of missing frames by the name of the file that follows them."""
    losses = find_missing_frames([Path(f"{name}.png") for name in names])
    return {path.stem: missing.frame_count for path, missing in losses.items()}


@pytest.mark.parametrize(
    ("names", "expected_counts"),
    [
        ("000 001 003", {"003": 1}),
        ("f0 f2 f3", {"f2": 1}),
        ("f8 f9 f13 f14 logo", {"f13": 3}),
        ("0 512 1536 2048", {"1536": 1}),
        ("f1_cam2 f2_cam2 f4_cam2", {"f4_cam2": 1}),
        ("1_1700000000.05 2_1700000000.1 4_1700000000.21", {"4_1700000000.21": 1}),
        ("20270107_115959_7 20270107_120000_8 20270107_120000_10", {"20270107_120000_10": 1}),
        ("c1_1 c1_2 c1_3 c2_1 c2_2 c2_4", {"c2_4": 1}),
        ("f10 f11 f15 f17 f30", {"f15": 3, "f17": 1, "f30": 12}),
        ("f5 f6 f7", {}),
        ("0 5 10 15", {}),
        ("t0 t40 t81 t120", {}),
        ("1700000000.013457 1700000000.0647 1700000000.9 1700000001.1", {}),
        ("20270107_115958 20270107_115959 20270107_120000", {}),
        ("coil7_1 coil7_2 coil9_1 coil9_2", {}),
        ("left middle right", {}),
    ],
)
def test_find_missing_frames_follows_the_frame_counter(names, expected_counts):
    assert count_missing_frames(names.split()) == expected_counts


def test_samples_of_several_classes_are_no_sequence(caplog):
    random = np.random.default_rng(0)
    names = [
        f"{class_name}_{number}"
        for class_name in ("crazing", "patches", "scratches")
        for number in sorted(random.choice(300, 240, replace=False))
    ]
    assert count_missing_frames(names) == {}
    assert "unrelated images" in caplog.text


@pytest.mark.parametrize(
    "directory", ["neu-det/val/images", "gc10/images/val", "severstal/images/val"]
)
def test_real_data_sets_are_no_sequence(real_data, directory):
    assert find_missing_frames(list_images(real_data / directory)) == {}
