"""Six contrast measures for each 8 by 8 px cell of an image. They do not depend on the network.

Only the first downsampling reads every pixel, and every later step reads a quarter of them or
fewer. Sums stay in 16-bit integers for as long as possible, which is exact and much faster than
floating point. A name that ends in `_2px`, `_4px`, `_8px` or `_32px` gives the array's stride.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage
from edge.detection.tiling.bands import round_up_to_grid
from edge.domain.strip_edges import StripEdges
from edge.inference.input_spec import GRID_PX

CELL_PX = 8
_EDGE_INSET_PX = 24
"""Cells that are this close to a strip edge respond to the edge itself."""
_RIDGE_KERNEL_X = np.array([-1.0, -1, 4, -1, -1])
_RIDGE_KERNEL_Y = np.ones(3)
_RIDGE_GAIN = 2 * 3 * 5
"""The ridge response to one gray level: 2 summed rows, by 3 kernel rows, by 5 kernel columns."""


class ContrastMeasures(NamedTuple):
    """The contrast measures, each as [rows, columns] of cells, in gray levels."""

    grain: FloatArray
    """Detail of 2 to 14 px: pits, cracks, and the outline of any sharp feature."""
    spot: FloatArray
    """The difference between a cell and the 40 px around it."""
    stain: FloatArray
    """The difference between an area of at least 24 by 24 px and the 160 px around it."""
    streak: FloatArray
    """A line along the strip that is at least 56 px long."""
    crease: FloatArray
    """A line across the strip that is at least 56 px long."""
    roughness: FloatArray
    """Grain that fills an area of at least 40 by 40 px."""


class ContrastFeatures(NamedTuple):
    """The input of the anomaly model for one image. Its first cell starts at (0, `top_row`)."""

    measures: ContrastMeasures
    local_brightness: FloatArray
    """The median gray level around each grid cell. No defect under 80 px across affects it."""
    local_grain: FloatArray
    """The median grain around each grid cell."""
    strip_mask: BoolArray
    """[rows, columns] mask of the cells that show steel."""
    top_row: int


def compute_contrast_features(
    pixels: GrayImage, top_row: int = 0, strip_edges: StripEdges | None = None
) -> ContrastFeatures:
    """Compute the features of an image. Cells align with the strip's grid, not the image's.

    Args:
        pixels: The image.
        top_row: The strip row of `pixels[0]`.
        strip_edges: The strip edges, or None to treat the whole image as steel.
    """
    height, width = pixels.shape
    top_padding_px = top_row % GRID_PX
    grid_top = top_row - top_padding_px
    image_2px = _downsample_and_pad_to_grid(pixels, top_padding_px)
    image_4px = _downsample_2x(image_2px)
    sums_8px = _sum_2x2(image_4px)
    image_8px = _divide_to_float(sums_8px, 4)
    image_32px = _downsample_2x(_downsample_2x(image_8px))

    strip_mask = np.zeros(image_8px.shape, bool)
    image_cell_rows = slice(top_padding_px // CELL_PX, -(-(top_padding_px + height) // CELL_PX))
    strip_mask[image_cell_rows, : -(-width // CELL_PX)] = True
    if strip_edges:
        region = 0, grid_top, CELL_PX * image_8px.shape[1], grid_top + CELL_PX * len(image_8px)
        strip_mask &= strip_edges.compute_cell_mask(region, CELL_PX, _EDGE_INSET_PX)
        strip_mask_32px = strip_edges.compute_cell_mask(region, GRID_PX, _EDGE_INSET_PX)
        image_32px = _replace_background(image_32px, strip_mask_32px)

    local_brightness = _apply_median_filter(image_32px)
    grain = _measure_grain(image_2px)
    spot_sums = _compute_absolute_difference(sums_8px, _apply_median_filter(sums_8px))
    brightness_deviation = _compute_absolute_difference(
        image_8px, upsample_to_cells(local_brightness)
    )
    horizontal_ridges = cv2.transpose(_measure_vertical_ridges(cv2.transpose(image_4px)))
    measures = ContrastMeasures(
        grain=grain,
        spot=_divide_to_float(spot_sums, 4),
        stain=_apply_opening(brightness_deviation, 3, 3),
        streak=_divide_to_float(_measure_vertical_ridges(image_4px), _RIDGE_GAIN),
        crease=_divide_to_float(horizontal_ridges, _RIDGE_GAIN),
        roughness=_apply_opening(_apply_box_filter(grain, 3, 3), 5, 5),
    )
    local_grain = _apply_median_filter(_downsample_2x(_downsample_2x(grain)))
    return ContrastFeatures(measures, local_brightness, local_grain, strip_mask, grid_top)


def upsample_to_cells(values_32px: FloatArray) -> FloatArray:
    """Interpolate an array with a stride of `GRID_PX` to a stride of `CELL_PX`."""
    scale = GRID_PX // CELL_PX
    return np.asarray(cv2.resize(values_32px, None, fx=scale, fy=scale), np.float32)


def _downsample_and_pad_to_grid(pixels: GrayImage, top_padding_px: int) -> Any:
    """The padding is a reflection, because a uniform gray border would itself be an anomaly."""
    height, width = pixels.shape
    even_pixels = pixels[top_padding_px % 2 :]
    even_pixels = even_pixels[: len(even_pixels) // 2 * 2, : width // 2 * 2]
    image_2px = _downsample_2x(even_pixels) if even_pixels.size else pixels[:1, :1]
    top = (top_padding_px + 1) // 2
    bottom = round_up_to_grid(top_padding_px + height) // 2 - top - len(image_2px)
    right = round_up_to_grid(width) // 2 - image_2px.shape[1]
    if bottom < 0:  # The image is a single row, and that is the last row of its grid cell.
        top, bottom = top + bottom, 0
    if top or bottom or right:
        return cv2.copyMakeBorder(image_2px, top, bottom, 0, right, cv2.BORDER_REFLECT)
    return image_2px


def _replace_background(image: FloatArray, strip_mask: BoolArray) -> FloatArray:
    """Repeat the outermost steel value of each row out to the sides of the image."""
    column_count = image.shape[1]
    first_columns = strip_mask.argmax(axis=1)
    last_columns = column_count - 1 - strip_mask[:, ::-1].argmax(axis=1)
    source_columns = np.arange(column_count).clip(first_columns[:, None], last_columns[:, None])
    return np.take_along_axis(image, source_columns, 1)


def _measure_grain(image_2px: GrayImage) -> Any:
    detail = _apply_box_filter(image_2px, 7, 7)
    cv2.absdiff(image_2px, detail, detail)
    # Bytes are faster than floats. Multiplied by four, they lose nothing to rounding when halved.
    cv2.add(detail, detail, detail)
    cv2.add(detail, detail, detail)
    return _divide_to_float(_sum_2x2(_downsample_2x(detail)), 16)


def _measure_vertical_ridges(image_4px: Any) -> Any:
    """Compare each 24 px tall column with the mean of five, in gray levels times `_RIDGE_GAIN`."""
    responses = cv2.sepFilter2D(
        _sum_row_pairs(image_4px),
        -1,
        _RIDGE_KERNEL_X,
        _RIDGE_KERNEL_Y,
        borderType=cv2.BORDER_REFLECT,
    )
    magnitudes = np.abs(responses)
    return _apply_opening(np.maximum(magnitudes[:, ::2], magnitudes[:, 1::2]), 1, 7)


def _sum_row_pairs(image: GrayImage) -> Any:
    return cv2.add(image[::2], image[1::2], dtype=cv2.CV_16S)


def _sum_2x2(image: GrayImage) -> Any:
    row_sums = _sum_row_pairs(image)
    return row_sums[:, ::2] + row_sums[:, 1::2]


def _divide_to_float(sums: Any, divisor: int) -> Any:
    return np.multiply(sums, 1 / divisor, dtype=np.float32)


def _downsample_2x(image: Any) -> Any:
    return cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _apply_box_filter(image: Any, width: int, height: int) -> Any:
    return cv2.blur(image, (width, height), borderType=cv2.BORDER_REFLECT)


def _apply_median_filter(image: FloatArray) -> Any:
    return cv2.medianBlur(image, 5)


def _compute_absolute_difference(first: FloatArray, second: FloatArray) -> Any:
    return cv2.absdiff(first, second)


def _apply_opening(image: FloatArray, width: int, height: int) -> Any:
    """Keep what persists over a whole block of cells. Unlike a mean, this spreads no speck."""
    return cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((height, width), np.uint8))
