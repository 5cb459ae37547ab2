"""A validated data set, independent of the format that it was read from."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.images import read_image
from edge.common.errors import UserError, escape_unprintable, suggest_choice
from edge.common.types import GrayImage
from edge.domain.detections import Detections

SPLIT_NAMES = ("train", "val", "test")


class Sample(NamedTuple):
    """An image file and its labels."""

    image_path: Path
    labels: Detections
    """Boxes in pixels of the image. Every score is 1."""
    size: tuple[int, int]
    """Width and height in pixels."""
    bit_depth: int | None = None

    def read_image(self) -> GrayImage:
        return read_image(self.image_path, BitDepthConverter(self.bit_depth))


class _InMemorySample(Sample):
    image: GrayImage

    def read_image(self) -> GrayImage:
        return self.image


def create_in_memory_samples(images: Sequence[GrayImage]) -> list[Sample]:
    """Wrap generated images as samples without labels. Each path is just the image's index."""
    samples: list[Sample] = []
    for index, image in enumerate(images):
        height, width = image.shape
        sample = _InMemorySample(Path(str(index)), Detections.create_empty(), (width, height))
        sample.image = image
        samples.append(sample)
    return samples


def read_images(samples: Iterable[Sample]) -> Iterator[GrayImage]:
    """Read the samples' images lazily, one at a time."""
    return (sample.read_image() for sample in samples)


@dataclass(frozen=True)
class Dataset:
    """Samples grouped by split. The class ids of their labels index `classes`."""

    root: Path
    format_name: str
    classes: list[str]
    splits: dict[str, list[Sample]]
    problems: list[str]
    """Warnings about files that were skipped or corrected."""
    has_generated_split: bool
    """Whether the `val` split was generated, because the data set defines none."""
    pixel_size_mm: tuple[float, float] | None = None
    """The pixel size (across, along) of the images, if the data set or the user states it."""

    @property
    def name(self) -> str:
        return escape_unprintable(self.root.resolve().name)

    @property
    def is_from_reviews(self) -> bool:
        """Whether `edge-inspect dataset` wrote the data set, from reviewed detections."""
        return (self.root / "sources.jsonl").exists()

    def get_split(self, name: str, classes: Sequence[str] | None = None) -> list[Sample]:
        """Return the samples of one split.

        Args:
            name: One of `SPLIT_NAMES`, or `all`.
            classes: If given, the class ids of the returned labels index this list instead.

        Raises:
            UserError: The split is missing, has no labels, or uses a class not in `classes`.
        """
        all_samples = [sample for samples in self.splits.values() for sample in samples]
        splits = {**self.splits, "all": all_samples}
        if name not in splits and name in SPLIT_NAMES:
            raise UserError(
                f"{self.root} has no {name} images: add more images, or a {name} directory"
            )
        if name not in splits:
            raise UserError(f"{self.root} has no {name!r} images: {suggest_choice(name, splits)}")
        samples = splits[name]
        if not any(len(sample.labels) for sample in samples):
            raise UserError(f"no {name} image of {self.root} has a labeled defect: add labels")
        return samples if classes is None else self._remap_class_ids(samples, classes)

    def count_images_and_boxes(self) -> list[dict[str, object]]:
        """Return table rows with a column for each split: the images, then each class's boxes."""
        image_counts = {split: len(samples) for split, samples in self.splits.items()}
        box_counts = {split: count_class_ids(samples) for split, samples in self.splits.items()}
        rows: list[dict[str, object]] = [{"class": "(images)", **image_counts}]
        for class_id, class_name in enumerate(self.classes):
            counts = {split: box_counts[split][class_id] for split in self.splits}
            rows.append({"class": class_name, **counts})
        return rows

    def _remap_class_ids(self, samples: Sequence[Sample], classes: Sequence[str]) -> list[Sample]:
        id_map = np.array([classes.index(name) if name in classes else -1 for name in self.classes])
        remapped_samples = []
        for sample in samples:
            class_ids = id_map[sample.labels.class_ids]
            unmapped_ids = sample.labels.class_ids[class_ids < 0]
            if len(unmapped_ids):
                class_name = self.classes[unmapped_ids[0]]
                raise UserError(
                    f"{sample.image_path} has the label {class_name!r}, a class that the model "
                    f"lacks: {suggest_choice(class_name, classes)}"
                )
            labels = replace(sample.labels, class_ids=class_ids)
            remapped_samples.append(sample._replace(labels=labels))
        return remapped_samples


def parse_pixel_size(value: object, source: str) -> tuple[float, float]:
    """Parse one size in mm for square pixels, or two (across, along), as a list or with a comma.

    Raises:
        UserError: The value is invalid. The message starts with `source`.
    """
    items = value if isinstance(value, list) else str(value).split(",")
    try:
        sizes = [float(item) for item in items]
    except (TypeError, ValueError):
        sizes = []
    if len(sizes) not in (1, 2) or not all(0 < size < math.inf for size in sizes):
        raise UserError(
            f"{source} is {value!r}: give one positive size in mm, or two as ACROSS,ALONG"
        )
    return sizes[0], sizes[-1]


def count_class_ids(samples: Iterable[Sample]) -> Counter[int]:
    """Count the samples' labeled boxes by class id."""
    return Counter(class_id for sample in samples for class_id in sample.labels.class_ids.tolist())
