"""The training and validation split."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.dataset.split import ImageLocation, split_dataset


@given(st.lists(st.tuples(st.sampled_from("ABCD"), st.integers(0, 9000), st.sampled_from("xyz"))))
def test_split_dataset_shares_no_rows_and_trains_every_class(defects):
    images = [
        ImageLocation(coil_name, start_row, start_row + 200, [class_name])
        for coil_name, start_row, class_name in defects
    ]
    split = split_dataset(images)
    assignments = list(zip(images, split.is_validation, strict=True))
    validation_images = [image for image, is_validation in assignments if is_validation]
    training_images = [image for image, is_validation in assignments if not is_validation]
    for validation_image, training_image in itertools.product(validation_images, training_images):
        if validation_image.coil_name == training_image.coil_name:
            assert not split.is_by_coil
            assert abs(validation_image.start_row - training_image.start_row) >= 200
    all_class_names = {class_name for _, _, class_name in defects}
    assert {image.label_classes[0] for image in training_images} == all_class_names


@pytest.mark.parametrize("coil_count", [1, 2, 3, 14, 40])
def test_split_dataset_holds_out_whole_coils_if_there_are_several(coil_count):
    images = [
        ImageLocation(f"c{index % coil_count}", index * 300, index * 300 + 200, ["x", "y"])
        for index in range(120)
    ]
    split = split_dataset(images)
    assert split.is_by_coil == (coil_count > 1)
    assert 12 <= sum(split.is_validation) <= max(36, 120 / coil_count)
