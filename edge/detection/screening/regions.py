"""Regions of interest (ROI): where the screening network expects the full network to find a defect.

Most of a strip is defect-free. The full network therefore runs only on patches around the regions
of interest, or on the whole window where that costs no more.
"""

import cv2
import numpy as np

from edge.common.geometry import BoundingBox
from edge.common.types import BoolArray, FloatArray
from edge.detection.tiling.bands import AxisInterval, Band, round_up_to_grid
from edge.detection.tiling.window_layout import WindowRegion
from edge.inference.input_spec import BAND_ROWS, CONTEXT_PX, GRID_PX
from edge.inference.runtimes import WindowShape
from edge.inference.yolo_head import compute_sigmoid

SCREEN_TARGET_SCORE = 0.25
"""The screening network predicts whether the full network reaches this score in a cell."""
_HYSTERESIS_HIGH_PROBABILITY = 0.6
_HYSTERESIS_LOW_PROBABILITY = 0.25
_MIN_PATCH_CONTEXT_PX = 32
"""A region of interest encloses its defect, so it needs less context than a window boundary."""
_TARGET_PATCH_SIDE_PX = 256
"""A small region gets more context, up to this size. Less steel in view causes false positives."""
_MIN_SCREENABLE_SIDE_PX = 480
_VERIFICATION_CONTEXT_PX = 64
_VERIFICATION_LOGIT_THRESHOLD = 0


def is_screenable(shape: tuple[int, ...]) -> bool:
    """Return whether a window is large enough for screening to save time."""
    return min(shape) >= _MIN_SCREENABLE_SIDE_PX


def get_screen_input_shape(band: Band, region: WindowRegion) -> WindowShape:
    """Return the shape to which a window is padded for the screening network.

    A segment can end at any height, so its last window is padded to the height of the others.
    """
    return region.shape if band.is_whole_image else (BAND_ROWS, region.shape[1])


def compute_roi_mask(logits: FloatArray, min_score: float) -> BoolArray:
    """Select the cells that need the full network, by hysteresis thresholding.

    Args:
        logits: [rows, columns, 1] output of the screening network, one for each grid cell.
        min_score: The lowest score that must be detected. A lower value selects more cells.

    Returns:
        A [rows, columns] mask of the window's grid cells.
    """
    probabilities = compute_sigmoid(logits[..., 0]) / min(1, min_score / SCREEN_TARGET_SCORE) ** 2
    weak_mask = probabilities >= _HYSTERESIS_LOW_PROBABILITY
    component_count, label_map = cv2.connectedComponents(weak_mask.view(np.uint8))
    labels = label_map.astype(np.intp)
    has_strong_cell = np.zeros(component_count, bool)
    has_strong_cell[labels[probabilities >= _HYSTERESIS_HIGH_PROBABILITY]] = True
    return has_strong_cell.take(labels)


def get_verification_region(region: WindowRegion) -> WindowRegion:
    """Return one row of cells across the middle of a window, which is never screened out.

    A defect that runs the whole length of the window must cross it.
    """
    columns, rows = region.intervals
    top = round_up_to_grid((rows.valid_start + rows.valid_end) // 2)
    bottom = top + GRID_PX
    verification_rows = AxisInterval(
        top - _VERIFICATION_CONTEXT_PX, bottom + _VERIFICATION_CONTEXT_PX, top, bottom
    )
    return WindowRegion.from_intervals(columns, verification_rows)


def find_missed_columns(
    roi_mask: BoolArray,
    region: WindowRegion,
    verification_region: WindowRegion,
    segmentation_map: FloatArray,
) -> BoolArray:
    """Find where the full network sees a defect that the screening network did not select.

    Args:
        roi_mask: [rows, columns] mask of the window's grid cells.
        region: The window.
        verification_region: Its verification region.
        segmentation_map: [rows, columns, classes] logits of `verification_region.valid_box`.

    Returns:
        A [columns] mask of the window's grid columns.
    """
    window_x, window_y, _, _ = region.input_box
    x0, y0, x1, _ = verification_region.valid_box
    start, end = (x0 - window_x) // GRID_PX, (x1 - window_x) // GRID_PX
    is_positive = (segmentation_map > _VERIFICATION_LOGIT_THRESHOLD).any(axis=0)
    has_defect = np.zeros(roi_mask.shape[1], bool)
    has_defect[start:end] = is_positive.reshape(end - start, -1).any(axis=1)
    return np.asarray(has_defect & ~roi_mask[(y0 - window_y) // GRID_PX])


def compute_patches(
    roi_mask: BoolArray, region: WindowRegion, max_shape: WindowShape
) -> list[WindowRegion]:
    """Return patches of a window, such that each selected cell is valid in exactly one.

    Args:
        roi_mask: [rows, columns] mask of the window's grid cells.
        region: The window. Cells outside its valid box get no patch.
        max_shape: The largest shape of a patch.
    """
    columns, rows = region.intervals
    patches = []
    for x0, y0, x1, y1 in _find_disjoint_boxes(roi_mask):
        patch = WindowRegion.from_intervals(
            _add_context(x0, x1, columns), _add_context(y0, y1, rows)
        )
        patches += patch.split_to_fit(max_shape)
    return patches


def _add_context(start_px: int, end_px: int, window: AxisInterval) -> AxisInterval:
    """Convert a range in window coordinates to an interval with context, in strip coordinates."""
    start, end = window.start + start_px, window.start + end_px
    context_px = round_up_to_grid((_TARGET_PATCH_SIDE_PX - (end - start)) // 2)
    context_px = min(max(context_px, _MIN_PATCH_CONTEXT_PX), CONTEXT_PX)
    return AxisInterval(
        max(start - context_px, window.start),
        min(end + context_px, window.end),
        max(start, window.valid_start),
        min(end, window.valid_end),
    )


def _find_disjoint_boxes(roi_mask: BoolArray) -> list[BoundingBox]:
    """Return boxes, in window coordinates, that contain every selected cell and do not overlap."""
    filled_mask = roi_mask.astype(np.uint8)
    while True:
        _, _, statistics, _ = cv2.connectedComponentsWithStats(filled_mask)
        components = statistics[1:].tolist()  # Component 0 is the background.
        cell_boxes = [(x, y, x + width, y + height) for x, y, width, height, _ in components]
        if all(area == width * height for _, _, width, height, area in components):
            return [
                (x0 * GRID_PX, y0 * GRID_PX, x1 * GRID_PX, y1 * GRID_PX)
                for x0, y0, x1, y1 in cell_boxes
            ]
        for x0, y0, x1, y1 in cell_boxes:
            filled_mask[y0:y1, x0:x1] = 1
