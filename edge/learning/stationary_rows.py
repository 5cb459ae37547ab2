"""Detection of rows that show the same steel repeatedly, as when the line is stopped.

Camera noise makes such rows differ, so they are compared by the signs of their fine texture.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge.common.types import BoolArray, GrayImage
from edge.detection.anomaly.contrast_features import CELL_PX
from edge.domain.strip_edges import EDGE_BLOCK_ROWS

_SignArray = NDArray[np.int8]

# The fraction of equal signs above which two blocks show the same steel. Different steel agrees in
# about half, but two rows of brushed steel agree in far more.
_MIN_IMAGE_AGREEMENT = 0.7
_MIN_ROW_AGREEMENT = 0.9
_ROW_COMPARISON_DISTANCE_PX = 96


class TextureSignature(NamedTuple):
    """Where the steel is lighter (1) or darker (-1) than its neighbors; 0 beside the strip.

    Each array is [blocks, values], with one row for each `EDGE_BLOCK_ROWS` rows of the image.
    """

    horizontal_signs: _SignArray
    """From a high-pass filter across the strip."""
    two_axis_signs: _SignArray
    """From high-pass filters across and along the strip."""


def compute_texture_signature(pixels: GrayImage, strip_mask: BoolArray) -> TextureSignature:
    """Return an image's signature. `strip_mask` is that of its `ContrastFeatures`."""
    cell_row_count, width = len(strip_mask), pixels.shape[1]
    padded_pixels = np.pad(pixels, [(0, cell_row_count * CELL_PX - len(pixels)), (0, 0)], "reflect")
    # Summing rows removes much of the camera's noise, which changes even if the steel does not.
    row_sums = padded_pixels.reshape(cell_row_count, CELL_PX, width).sum(axis=1, dtype=np.int16)
    column_mask = np.repeat(strip_mask, CELL_PX, axis=1)[:, :width]

    def compute_signs(detail: NDArray[np.int16]) -> _SignArray:
        signs: _SignArray = (np.where(detail > 0, 1, -1) * column_mask).astype(np.int8)
        return signs.reshape(-1, EDGE_BLOCK_ROWS // CELL_PX * width)

    horizontal_detail = row_sums - cv2.blur(row_sums, (5, 1))
    two_axis_detail = horizontal_detail - cv2.blur(horizontal_detail, (1, 5))
    return TextureSignature(compute_signs(horizontal_detail), compute_signs(two_axis_detail))


def find_stationary_blocks(
    signature: TextureSignature, previous_signature: TextureSignature | None
) -> BoolArray:
    """Return a [blocks] mask of the steel that is also in the previous image or in nearby rows."""
    horizontal_signs, two_axis_signs = signature
    is_stationary = np.zeros(len(two_axis_signs), bool)
    if previous_signature and previous_signature.two_axis_signs.shape == two_axis_signs.shape:
        is_stationary = _match_blocks(
            two_axis_signs, previous_signature.two_axis_signs, _MIN_IMAGE_AGREEMENT
        )
    lag = _ROW_COMPARISON_DISTANCE_PX // EDGE_BLOCK_ROWS
    is_repeated = _match_blocks(horizontal_signs[lag:], horizontal_signs[:-lag], _MIN_ROW_AGREEMENT)
    is_stationary[lag:] |= is_repeated
    is_stationary[:-lag] |= is_repeated
    return is_stationary


def _match_blocks(first: _SignArray, second: _SignArray, min_agreement: float) -> BoolArray:
    products = first * second
    equal_counts = (products > 0).sum(axis=1)
    return np.asarray(equal_counts > min_agreement * np.count_nonzero(products, axis=1))
