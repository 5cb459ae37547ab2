"""Applies a screening network to images that are too small for the detector to screen."""

import numpy as np

from edge.common.types import BoolArray, GrayImage
from edge.detection.screening.regions import compute_roi_mask
from edge.detection.tiling.bands import pad_to_window
from edge.domain.detections import Detections
from edge.inference.input_spec import GRID_PX, MARGIN_PX
from edge.inference.runtimes import Runtime


def find_screened_detections(
    screen_runtime: Runtime, image: GrayImage, detections: Detections, min_score: float
) -> BoolArray:
    """Return whether each detection's center lies in a cell that screening selects.

    `min_score` is the detector's `min_screened_score`.
    """
    [logits] = screen_runtime.run_inference(pad_to_window(image))
    roi_mask = compute_roi_mask(logits, min_score)
    xyxy = detections.shift_by(MARGIN_PX, MARGIN_PX).xyxy
    columns, rows = ((xyxy[:, :2] + xyxy[:, 2:]) // (2 * GRID_PX)).astype(int).T
    return np.asarray(roi_mask[rows, columns])
