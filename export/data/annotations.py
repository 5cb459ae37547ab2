"""The output of the format readers, and its validation and splitting into a `Dataset`."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.capture.images import read_image_size
from edge.common.errors import UserError
from edge.domain.detections import Detections
from export.data.dataset import SPLIT_NAMES, Dataset, Sample

NORMALIZED_SIZE = (1, 1)
"""The declared size of an image whose coordinates are fractions of its width and height."""
_MAX_OVERHANG_FRACTION = 0.1
"""A box that extends further outside its image than this is reported as a labeling error."""
_UNLABELED_SORT_KEY = 1 << 30


class BoxLabel(NamedTuple):
    """One labeled box, in the coordinates of its image's declared size."""

    class_name: str
    xyxy: tuple[float, float, float, float]


class AnnotatedImage(NamedTuple):
    """One image and its labels, before validation."""

    image_path: Path
    labels: Sequence[BoxLabel]
    label_path: Path
    """The file to name in messages about these labels."""
    split: str | None
    declared_size: tuple[float, float] | None = None
    """The width and height that the label file states, or `NORMALIZED_SIZE`."""


@dataclass
class ParsedAnnotations:
    """Everything that a format reader found in a data set."""

    format_name: str
    classes: list[str]
    images: list[AnnotatedImage] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    pixel_size_mm: tuple[float, float] | None = None


def assemble_dataset(root: Path, annotations: ParsedAnnotations, bit_depth: int | None) -> Dataset:
    """Validate parsed annotations and assign every image to a split.

    A data set without splits is divided 8:1:1 into `train`, `val` and `test`. One that has `train`
    but no `val` gives a tenth of `train` to `val`.

    Raises:
        UserError: There are no images, or a class name or a label is invalid.
    """
    if not annotations.images:
        raise UserError(f"{root} has no labeled images: add images and their labels")
    for class_name, count in Counter(annotations.classes).items():
        if count > 1 or not class_name:
            raise UserError(f"{root} has a blank or repeated class name, {class_name!r}: rename it")
    splits = _group_samples_by_split(annotations, bit_depth)

    unassigned = splits.pop(None, [])
    if unassigned and "train" not in splits:
        # Without a `train` split, a directory such as `test coil` only resembles a split.
        unassigned += [sample for samples in splits.values() for sample in samples]
        splits.clear()
    has_generated_split = set(splits) in (set(), {"train"}, {"train", "test"})
    if not splits:
        splits["val"], splits["test"], splits["train"] = _split_stratified(unassigned, 2)
    else:
        annotations.problems += [
            f"{sample.image_path} is in no split; skipped" for sample in unassigned
        ]
        if has_generated_split:
            splits["val"], splits["train"] = _split_stratified(splits["train"], 1)
    return Dataset(
        root=root,
        format_name=annotations.format_name,
        classes=annotations.classes,
        splits={name: splits[name] for name in SPLIT_NAMES if splits.get(name)},
        problems=annotations.problems,
        has_generated_split=has_generated_split,
        pixel_size_mm=annotations.pixel_size_mm,
    )


def _group_samples_by_split(
    annotations: ParsedAnnotations, bit_depth: int | None
) -> dict[str | None, list[Sample]]:
    splits: dict[str | None, list[Sample]] = defaultdict(list)
    label_paths: dict[Path, Path] = {}
    for image in annotations.images:
        if image.image_path in label_paths:
            raise UserError(
                f"{image.image_path} is labeled twice, in {label_paths[image.image_path]} and "
                f"{image.label_path}: remove one of them"
            )
        label_paths[image.image_path] = image.label_path
        splits[image.split].append(_create_sample(image, annotations, bit_depth))
    return splits


def _create_sample(
    image: AnnotatedImage, annotations: ParsedAnnotations, bit_depth: int | None
) -> Sample:
    """Convert labels to clipped pixel boxes, and append any warnings to `annotations.problems`."""
    size = width, height = read_image_size(image.image_path)
    label_path, image_name = image.label_path, image.image_path.name
    # The set removes duplicates, because labeling tools sometimes save a box twice.
    rows = {(*label.xyxy, annotations.classes.index(label.class_name)) for label in image.labels}
    table = np.array(sorted(rows), np.float64).reshape(-1, 5)
    if not np.isfinite(table).all():
        raise UserError(f"{label_path} has a coordinate that is not a number: fix the file")
    corners = np.sort(table[:, :4].reshape(-1, 2, 2), axis=1)
    class_ids = table[:, 4].astype(np.intp)

    declared_size = image.declared_size
    if declared_size == NORMALIZED_SIZE:
        corners *= size
    elif rows and declared_size and min(declared_size) > 0 and declared_size != size:
        annotations.problems.append(
            f"{label_path} says that {image_name} is {declared_size[0]:g}×{declared_size[1]:g}, "
            f"but it is {width}×{height}; check its boxes"
        )
    if (np.abs(corners / size - 0.5) > 0.5 + _MAX_OVERHANG_FRACTION).any():
        annotations.problems.append(f"{label_path} has a box far outside {image_name}; clipped")
    unclipped_labels = Detections(corners.reshape(-1, 4), np.ones(len(rows)), class_ids)
    labels = unclipped_labels.clip_to(0, 0, width, height)
    if len(labels) < len(unclipped_labels):
        annotations.problems.append(f"{label_path} has a box with no area; skipped")
    return Sample(image.image_path, labels, size, bit_depth)


def _split_stratified(samples: list[Sample], holdout_count: int) -> list[list[Sample]]:
    """Return `holdout_count` lists with a tenth of each class, followed by the remaining samples.

    The result depends only on file names and labels, so every command and machine gets the same.
    """
    subsets: list[list[Sample]] = [[] for _ in range(holdout_count + 1)]
    for index, sample in enumerate(sorted(samples, key=_get_stratification_key)):
        # The offset sends the first sample to training, however few samples there are.
        subset_index = min((index - 1) % 10, holdout_count)
        subsets[subset_index].append(sample)
    return subsets


def _get_stratification_key(sample: Sample) -> tuple[int, bytes]:
    """Order samples by their most frequent class, and pseudorandomly within each class."""
    class_ids = sample.labels.class_ids
    main_class_id = int(np.bincount(class_ids).argmax()) if len(class_ids) else _UNLABELED_SORT_KEY
    stem = sample.image_path.stem.encode(errors="surrogateescape")
    return main_class_id, hashlib.sha256(stem).digest()
