"""Clustering of defects by the appearance of their crops, so that one review can label many."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edge.common.geometry import BoundingBox, translate_box
from edge.common.types import FloatArray
from edge.store.records import EventRecord

_CLUSTER_RADIUS = 0.8
"""The maximum distance of a feature vector from the center of its cluster."""
_MIN_PATCH_SIZE_PX, _MAX_PATCH_SIZE_PX = 4, 96


def group_similar_events(events: Sequence[EventRecord], data_dir: Path) -> list[list[EventRecord]]:
    """Group events whose crops are similar.

    Returns:
        The groups, largest first, each starting with its most typical event. Events without a
        readable crop form the last group.
    """
    events_with_crop, events_without_crop, feature_vectors = [], [], []
    for event in events:
        features = None
        if event["crop"]:
            features = _load_features(data_dir / event["crop"], event["focus_px"], event["crop_px"])
        if features is None:
            events_without_crop.append(event)
        else:
            events_with_crop.append(event)
            feature_vectors.append(features)
    clusters = _cluster_features(np.array(feature_vectors))
    groups = [[events_with_crop[index] for index in cluster] for cluster in clusters]
    if events_without_crop:
        groups.append(events_without_crop)
    return groups


def _cluster_features(features: FloatArray) -> list[list[int]]:
    """Cluster the rows of `features` by repeatedly taking the densest remaining neighborhood."""
    if not len(features):
        return []
    squared_norms = (features**2).sum(axis=1)
    squared_distances = squared_norms[:, None] + squared_norms - 2 * features @ features.T
    is_neighbor = squared_distances <= _CLUSTER_RADIUS**2
    is_unassigned = np.ones(len(features), bool)
    clusters = []
    while is_unassigned.any():
        neighbor_counts = is_neighbor[:, is_unassigned].sum(axis=1)
        center_index = np.argmax(np.where(is_unassigned, neighbor_counts, 0))
        members = np.flatnonzero(is_neighbor[center_index] & is_unassigned)
        distances = np.linalg.norm(features[members] - features[members].mean(axis=0), axis=1)
        clusters.append(members[np.argsort(distances)].tolist())
        is_unassigned[members] = False
    return clusters


@functools.lru_cache(4096)
def _load_features(path: Path, focus_px: BoundingBox, crop_px: BoundingBox) -> FloatArray | None:
    """Compute the features of a crop file, or return None if it is missing or unusable."""
    pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) if path.exists() else None
    crop_x0, crop_y0, _, _ = crop_px
    focus_in_crop = translate_box(focus_px, -crop_x0, -crop_y0)
    x0, y0, x1, y1 = (max(0, coordinate) for coordinate in focus_in_crop)
    if pixels is None or not pixels[y0:y1, x0:x1].size:
        return None
    return _compute_features(np.asarray(pixels, np.float32), (x0, y0, x1, y1))


def _compute_features(crop: FloatArray, box: BoundingBox) -> FloatArray:
    """Describe the size, shape, contrast and texture of the defect at `box`, in crop pixels.

    The seven features are weighted so that a difference of 1 is clearly visible.
    """
    x0, y0, x1, y1 = box
    defect_pixels = crop[y0:y1, x0:x1]
    height, width = defect_pixels.shape
    patch_width = max(_MIN_PATCH_SIZE_PX, min(width, _MAX_PATCH_SIZE_PX))
    patch_height = max(_MIN_PATCH_SIZE_PX, min(height, _MAX_PATCH_SIZE_PX))
    resized = cv2.resize(defect_pixels, (patch_width, patch_height), interpolation=cv2.INTER_AREA)
    background_level = np.median(crop[::4, ::4])
    log_ratios = np.log((cv2.GaussianBlur(resized, (3, 3), 0) + 8) / (background_level + 8))

    # The dark and bright levels are the 2nd and 98th percentiles.
    sorted_ratios = np.sort(log_ratios, axis=None)
    tail_count = len(sorted_ratios) // 50
    dark_level = sorted_ratios[tail_count]
    median_level = sorted_ratios[len(sorted_ratios) // 2]
    bright_level = sorted_ratios[-1 - tail_count]
    contrast = max(bright_level, 0) - min(dark_level, 0) + 0.02
    gradient_across = np.abs(np.diff(log_ratios, axis=1)).mean() + 1e-3
    gradient_along = np.abs(np.diff(log_ratios, axis=0)).mean() + 1e-3
    return np.array(
        [
            0.5 * np.log(width * height) / 2,
            0.7 * np.log(height / width),
            0.8 * np.log(contrast),
            1.2 * (bright_level + dark_level) / contrast,
            1.5 * median_level / contrast,
            1.2 * np.log(gradient_across / gradient_along),
            1.0 * np.log((gradient_across + gradient_along) / contrast),
        ]
    )
