"""Selection of the part of a reviewed event's crop that can be labeled completely and correctly.

A detection that nobody has reviewed may be a real defect, so it must not appear as background in a
training image. All boxes are in camera columns and coil rows. This module does no I/O.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edge.common.geometry import BoundingBox, compute_box_area, intersect_boxes, pad_box
from edge.common.types import GrayImage
from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME
from edge.store.dataset_queries import EventBox
from edge.strip.tracking.event_tracker import MAX_FOCUS_SIZE_PX

_CLEARANCE_PX = 4
"""Boxes are not exact, so an image keeps this distance from an uncertain box."""
_MIN_COVERED_FRACTION = 0.7
"""A detection with this fraction of its area inside a label is a duplicate of that defect."""
_MIN_CLIPPED_LABEL_SIZE_PX = 4
_MIN_IMAGE_SIZE_PX = 16
_TIGHT_PADDING_PX = 12
"""The padding around a defect whose neighboring detections may be missing from the store."""


class Label(NamedTuple):
    class_name: str
    box_px: BoundingBox


class LabeledRegion(NamedTuple):
    """A region that contains only its labels and background."""

    region_px: BoundingBox
    labels: list[Label]


class TrainingExample(NamedTuple):
    """One image of the dataset. `pixels` shows `region_px`, and `name` is its file stem.

    `pixel_size_mm` is the size of its pixels, across and along, if both are known.
    """

    name: str
    coil_name: str
    camera: str
    region_px: BoundingBox
    labels: list[Label]
    pixels: GrayImage
    pixel_size_mm: tuple[float, float] | None = None


def is_labeled_defect(event: EventBox) -> bool:
    """Return whether a review has established that an event is a real defect of a known class.

    An accepted defect counts: it is real, and it is for the grading rules to let it pass.
    """
    is_real = event.review in ("confirmed", "accepted") and not event.is_withdrawn
    return is_real and event.class_name != ANOMALY_CLASS_NAME


def compute_label_box(box: BoundingBox, focus: BoundingBox) -> BoundingBox:
    """Return the focus box, extended to the whole defect along each axis on which that is long.

    A long defect's focus box is only its strongest part, and the defect continues through the crop.
    """
    x0, y0, x1, y1 = box
    focus_x0, focus_y0, focus_x1, focus_y1 = focus
    if x1 - x0 <= MAX_FOCUS_SIZE_PX:
        x0, x1 = focus_x0, focus_x1
    if y1 - y0 <= MAX_FOCUS_SIZE_PX:
        y0, y1 = focus_y0, focus_y1
    return x0, y0, x1, y1


def select_labeled_region(
    event: EventBox,
    crop_box: BoundingBox,
    neighbors: Sequence[EventBox],
    *,
    has_all_neighbors: bool,
) -> LabeledRegion | None:
    """Select as much of an event's crop as contains only labels and background.

    Args:
        event: The reviewed event. A dismissed one gives a background example.
        crop_box: The region that the event's crop shows.
        neighbors: The other events that intersect the crop.
        has_all_neighbors: Whether `neighbors` is complete. If not, only a small margin around the
            defect is used.

    Returns:
        The region with its clipped labels, or None if the defect cannot be separated from an
        uncertain detection.
    """
    defect_box = intersect_boxes(event.box_px, crop_box)
    if defect_box is None:
        return None
    labels = [Label(event.class_name, defect_box)] if is_labeled_defect(event) else []
    uncertain_boxes = []
    for neighbor in neighbors:
        if _is_usable_as_label(neighbor):
            # Fragments of one defect, each corrected to cover all of it, still give one label.
            class_labels = [label for label in labels if label.class_name == neighbor.class_name]
            if _is_visible_and_uncovered(neighbor.box_px, crop_box, class_labels):
                labels.append(Label(neighbor.class_name, neighbor.box_px))
        elif _is_uncertain(neighbor, [event, *neighbors]):
            uncertain_boxes.append(neighbor.box_px)

    region: BoundingBox | None = crop_box
    if not has_all_neighbors:
        region = intersect_boxes(crop_box, pad_box(defect_box, _TIGHT_PADDING_PX))
    for uncertain_box in uncertain_boxes:
        if region and _is_visible_and_uncovered(uncertain_box, crop_box, labels):
            region = _exclude_box(region, uncertain_box, defect_box)
    if region is None or _get_shorter_side(region) < _MIN_IMAGE_SIZE_PX:
        return None
    return LabeledRegion(region, _clip_labels(labels, region))


def _is_usable_as_label(neighbor: EventBox) -> bool:
    # A long defect's box does not show precisely enough where the defect is within this crop.
    x0, y0, x1, y1 = neighbor.box_px
    return is_labeled_defect(neighbor) and max(x1 - x0, y1 - y0) <= MAX_FOCUS_SIZE_PX


def _is_uncertain(neighbor: EventBox, all_events: Sequence[EventBox]) -> bool:
    """Return whether a neighbor that is not usable as a label may still be a real defect."""
    if not neighbor.is_withdrawn:
        return neighbor.review != "dismissed"
    # A withdrawn event was merged into an overlapping one, or is stored under another camera.
    return not any(
        intersect_boxes(neighbor.box_px, event.box_px)
        for event in all_events
        if not event.is_withdrawn
    )


def _is_visible_and_uncovered(
    box: BoundingBox, crop_box: BoundingBox, labels: Iterable[Label]
) -> bool:
    """Return whether `box` is partly in the crop, and no label covers most of that part."""
    visible_box = intersect_boxes(box, crop_box)
    if visible_box is None:
        return False
    min_covered_area = _MIN_COVERED_FRACTION * compute_box_area(visible_box)
    overlaps = (intersect_boxes(visible_box, label.box_px) for label in labels)
    return not any(
        overlap and compute_box_area(overlap) >= min_covered_area for overlap in overlaps
    )


def _exclude_box(
    region: BoundingBox, excluded_box: BoundingBox, required_box: BoundingBox
) -> BoundingBox | None:
    """Return the largest part of `region`, after one straight cut, that excludes one box.

    The result is None if no such part contains `required_box`.
    """
    padded_box = pad_box(excluded_box, _CLEARANCE_PX)
    if not intersect_boxes(region, padded_box):
        return region
    x0, y0, x1, y1 = region
    left, top, right, bottom = padded_box
    parts = (x0, y0, left, y1), (right, y0, x1, y1), (x0, y0, x1, top), (x0, bottom, x1, y1)
    candidates = [part for part in parts if intersect_boxes(part, required_box) == required_box]
    return max(candidates, key=compute_box_area, default=None)


def _clip_labels(labels: Iterable[Label], region: BoundingBox) -> list[Label]:
    """Clip labels to a region, and drop those of which only a thin part remains."""
    clipped_labels = []
    for label in labels:
        box = intersect_boxes(label.box_px, region)
        if box and (box == label.box_px or _get_shorter_side(box) >= _MIN_CLIPPED_LABEL_SIZE_PX):
            clipped_labels.append(Label(label.class_name, box))
    return clipped_labels


def _get_shorter_side(box: BoundingBox) -> int:
    x0, y0, x1, y1 = box
    return min(x1 - x0, y1 - y0)
