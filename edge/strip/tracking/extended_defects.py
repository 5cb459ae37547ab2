"""Detection of extended defects, such as 100 m of pitting, from the segmentation map.

Box regression fails on a defect whose ends are out of view, but the segmentation map still marks
it. Unless a name says otherwise, arrays and boxes in this module are in segmentation cells.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import BoolArray, FloatArray
from edge.detection.band_merger import BandResult
from edge.detection.tiling.bands import Band, BandKind
from edge.domain.detections import Detections
from edge.inference.input_spec import MARGIN_PX
from edge.inference.yolo_head import (
    MIN_EXTENDED_DEFECT_ROWS,
    SEGMENTATION_STRIDE,
    STREAK_LOGIT_THRESHOLD,
    compute_sigmoid,
)
from edge.strip.tracking.defect_merging import Defect, DefectPart

_CLOSING_KERNEL_ROWS = 5
_CLOSING_KERNEL = np.ones((_CLOSING_KERNEL_ROWS, 3), np.uint8)
_MIN_MARKED_FRACTION = 0.5
"""The fraction of a region's cells that must be marked before morphological closing."""
_MIN_SOLID_FILL_FRACTION = 0.65
"""A region that fills less of its bounding box than this is irregular."""
_MAX_BOXED_FRACTION = 0.85
"""An irregular region with more of its marked cells inside boxes is a chain of separate defects."""
_SCORE_PERCENTILE = 75
_BEST_BOX_RADIUS_CELLS = 8


class ExtendedDefectDetector:
    """Finds extended defects in the consecutive bands of one contiguous strip segment.

    It retains the last rows of the segmentation map, so that regions connect across bands.
    """

    def __init__(self, min_rows: int = MIN_EXTENDED_DEFECT_ROWS) -> None:
        """Create a detector for regions that are at least `min_rows` coil rows long."""
        self._min_length_cells = min_rows // SEGMENTATION_STRIDE
        self._retained_maps: tuple[FloatArray, BoolArray] | None = None
        """The last rows of logits, and which of those cells a defect's area already includes."""
        self._retained_detections = Detections.create_empty()

    def detect_defects(self, band_result: BandResult, thresholds: FloatArray) -> list[Defect]:
        """Return the extended defects in this band and the retained rows, in coil pixels.

        Each defect's `area_px` includes only the cells that no earlier band has counted.

        Args:
            band_result: The next band's detections and segmentation map.
            thresholds: The minimum score for each class.
        """
        band = band_result.band
        logits = band_result.segmentation_map
        is_counted = np.zeros(logits.shape, bool)
        top_row = band.valid_top
        if self._retained_maps:
            retained_logits, retained_is_counted = self._retained_maps
            logits = np.concatenate([retained_logits, logits])
            is_counted = np.concatenate([retained_is_counted, is_counted])
            top_row -= len(retained_logits) * SEGMENTATION_STRIDE
        retained = self._retained_detections
        final_detections = Detections.join_parts(
            [retained[retained.xyxy[:, 3] > top_row], band_result.final_detections]
        )

        is_marked = logits > STREAK_LOGIT_THRESHOLD
        defects = []
        for class_id in self._find_candidate_classes(is_marked):
            detections = Detections.join_parts(
                [final_detections, band_result.tentative_detections]
            ).shift_by(MARGIN_PX, -top_row)
            class_boxes = detections.xyxy[detections.class_ids == class_id] / SEGMENTATION_STRIDE
            class_is_counted = is_counted[..., class_id]
            regions = self._find_regions(is_marked[..., class_id], class_boxes, class_is_counted)
            for region_mask, region_box in regions:
                region_logits = np.where(region_mask, logits[..., class_id], -np.inf)
                score = _compute_region_score(region_logits)
                new_cell_count = int(np.count_nonzero(region_mask & ~class_is_counted))
                box_px = _to_coil_pixels(region_box, band, top_row)
                if new_cell_count and score >= thresholds[class_id] and box_px[0] < box_px[2]:
                    class_is_counted |= region_mask
                    peak_box = _find_peak_box(region_logits, region_box)
                    defect = Defect(
                        class_id=class_id,
                        box=box_px,
                        score=score,
                        best_box=_to_coil_pixels(peak_box, band, top_row),
                        parts=(DefectPart(box_px, box_px[3]),),
                        area_px=new_cell_count * SEGMENTATION_STRIDE**2,
                    )
                    defects.append(defect)

        # The rows of a partial band arrive again in a later band.
        if band.kind is not BandKind.PARTIAL:
            retained_rows = slice(-(self._min_length_cells + _CLOSING_KERNEL_ROWS), None)
            self._retained_maps = logits[retained_rows], is_counted[retained_rows]
            self._retained_detections = final_detections
        return defects

    def _find_candidate_classes(self, is_marked: BoolArray) -> Iterator[int]:
        """Yield the classes that are marked in enough nearly consecutive rows.

        This is a fast precheck, which most bands fail for every class.

        Args:
            is_marked: A mask of shape (rows, columns, classes).
        """
        row_count, column_count, class_count = is_marked.shape
        flat_indices = np.flatnonzero(is_marked)
        row_masks = np.zeros((class_count, row_count), bool)
        row_masks[flat_indices % class_count, flat_indices // (column_count * class_count)] = True
        for class_id, row_mask in enumerate(row_masks):
            # Split at the runs of unmarked rows that closing cannot bridge.
            runs = row_mask.tobytes().split(bytes(_CLOSING_KERNEL_ROWS))
            max_run_length = max(len(run.strip(b"\0")) for run in runs)
            if max_run_length + _CLOSING_KERNEL_ROWS > self._min_length_cells:
                yield class_id

    def _find_regions(
        self, is_marked: BoolArray, detection_boxes: FloatArray, is_counted: BoolArray
    ) -> Iterator[tuple[BoolArray, BoundingBox]]:
        """Yield the mask and box of each long connected region of one class.

        A chain of separately detected defects can continue an extended defect, but not start one.
        """
        closed_mask = cv2.morphologyEx(is_marked.astype(np.uint8), cv2.MORPH_CLOSE, _CLOSING_KERNEL)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(closed_mask)
        for label in 1 + np.flatnonzero(stats[1:, cv2.CC_STAT_HEIGHT] >= self._min_length_cells):
            x, y, width, height, area = stats[label].tolist()
            region_mask = labels == label
            is_boxed = _rasterize_boxes(detection_boxes, is_marked.shape)
            is_chain = (
                area < _MIN_SOLID_FILL_FRACTION * width * height
                and is_boxed[region_mask & is_marked].mean() > _MAX_BOXED_FRACTION
            )
            is_dense = is_marked[region_mask].mean() >= _MIN_MARKED_FRACTION
            if is_dense and (is_counted[region_mask].any() or not is_chain):
                yield region_mask, (x, y, x + width, y + height)


def _rasterize_boxes(boxes: FloatArray, shape: tuple[int, ...]) -> BoolArray:
    """Return a mask of every cell that a box touches."""
    mask = np.zeros(shape, bool)
    for x0, y0, x1, y1 in np.c_[boxes[:, :2], np.ceil(boxes[:, 2:])].clip(0).astype(int):
        mask[y0:y1, x0:x1] = True
    return mask


def _compute_region_score(region_logits: FloatArray) -> float:
    marked_logits = region_logits[region_logits > STREAK_LOGIT_THRESHOLD]
    percentile_logit = np.percentile(marked_logits, _SCORE_PERCENTILE)
    return float(compute_sigmoid(np.asarray(percentile_logit)))


def _find_peak_box(region_logits: FloatArray, region_box: BoundingBox) -> BoundingBox:
    """Return a box around the highest logit, clipped to the region's box."""
    row, column = map(int, np.unravel_index(region_logits.argmax(), region_logits.shape))
    x0, y0, x1, y1 = region_box
    return (
        max(x0, column - _BEST_BOX_RADIUS_CELLS),
        max(y0, row - _BEST_BOX_RADIUS_CELLS),
        min(x1, column + _BEST_BOX_RADIUS_CELLS),
        min(y1, row + _BEST_BOX_RADIUS_CELLS),
    )


def _to_coil_pixels(cell_box: BoundingBox, band: Band, top_row: int) -> BoundingBox:
    """Convert a box in a map that starts at coil row `top_row`, clipping it to captured pixels."""
    min_x, min_y, max_x, max_y = band.captured_box
    x0, y0, x1, y1 = (side * SEGMENTATION_STRIDE for side in cell_box)
    return (
        min(max(x0 - MARGIN_PX, min_x), max_x),
        min(max(y0 + top_row, min_y), max_y),
        min(max(x1 - MARGIN_PX, min_x), max_x),
        min(max(y1 + top_row, min_y), max_y),
    )
