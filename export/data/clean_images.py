"""Loads images of defect-free steel, for training against false alarms and measuring them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edge.capture.images import read_image_size
from edge.common.errors import UserError
from edge.domain.detections import Detections
from export.data.dataset import Sample
from export.data.file_discovery import is_image, walk_files
from export.data.yolo import read_yolo_boxes


def load_clean_images(directories: Iterable[Path], bit_depth: int | None = None) -> list[Sample]:
    """Load every image below the directories.

    An image may have a YOLO label file beside it, whose boxes mark regions that are not clean.
    Those boxes become the sample's labels, all with class 0.
    """
    samples = []
    for directory in directories:
        image_paths = list(filter(is_image, walk_files(directory)))
        if not image_paths:
            raise UserError(
                f"{directory} contains no images: specify a directory with images of clean steel"
            )
        samples += [_load_clean_sample(path, bit_depth) for path in image_paths]
    return samples


def _load_clean_sample(image_path: Path, bit_depth: int | None) -> Sample:
    width, height = read_image_size(image_path)
    label_path = image_path.with_suffix(".txt")
    boxes = [xyxy for _, xyxy in read_yolo_boxes(label_path)] if label_path.exists() else []
    xyxy = np.array(boxes).reshape(-1, 4) * (width, height, width, height)
    excluded_regions = Detections(xyxy, np.ones(len(xyxy)), np.zeros(len(xyxy), np.intp))
    return Sample(image_path, excluded_regions, (width, height), bit_depth)
