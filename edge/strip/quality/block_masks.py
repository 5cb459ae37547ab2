"""Sliding windows and morphology on arrays whose first axis has one value for each block of rows.

A window is a run of consecutive blocks. In an array with fewer blocks than the window length, the
only window is the whole array.
"""

from typing import TypeVar, cast

import cv2
import numpy as np

from edge.common.types import BoolArray, FloatArray, GrayImage

_Array = TypeVar("_Array", FloatArray, GrayImage)

MIN_RUN_BLOCKS = 8
"""A strip edge or a loss of focus persists for this many blocks; a defect or smooth spot does not.
"""


def dilate_mask(mask: BoolArray) -> BoolArray:
    """Extend each run of set blocks by one block at both ends."""
    return np.convolve(mask, np.ones(3))[1:-1] > 0 if mask.any() else mask


def remove_short_runs(mask: BoolArray) -> BoolArray:
    """Clear each run of fewer than `MIN_RUN_BLOCKS` set blocks, unless it spans the whole mask."""
    min_run_length = min(MIN_RUN_BLOCKS, len(mask))
    # A substring search is the fastest test for the usual cases: no long run, or a single one.
    mask_bytes = mask.tobytes()
    if b"\1" * min_run_length not in mask_bytes:
        return np.zeros(len(mask), bool)
    if b"\0" not in mask_bytes:
        return mask.copy()
    is_set_window = np.convolve(mask, np.ones(min_run_length), "valid") == min_run_length
    return expand_windows(is_set_window, len(mask))


def expand_windows(window_mask: BoolArray, block_count: int) -> BoolArray:
    """Return the mask of the blocks that lie in any set window."""
    return np.convolve(window_mask, np.ones(block_count - len(window_mask) + 1)) > 0


def compute_window_maxima(values: _Array, window_blocks: int = MIN_RUN_BLOCKS) -> _Array:
    """Return the maximum of each column of a 2-D array over each window."""
    kernel = np.ones((min(window_blocks, len(values)), 1), np.uint8)
    return cast(_Array, cv2.dilate(values, kernel, anchor=(0, 0))[: len(values) - len(kernel) + 1])


def compute_window_minima(values: _Array, window_blocks: int = MIN_RUN_BLOCKS) -> _Array:
    """Return the minimum of each column of a 2-D array over each window."""
    kernel = np.ones((min(window_blocks, len(values)), 1), np.uint8)
    return cast(_Array, cv2.erode(values, kernel, anchor=(0, 0))[: len(values) - len(kernel) + 1])


def compute_window_means(values: FloatArray, window_blocks: int = MIN_RUN_BLOCKS) -> FloatArray:
    """Return the mean of each column of a 2-D array over each window."""
    length = min(window_blocks, len(values))
    means = np.asarray(cv2.blur(values, (1, length), anchor=(0, 0)), np.float32)
    return means[: len(values) - length + 1]
