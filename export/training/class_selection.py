"""Selects the classes of a new model, and identifies those that have too little training data."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edge.common.errors import escape_unprintable
from export.data.dataset import Dataset, count_class_ids

log = logging.getLogger(__name__)

MIN_BOXES_TO_LEARN = 20
"""A class with fewer training boxes is rarely learned well."""
_SUFFICIENT_BOX_COUNT = 100
"""With this many training boxes, a class is not forgotten even without generative replay."""
_LARGE_DATASET_BOX_COUNT = 1000


class ClassSelection(NamedTuple):
    """The classes of a training run."""

    names: list[str]
    replayed: list[str]
    """Classes of the source model that need generative replay, or they would be forgotten."""
    dropped: list[str]
    """Classes of the source model that the new model does not have."""
    underrepresented: dict[str, int]
    """The box counts of the new classes that have fewer than `MIN_BOXES_TO_LEARN`."""
    is_small_dataset: bool
    """Whether the whole data set has fewer boxes than are sufficient for one class."""


def count_training_boxes(dataset: Dataset) -> dict[str, int]:
    """Count the boxes in the `train` split by class name, including classes that have none."""
    counts = count_class_ids(dataset.get_split("train"))
    return {name: counts[class_id] for class_id, name in enumerate(dataset.classes)}


def select_classes(
    box_counts: Mapping[str, int], source_classes: Sequence[str], keep_source_classes: bool | None
) -> ClassSelection:
    """Combine the data set's classes with those of the model that training starts from.

    Args:
        box_counts: The result of `count_training_boxes`.
        source_classes: The source model's classes.
        keep_source_classes: If None, they are kept unless the data set is large and does not
            declare most of them. Such a data set has its own taxonomy, with which the source
            classes would only compete.
    """
    total_box_count = sum(box_counts.values())
    undeclared_classes = [name for name in source_classes if name not in box_counts]
    if keep_source_classes is None:
        keep_source_classes = (
            total_box_count < _LARGE_DATASET_BOX_COUNT
            or len(undeclared_classes) <= len(source_classes) / 2
        )
    retained_classes = list(source_classes) if keep_source_classes else []
    added_classes = [name for name in box_counts if name not in retained_classes]
    return ClassSelection(
        names=retained_classes + added_classes,
        replayed=_find_scarce_classes(box_counts, retained_classes),
        dropped=[] if keep_source_classes else undeclared_classes,
        underrepresented={
            name: box_counts[name]
            for name in added_classes
            if box_counts[name] < MIN_BOXES_TO_LEARN
        },
        is_small_dataset=total_box_count < _SUFFICIENT_BOX_COUNT,
    )


def describe_screen_data_shortage(
    box_counts: Mapping[str, int], classes: Sequence[str]
) -> str | None:
    """Return why the data is insufficient for a screening network, or None if it is sufficient.

    A screening network treats a class that it has rarely seen as clean steel.
    """
    if scarce_classes := _find_scarce_classes(box_counts, classes):
        return (
            f"the data set has fewer than {_SUFFICIENT_BOX_COUNT} training boxes of "
            f"{_format_names(scarce_classes)}"
        )
    return None


def log_class_selection(classes: ClassSelection) -> None:
    """Report the classes that are underrepresented, dropped or replayed."""
    if classes.underrepresented:
        counts = [f"{name} ({count})" for name, count in classes.underrepresented.items()]
        log.warning(
            "too few training boxes to learn well: %s; label at least %d of each class",
            _format_names(counts),
            MIN_BOXES_TO_LEARN,
        )
    if classes.dropped:
        log.warning(
            "the new model will not detect %s: use --keep-classes to keep them",
            _format_names(classes.dropped),
        )
    if classes.replayed:
        log.info("using generative replay to retain %s", _format_names(classes.replayed))


def _find_scarce_classes(box_counts: Mapping[str, int], classes: Sequence[str]) -> list[str]:
    return [name for name in classes if box_counts.get(name, 0) < _SUFFICIENT_BOX_COUNT]


def _format_names(names: Sequence[str]) -> str:
    return escape_unprintable(", ".join(names))
