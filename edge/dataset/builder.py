"""Assembly of a YOLO dataset from the store's reviewed events and clean tiles."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from edge.capture.images import UnreadableImageError, read_image
from edge.common.errors import UserError, escape_unprintable
from edge.common.geometry import BoundingBox, translate_box
from edge.common.staging import create_staging_directory
from edge.common.types import GrayImage
from edge.dataset.annotations import (
    TrainingExample,
    compute_label_box,
    is_labeled_defect,
    select_labeled_region,
)
from edge.dataset.split import ImageLocation, split_dataset
from edge.dataset.yolo_writer import SPLIT_NAMES, write_yolo_dataset
from edge.store.clean_tiles import read_clean_tiles
from edge.store.crops import JPEG_QUALITY
from edge.store.dataset_queries import (
    EventBox,
    ReviewedEvent,
    get_event_boxes,
    get_pixel_size_mm,
    iterate_reviewed_events,
)
from edge.store.reader import open_snapshot

_MIN_CLEAN_IMAGE_LIMIT = 16
"""Clean tiles are limited to the number of images with defects, or to this if it is larger."""


class DatasetSummary(NamedTuple):
    """Statistics of a written dataset.

    Attributes:
        label_counts: The number of labels by split name and class.
        image_counts: The number of images by split name.
        background_counts: The number of images without labels by split name.
        is_split_by_coil: Whether the validation set consists of whole coils.
        skipped_counts: The number of reviewed events that were not usable, by reason.
    """

    label_counts: dict[str, Counter[str]]
    image_counts: Counter[str]
    background_counts: Counter[str]
    is_split_by_coil: bool
    skipped_counts: Counter[str]


class _EventIndex:
    """Finds the events that intersect a box. It caches the latest camera and coil queried."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._cached_key: tuple[int, str] | None = None
        self._events: list[EventBox] = []
        self._boxes = np.empty((0, 4))

    def find_intersecting(self, coil_id: int, camera: str, box: BoundingBox) -> list[EventBox]:
        if self._cached_key != (coil_id, camera):
            self._cached_key = coil_id, camera
            self._events = [
                event._replace(class_name=_sanitize_class_name(event.class_name))
                for event in get_event_boxes(self._db, coil_id, camera)
            ]
            self._boxes = np.array([event.box_px for event in self._events]).reshape(-1, 4)
        x0, y0, x1, y1 = box
        starts_before_end = (self._boxes[:, :2] < (x1, y1)).all(axis=1)
        ends_after_start = (self._boxes[:, 2:] > (x0, y0)).all(axis=1)
        indices = np.flatnonzero(starts_before_end & ends_after_start)
        return [self._events[index] for index in indices]


def write_dataset(
    data_dir: Path,
    output_directory: Path,
    product: str | None = None,
    extra_class_names: Sequence[str] = (),
) -> DatasetSummary:
    """Write a dataset, which appears at `output_directory` only when it is complete.

    Args:
        data_dir: The daemon's data directory.
        output_directory: A new or empty directory.
        product: The only product to include, or None for all.
        extra_class_names: Classes to list even if no event has them.

    Raises:
        UserError: `output_directory` is not empty, or no reviewed defect is usable.
    """
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise UserError(f"--out {output_directory} is not an empty directory: pass a new one")
    examples, skipped_counts = _collect_examples(data_dir, product)
    split = split_dataset([_get_image_location(example) for example in examples])
    example_splits = ["val" if is_validation else "train" for is_validation in split.is_validation]

    output_directory = output_directory.resolve()
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with create_staging_directory(output_directory.parent) as temporary_directory:
        staging_directory = temporary_directory / "new"
        write_yolo_dataset(staging_directory, examples, example_splits, extra_class_names)
        staging_directory.replace(output_directory)

    label_counts = {split_name: Counter[str]() for split_name in SPLIT_NAMES}
    background_counts = Counter[str]()
    for example, split_name in zip(examples, example_splits, strict=True):
        label_counts[split_name].update(label.class_name for label in example.labels)
        if not example.labels:
            background_counts[split_name] += 1
    return DatasetSummary(
        label_counts=label_counts,
        image_counts=Counter(example_splits),
        background_counts=background_counts,
        is_split_by_coil=split.is_by_coil,
        skipped_counts=skipped_counts,
    )


def _collect_examples(
    data_dir: Path, product: str | None
) -> tuple[list[TrainingExample], Counter[str]]:
    """Return the examples, and the number of skipped events by reason."""
    # A snapshot keeps the reviews consistent, however long the export takes.
    with open_snapshot(data_dir) as db:
        event_index = _EventIndex(db)
        examples, skipped_counts = _build_event_examples(db, data_dir, product, event_index)
        defect_image_count = sum(1 for example in examples if example.labels)
        if not defect_image_count:
            of_product = f" of product {product!r}" if product else ""
            skipped = "".join(
                f"; skipped {count} {reason}" for reason, count in skipped_counts.items()
            )
            raise UserError(
                f"no defect{of_product} is confirmed with a known class{skipped}: "
                "review some in the console first"
            )
        clean_examples = list(_iterate_clean_examples(db, data_dir, product, event_index))
    # With many more clean images than defects, a short training run would rarely see a defect.
    max_clean_count = max(_MIN_CLEAN_IMAGE_LIMIT, defect_image_count)
    stride = max(1, math.ceil(len(clean_examples) / max_clean_count))
    return examples + clean_examples[::stride], skipped_counts


def _build_event_examples(
    db: sqlite3.Connection, data_dir: Path, product: str | None, event_index: _EventIndex
) -> tuple[list[TrainingExample], Counter[str]]:
    examples = []
    skipped_counts = Counter[str]()
    for event in iterate_reviewed_events(db, product):
        event_box = EventBox(
            id=event.id,
            class_name=_sanitize_class_name(event.class_name),
            review=event.review,
            is_withdrawn=False,
            box_px=compute_label_box(event.box_px, event.focus_px),
        )
        if not is_labeled_defect(event_box) and event.review != "dismissed":
            skipped_counts["whose class is still unknown"] += 1
            continue
        events_in_crop = event_index.find_intersecting(event.coil_id, event.camera, event.crop_px)
        neighbors = [neighbor for neighbor in events_in_crop if neighbor.id != event.id]
        region = select_labeled_region(
            event_box, event.crop_px, neighbors, has_all_neighbors=event.has_all_neighbors
        )
        if region is None:
            skipped_counts["overlapping a defect that is unreviewed, unknown or very long"] += 1
            continue
        pixels = _read_crop_region(data_dir, event, region.region_px)
        if pixels is None:
            skipped_counts["with no image"] += 1
            continue
        examples.append(
            TrainingExample(
                name=f"event-{event.id}",
                coil_name=event.coil_name,
                camera=event.camera,
                region_px=region.region_px,
                labels=region.labels,
                pixels=pixels,
                pixel_size_mm=get_pixel_size_mm(db, event.coil_id, event.camera),
            )
        )
    return examples, skipped_counts


def _read_crop_region(
    data_dir: Path, event: ReviewedEvent, region_px: BoundingBox
) -> GrayImage | None:
    """Read part of an event's crop. Return None if the crop is missing or has the wrong size."""
    if not event.crop_path:
        return None
    try:
        pixels = read_image(data_dir / event.crop_path)
    except UnreadableImageError:
        return None
    crop_x0, crop_y0, crop_x1, crop_y1 = event.crop_px
    if pixels.shape != (crop_y1 - crop_y0, crop_x1 - crop_x0):
        return None
    x0, y0, x1, y1 = translate_box(region_px, -crop_x0, -crop_y0)
    return pixels[y0:y1, x0:x1]


def _iterate_clean_examples(
    db: sqlite3.Connection, data_dir: Path, product: str | None, event_index: _EventIndex
) -> Iterator[TrainingExample]:
    tiles = [
        tile
        for tile_product, product_tiles in read_clean_tiles(data_dir).items()
        if product in (None, tile_product)
        for tile in product_tiles
    ]
    tiles.sort(key=lambda tile: (tile.coil_id, tile.camera))
    for tile_number, tile in enumerate(tiles, 1):
        # A reviewer may have added a missed defect there since the tile was saved.
        events = event_index.find_intersecting(tile.coil_id, tile.camera, tile.box_px)
        if all(event.review == "dismissed" for event in events):
            yield TrainingExample(
                name=f"clean-{tile_number}",
                coil_name=tile.coil_name,
                camera=tile.camera,
                region_px=tile.box_px,
                labels=[],
                pixels=_add_jpeg_artifacts(tile.pixels),
                pixel_size_mm=tile.pixel_size_mm
                or get_pixel_size_mm(db, tile.coil_id, tile.camera),
            )


def _add_jpeg_artifacts(pixels: GrayImage) -> GrayImage:
    """Compress an image like a crop, so that a network cannot recognize defects by artifacts."""
    _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE), np.uint8)


def _get_image_location(example: TrainingExample) -> ImageLocation:
    _, start_row, _, end_row = example.region_px
    label_classes = [label.class_name for label in example.labels]
    return ImageLocation(example.coil_name, start_row, end_row, label_classes)


def _sanitize_class_name(class_name: str) -> str:
    """Return a class name that is valid in a file with one name per line."""
    return escape_unprintable(class_name).strip()
