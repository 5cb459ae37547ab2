"""Proposals to raise the threshold of a known class that is detected throughout ordinary strip."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox, pad_box, translate_box
from edge.common.types import GrayImage
from edge.domain.detections import Detections
from edge.learning.image_selection import StripSegment

MAX_PROPOSAL_CROPS = 12
_CROP_MARGIN_PX = 32
_MIN_BOXES_PER_MPX = 2
_SECTION_COUNT = 8
"""The rows are divided into equal sections, of which at least half must contain a box."""
_SUPPRESSED_FRACTION = 0.95
"""The fraction of boxes that a proposal removes. The strongest may well be real defects."""
_THRESHOLD_MARGIN = 0.03


class DetectionCrop(NamedTuple):
    """One detection with the steel around it."""

    pixels: GrayImage
    box: BoundingBox
    """In the coordinates of `pixels`."""
    score: float


class ThresholdProposal(NamedTuple):
    """A higher threshold for a widespread class.

    The cause may be the normal texture of the surface or one long, real defect, so a person must
    review the crops before the threshold is applied.
    """

    box_count: int
    current_threshold: float
    proposed_threshold: float
    crops: list[DetectionCrop]
    """A sample of the boxes that `proposed_threshold` would remove, by descending score."""


class _SegmentBox(NamedTuple):
    """Sorts by score."""

    score: float
    segment_index: int
    box: BoundingBox


def propose_threshold(
    segments: Sequence[StripSegment],
    segment_detections: Sequence[Detections],
    class_id: int,
    current_threshold: float,
) -> ThresholdProposal | None:
    """Return a proposal for one class, or None unless its boxes are both frequent and widespread.

    Args:
        segments: The inspected images.
        segment_detections: The boxes of each segment, in the coordinates of that segment.
        class_id: The class to examine.
        current_threshold: The threshold with which its boxes were detected.
    """
    boxes = sorted(
        _SegmentBox(score, segment_index, box)
        for segment_index, detections in enumerate(segment_detections)
        for box, score, _ in detections[detections.class_ids == class_id]
    )
    if not _is_widespread(boxes, segments):
        return None
    score_quantile = np.quantile([box.score for box in boxes], _SUPPRESSED_FRACTION)
    proposed_threshold = min(round(float(score_quantile + _THRESHOLD_MARGIN), 2), 1.0)
    suppressed_boxes = [box for box in boxes if box.score < proposed_threshold]
    crop_count = min(MAX_PROPOSAL_CROPS, len(suppressed_boxes))
    crops = []
    for index in np.linspace(len(suppressed_boxes) - 1, 0, crop_count).astype(int):
        score, segment_index, box = suppressed_boxes[index]
        crops.append(_crop_detection(segments[segment_index].pixels, box, score))
    return ThresholdProposal(len(boxes), current_threshold, proposed_threshold, crops)


def _is_widespread(boxes: Sequence[_SegmentBox], segments: Sequence[StripSegment]) -> bool:
    strip_mpx = sum(segment.strip_pixel_count for segment in segments) / 1e6
    *segment_tops, row_count = np.cumsum([0, *(len(segment.pixels) for segment in segments)])
    occupied_sections = {
        _SECTION_COUNT * (segment_tops[segment_index] + box_top) // row_count
        for _, segment_index, (_, box_top, _, _) in boxes
    }
    is_frequent = len(boxes) >= _MIN_BOXES_PER_MPX * strip_mpx
    return is_frequent and 2 * len(occupied_sections) >= _SECTION_COUNT


def _crop_detection(pixels: GrayImage, box: BoundingBox, score: float) -> DetectionCrop:
    left, top, right, bottom = pad_box(box, _CROP_MARGIN_PX)
    left, top = max(0, left), max(0, top)
    crop = pixels[top:bottom, left:right].copy()
    return DetectionCrop(crop, translate_box(box, -left, -top), score)
