"""A deterministic training and validation split in which no defect is in both sets."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_TARGET_VALIDATION_FRACTION = 0.2
_SUFFICIENT_VALIDATION_FRACTION = 0.3
"""Beyond this fraction of all labels, a group is held out only for an underrepresented class."""
_MAX_VALIDATION_FRACTION = 1 / 2
_MIN_CLASS_VALIDATION_FRACTION = 0.1
_MAX_CLASS_VALIDATION_FRACTION = 2 / 3
_MIN_COIL_SPLIT_FRACTION = 0.05
"""If whole coils give a smaller fraction of the labels, coils are divided into sections."""
_TARGET_SECTION_COUNT = 10


class ImageLocation(NamedTuple):
    """The position of an image on its coil, and the class of each of its labels."""

    coil_name: str
    start_row: int
    end_row: int
    label_classes: Sequence[str]


class DatasetSplit(NamedTuple):
    """The result of a split.

    Attributes:
        is_validation: One flag for each image.
        is_by_coil: False if there were too few coils, so that sections of coils were held out.
    """

    is_validation: list[bool]
    is_by_coil: bool


def split_dataset(images: Sequence[ImageLocation]) -> DatasetSplit:
    """Hold out whole coils for validation if possible, and otherwise sections of coils."""
    is_validation = _assign_groups(images, [image.coil_name for image in images])
    label_count = sum(len(image.label_classes) for image in images)
    validation_label_count = sum(
        len(image.label_classes)
        for image, is_held_out in zip(images, is_validation, strict=True)
        if is_held_out
    )
    if validation_label_count >= _MIN_COIL_SPLIT_FRACTION * label_count:
        return DatasetSplit(is_validation, is_by_coil=True)
    return DatasetSplit(_assign_groups(images, _assign_sections(images)), is_by_coil=False)


def _assign_groups(images: Sequence[ImageLocation], group_names: Sequence[str]) -> list[bool]:
    """Assign whole groups to the validation set, and return one flag for each image.

    A hash of its name decides a group's set, so that the group stays there as the dataset grows.
    The hash is overridden only to give each class enough training and some validation labels.
    """
    counts_by_group: dict[str, Counter[str]] = defaultdict(Counter)
    for group_name, image in zip(group_names, images, strict=True):
        counts_by_group[group_name].update(image.label_classes)
    total_counts = sum(counts_by_group.values(), Counter[str]())
    validation_counts = Counter[str]()
    validation_groups = set()
    for group_name in sorted(counts_by_group, key=_hash_to_fraction):
        group_counts = counts_by_group[group_name]
        new_counts = validation_counts + group_counts
        has_underrepresented_class = any(
            validation_counts[name] < _MIN_CLASS_VALIDATION_FRACTION * total_counts[name]
            for name in group_counts
        )
        exceeds_sufficient_size = (
            bool(group_counts)
            and new_counts.total() > _SUFFICIENT_VALIDATION_FRACTION * total_counts.total()
        )
        is_selected_by_hash = _hash_to_fraction(group_name) < _TARGET_VALIDATION_FRACTION
        if _leaves_enough_for_training(new_counts, total_counts) and (
            has_underrepresented_class or (is_selected_by_hash and not exceeds_sufficient_size)
        ):
            validation_counts = new_counts
            validation_groups.add(group_name)
    return [group_name in validation_groups for group_name in group_names]


def _leaves_enough_for_training(
    validation_counts: Counter[str], total_counts: Counter[str]
) -> bool:
    return validation_counts.total() <= _MAX_VALIDATION_FRACTION * total_counts.total() and all(
        count <= _MAX_CLASS_VALIDATION_FRACTION * total_counts[name]
        for name, count in validation_counts.items()
    )


def _hash_to_fraction(name: str) -> float:
    """Map a name to a stable, uniformly distributed number in [0, 1)."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4], "big") / 2**32


def _assign_sections(images: Sequence[ImageLocation]) -> list[str]:
    """Return the name of each image's section of its coil. No two sections share a row."""
    labels_per_section = sum(len(image.label_classes) for image in images) / _TARGET_SECTION_COUNT
    positions = [(image.coil_name, image.start_row, image.end_row) for image in images]
    section_names = [""] * len(images)
    coil_name = None
    section_name, section_end_row, section_label_count = "", 0, 0
    for index in sorted(range(len(images)), key=positions.__getitem__):
        image = images[index]
        is_section_complete = (
            image.start_row >= section_end_row and section_label_count >= labels_per_section
        )
        if image.coil_name != coil_name or is_section_complete:
            coil_name = image.coil_name
            section_name = f"{coil_name} {image.start_row}"
            section_end_row = section_label_count = 0
        section_names[index] = section_name
        section_end_row = max(section_end_row, image.end_row)
        section_label_count += len(image.label_classes)
    return section_names
