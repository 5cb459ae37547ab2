"""A grid of detection crops, for a person to review."""

import math
from collections.abc import Sequence

from PIL import Image

from edge.common.annotation import draw_detections
from edge.learning.threshold_proposals import DetectionCrop

_COLUMN_COUNT = 4
_MAX_CROP_SIDE_PX = 300
_GUTTER_PX = 8
_MAX_SCALE = 2


def render_montage(crops: Sequence[DetectionCrop]) -> Image.Image:
    """Draw each crop, with its box and score, centered in one cell of a grid."""
    cell_px = _MAX_CROP_SIDE_PX + _GUTTER_PX
    row_count = max(1, math.ceil(len(crops) / _COLUMN_COUNT))
    montage = Image.new("RGB", (_COLUMN_COUNT * cell_px, row_count * cell_px))
    for index, (pixels, box, score) in enumerate(crops):
        scale = min(_MAX_SCALE, _MAX_CROP_SIDE_PX / max(pixels.shape))
        annotated_crop = draw_detections(pixels, [(box, score, 0)], [""], scale=scale)
        row, column = divmod(index, _COLUMN_COUNT)
        left = column * cell_px + (cell_px - annotated_crop.width) // 2
        top = row * cell_px + (cell_px - annotated_crop.height) // 2
        montage.paste(annotated_crop, (left, top))
    return montage
