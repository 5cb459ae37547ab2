"""Merging of detection boxes into defects.

The network reports a long scratch as dozens of boxes with gaps between them. A box's width is its
extent across the strip, and its length is its extent along the strip.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from edge.common.geometry import BoundingBox, compute_enclosing_box
from edge.domain.detections import Detections

_MIN_OVERLAP_FRACTION = 0.3
"""The fraction of the smaller box's extent that two boxes must share to be aligned on an axis."""
_STREAK_ASPECT_RATIO = 2.5
_DIAGONAL_STREAK_ASPECT_RATIO = 1.3
_DEFAULT_GAP_PX = 8
_TRANSVERSE_STREAK_GAP_PX = 16
_MAX_STREAK_GAP_PX = 64

_SearchRegion = tuple[float, float, float, float]
"""A part's box, extended to the right and downward by the gap that the part may bridge."""


class DefectPart(NamedTuple):
    """One box of a defect, to which later boxes may still attach.

    Attributes:
        box: The detection's box.
        trail_end_row: The row down to which the segmentation map shows that the defect continues.
    """

    box: BoundingBox
    trail_end_row: int


class Defect(NamedTuple):
    """A group of connected detections of one class.

    Boxes are in coil pixels, or in registered coordinates if `view_to_coil_offset` is set.

    Attributes:
        class_id: The index of the defect's class.
        box: The box that encloses the whole defect.
        score: The highest score among its detections.
        best_box: The box of the detection with that score.
        parts: The detections to which later boxes may still attach.
        area_px: The segmented area of an extended defect, or 0 if the defect has only boxes.
        view_to_coil_offset: In area mode, the (dx, dy) that converts these boxes to coil pixels,
            as of the view that gave `best_box`.
    """

    class_id: int
    box: BoundingBox
    score: float
    best_box: BoundingBox
    parts: tuple[DefectPart, ...]
    area_px: int = 0
    view_to_coil_offset: tuple[int, int] | None = None


def create_defects(
    detections: Detections, view_to_coil_offset: tuple[int, int] | None = None
) -> list[Defect]:
    """Create one single-part defect for each detection."""
    return [
        Defect(class_id, box, score, box, (DefectPart(box, box[3]),), 0, view_to_coil_offset)
        for box, score, class_id in detections
    ]


def merge_defects(defects: Sequence[Defect]) -> list[Defect]:
    """Merge defects of the same class whose parts overlap or continue each other.

    Returns:
        The merged defects, sorted by their first row.
    """
    merged_defects: list[Defect] = []
    sorted_defects = sorted(
        defects, key=lambda defect: (defect.class_id, defect.box, defect.score, defect.best_box)
    )
    for _, class_group in itertools.groupby(sorted_defects, key=lambda defect: defect.class_id):
        class_defects = list(class_group)
        labels = _label_components(len(class_defects), _find_connected_pairs(class_defects))
        components: dict[int, list[Defect]] = {}
        for label, defect in zip(labels, class_defects, strict=True):
            components.setdefault(label, []).append(defect)
        merged_defects += map(_merge_component, components.values())
    return sorted(
        merged_defects, key=lambda defect: (defect.box[1], defect.box[0], defect.class_id)
    )


def can_reach_row(part: DefectPart, row: int) -> bool:
    """Return whether a box that starts at `row` or later could attach to this part."""
    return part.trail_end_row + _MAX_STREAK_GAP_PX > row


def _find_connected_pairs(defects: Sequence[Defect]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of defects that have connected parts.

    This is a sweep line across the strip, so the cost grows only linearly with the strip's width.
    """
    entries = sorted(
        (_compute_search_region(part), part.box, defect_index)
        for defect_index, defect in enumerate(defects)
        for part in defect.parts
    )
    active_entries: list[tuple[_SearchRegion, BoundingBox, int]] = []
    for entry in entries:
        (x0, y0, x1, y1), box, defect_index = entry
        overlapping_entries = []
        for other_entry in active_entries:
            (_, other_y0, other_x1, other_y1), other_box, other_index = other_entry
            if other_x1 <= x0:
                continue
            overlapping_entries.append(other_entry)
            if (
                other_y0 < y1
                and y0 < other_y1
                and _are_boxes_connected(box, other_box, min(x1, other_x1) - x0)
            ):
                yield other_index, defect_index
        overlapping_entries.append(entry)
        active_entries = overlapping_entries


def _compute_search_region(part: DefectPart) -> _SearchRegion:
    """Extend a thin box along its long axis, in which direction a streak fades and reappears."""
    x0, y0, x1, y1 = part.box
    width, length = x1 - x0, y1 - y0
    across_gap_px = _TRANSVERSE_STREAK_GAP_PX if width >= _STREAK_ASPECT_RATIO * length else 0
    along_gap_px: float = _DEFAULT_GAP_PX
    if length >= _STREAK_ASPECT_RATIO * width:
        along_gap_px = min(length / 2, _MAX_STREAK_GAP_PX)
    return x0, y0, x1 + across_gap_px, part.trail_end_row + along_gap_px


def _are_boxes_connected(first: BoundingBox, second: BoundingBox, shared_width_px: float) -> bool:
    """Return whether two boxes whose search regions overlap belong to the same defect."""
    first_width, first_length = first[2] - first[0], first[3] - first[1]
    second_width, second_length = second[2] - second[0], second[3] - second[1]
    if shared_width_px >= _MIN_OVERLAP_FRACTION * min(first_width, second_width):
        return True
    shared_length_px = min(first[3], second[3]) - max(first[1], second[1])
    if shared_length_px >= _MIN_OVERLAP_FRACTION * min(first_length, second_length):
        # Boxes that lie side by side connect only as parts of a transverse streak.
        return (
            first_width >= _STREAK_ASPECT_RATIO * first_length
            and second_width >= _STREAK_ASPECT_RATIO * second_length
        )
    # Boxes that meet at a corner connect only as parts of a diagonal streak.
    return (
        first_length >= _DIAGONAL_STREAK_ASPECT_RATIO * first_width
        and second_length >= _DIAGONAL_STREAK_ASPECT_RATIO * second_width
    )


def _label_components(node_count: int, node_pairs: Iterable[tuple[int, int]]) -> list[int]:
    """Label each node with the lowest node of its connected component, by union-find."""
    parents = list(range(node_count))

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for first_node, second_node in node_pairs:
        lower_root, higher_root = sorted((find_root(first_node), find_root(second_node)))
        parents[higher_root] = lower_root
    return [find_root(node) for node in range(node_count)]


def _merge_component(defects: list[Defect]) -> Defect:
    if len(defects) == 1:
        return defects[0]
    return max(defects, key=lambda defect: defect.score)._replace(
        box=compute_enclosing_box(defect.box for defect in defects),
        parts=tuple(part for defect in defects for part in defect.parts),
        area_px=sum(defect.area_px for defect in defects),
    )
