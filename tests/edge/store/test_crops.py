"""Durable writing of crops."""

import numpy as np
import pytest

from edge.capture.images import read_image
from edge.store.crops import write_crops


def make_crops(gray_level, count):
    return {event_id: np.full((8, 8), gray_level, np.uint8) for event_id in range(1, count + 1)}


def read_gray_levels(directory):
    return {path.name: read_image(path).max() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize("count", [2, 9])
def test_write_crops_failure_keeps_existing_crops_and_removes_new_ones(tmp_path, count):
    crop_directory = tmp_path / "crops/000000"
    write_crops(tmp_path, make_crops(50, 1))
    (crop_directory / f"{count + 1}.jpg").symlink_to(tmp_path / "absent/crop.jpg")
    with pytest.raises(FileNotFoundError):
        write_crops(tmp_path, make_crops(90, count + 1))
    assert read_gray_levels(crop_directory) == {"1.jpg": 50}

    write_crops(tmp_path, make_crops(90, count))
    expected = {f"{event_id}.jpg": 90 for event_id in range(1, count + 1)}
    assert read_gray_levels(crop_directory) == expected
