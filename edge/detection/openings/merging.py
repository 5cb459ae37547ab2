"""Conversion of the openings of consecutive bands into boxes, each of which is reported once."""

from typing import NamedTuple

import numpy as np

from edge.common.geometry import BoundingBox, intersect_boxes
from edge.detection.anomaly.fusion import merge_boundary_boxes
from edge.detection.openings.band_analysis import BandOpenings
from edge.detection.openings.block_profiles import BLOCK_ROWS
from edge.detection.openings.edge_contour import EdgeContour
from edge.detection.openings.edge_defects import find_recesses
from edge.detection.tiling.bands import Band, BandKind
from edge.domain.detections import Detections

_NO_DETECTIONS = Detections.create_empty()
_RETAINED_BLOCKS = 128
"""The contour that is kept from earlier bands, which limits the length of a bite."""
_SETTLING_BLOCKS = 4
"""An edge defect that ends this close to the end of the contour may still grow."""


class GeometricClass(NamedTuple):
    """The id and the score threshold that a detector gives to a geometric class."""

    class_id: int
    threshold: float


class GeometricClasses(NamedTuple):
    hole: GeometricClass
    edge_defect: GeometricClass


class OpeningMerger:
    """Follows holes and both edges through the bands of one segment."""

    def __init__(self) -> None:
        self._pending_holes = Detections.create_empty()
        """Holes that reach into the next band."""
        self._previous_lanes: list[BoundingBox] = []
        self._retained_contours: list[EdgeContour] = []
        self._retains_segment_start = True

    def merge_band(
        self, band: Band, openings: BandOpenings, classes: GeometricClasses
    ) -> tuple[Detections, Detections]:
        """Return the final and the tentative boxes, in strip coordinates.

        Pass the bands of a segment in strip order. A partial band leaves the state unchanged.
        """
        final_holes, tentative_holes = self._merge_holes(band, openings, classes.hole)
        final_defects, tentative_defects = self._merge_edges(band, openings, classes.edge_defect)
        if not (len(final_defects) or len(tentative_defects)):
            return final_holes, tentative_holes
        return (
            Detections.join_parts([final_holes, final_defects]),
            Detections.join_parts([tentative_holes, tentative_defects]),
        )

    def _merge_holes(
        self, band: Band, openings: BandOpenings, hole_class: GeometricClass
    ) -> tuple[Detections, Detections]:
        if not (openings.holes or len(self._pending_holes) or self._previous_lanes):
            return _NO_DETECTIONS, _NO_DETECTIONS
        # A band that holds only the start or the end of a lane takes that part for a hole.
        lanes = [opening.box for opening in openings.holes if opening.is_lane]
        band_top, overlap_bottom = band.top_row, 2 * band.valid_top - band.top_row
        pending_holes = [
            (box, score)
            for box, score, _ in self._pending_holes
            if not (box[3] >= overlap_bottom and _overlaps_any(box, lanes))
        ]
        new_holes = [
            (box, score)
            for box, score, is_lane in openings.holes
            if not is_lane and box[1] < band.valid_bottom and box[3] > band.valid_top
            if not (box[1] <= band_top and _overlaps_any(box, self._previous_lanes))
        ]
        holes = _create_detections(new_holes, hole_class)
        if pending_holes:
            holes = merge_boundary_boxes(_create_detections(pending_holes, hole_class), holes)
        if band.kind is BandKind.PARTIAL:
            return Detections.create_empty(), holes
        is_pending = (holes.xyxy[:, 3] > band.valid_bottom) & (band.kind is BandKind.FULL)
        self._pending_holes, self._previous_lanes = holes[is_pending], lanes
        return holes[~is_pending], self._pending_holes

    def _merge_edges(
        self, band: Band, openings: BandOpenings, edge_class: GeometricClass
    ) -> tuple[Detections, Detections]:
        contours = openings.contours
        if self._retained_contours:
            contours = list(map(EdgeContour.append_blocks, self._retained_contours, contours))
        block_count = len(contours[0].inner_px)
        retained_count = block_count - len(openings.contours[0].inner_px)
        top_row = openings.contour_top_row - retained_count * BLOCK_ROWS
        width_px = band.captured_box[2]
        is_last = band.kind is BandKind.LAST

        final_boxes: list[tuple[BoundingBox, float]] = []
        tentative_boxes: list[tuple[BoundingBox, float]] = []
        for is_right, (contour, opposite_contour) in enumerate([contours, contours[::-1]]):
            recesses = find_recesses(
                contour, opposite_contour, has_start=self._retains_segment_start, has_end=is_last
            )
            for start_block, end_block, outer_px, inner_px, score in recesses:
                if end_block <= retained_count - _SETTLING_BLOCKS:
                    continue  # An earlier band has reported it.
                x0, x1 = round(outer_px), round(inner_px)
                if is_right:
                    x0, x1 = width_px - x1, width_px - x0
                box = x0, top_row + start_block * BLOCK_ROWS, x1, top_row + end_block * BLOCK_ROWS
                # A saw edge may never end, so it is reported before its start is forgotten.
                is_settled = (
                    end_block <= block_count - _SETTLING_BLOCKS
                    or start_block < block_count - _RETAINED_BLOCKS // 2
                )
                is_final = is_last or (is_settled and band.kind is BandKind.FULL)
                (final_boxes if is_final else tentative_boxes).append((box, score))

        if band.kind is BandKind.FULL:
            blocks = slice(-_RETAINED_BLOCKS, None)
            self._retained_contours = [contour.select_blocks(blocks) for contour in contours]
            self._retains_segment_start = False
        if not (final_boxes or tentative_boxes):
            return _NO_DETECTIONS, _NO_DETECTIONS
        return (
            _create_detections(final_boxes, edge_class).clip_to(*band.captured_box),
            _create_detections(tentative_boxes, edge_class).clip_to(*band.captured_box),
        )


def add_geometric_boxes(boxes: Detections, geometric_boxes: Detections) -> Detections:
    """Return both sets as one, with overlapping boxes of the same class merged.

    A box of another class stays, because a rule may name that class and not the geometric one.
    """
    for class_id in sorted(set(geometric_boxes.class_ids.tolist())):
        is_same_class = boxes.class_ids == class_id
        merged_boxes = merge_boundary_boxes(
            geometric_boxes[geometric_boxes.class_ids == class_id], boxes[is_same_class]
        )
        boxes = Detections.join_parts([boxes[~is_same_class], merged_boxes])
    return boxes


def _overlaps_any(box: BoundingBox, other_boxes: list[BoundingBox]) -> bool:
    return any(intersect_boxes(box, other_box) for other_box in other_boxes)


def _create_detections(
    scored_boxes: list[tuple[BoundingBox, float]], geometric_class: GeometricClass
) -> Detections:
    """Return the boxes that reach the threshold of their class."""
    class_id, threshold = geometric_class
    reported_boxes = [(box, score) for box, score in scored_boxes if score >= threshold]
    return Detections(
        np.array([box for box, _ in reported_boxes], np.float64).reshape(-1, 4),
        np.array([score for _, score in reported_boxes], np.float64),
        np.full(len(reported_boxes), class_id, np.intp),
    )
