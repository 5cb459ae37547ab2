"""Registration of consecutive area-scan views by phase correlation of the steel's texture."""

from dataclasses import dataclass

import cv2
import numpy as np

from edge.common.types import FloatArray, GrayImage

_DOWNSCALED_SIZE_PX = 256
_MIN_SIDE_PX = 32
_MIN_OVERLAP_FRACTION = 0.1
_MIN_PEAK_SIGMAS = 14
"""Unrelated views peak at about 8 standard deviations, and views with 10% overlap at about 25."""
_MIN_CORRELATION = 0.25
_REFINEMENT_PATCH_PX = 160


@dataclass(frozen=True)
class ViewTexture:
    """A view, preprocessed for registration.

    Attributes:
        pixels: The view at full resolution.
        downscale_factor: The ratio of the size of `pixels` to that of `high_pass`.
        high_pass: The downscaled view after high-pass filtering.
        phase_spectrum: The spectrum of `high_pass`, normalized to unit magnitude.
    """

    pixels: GrayImage
    downscale_factor: int
    high_pass: FloatArray
    phase_spectrum: np.ndarray


def compute_view_texture(pixels: GrayImage) -> ViewTexture:
    """Preprocess a view, so that registering it against both of its neighbors shares the work."""
    target_factor = -(-max(pixels.shape) // _DOWNSCALED_SIZE_PX)
    factor = max(1, min(target_factor, min(pixels.shape) // _MIN_SIDE_PX))
    row_count, column_count = (side // factor for side in pixels.shape)
    cropped = pixels[: row_count * factor, : column_count * factor]
    downscaled = cv2.resize(cropped, (column_count, row_count), interpolation=cv2.INTER_AREA)
    high_pass = _apply_high_pass(downscaled)
    # Pad to twice the size, so that a large shift does not alias to a small negative one.
    padded = np.zeros([2 * cv2.getOptimalDFTSize(side) for side in high_pass.shape], np.float32)
    padded[:row_count, :column_count] = high_pass
    # Keep only the phases, so that a few large features cannot outweigh the fine texture.
    spectrum = np.fft.rfft2(padded)
    return ViewTexture(pixels, factor, high_pass, spectrum / (np.abs(spectrum) + 1e-6))


def estimate_view_shift(previous: ViewTexture, current: ViewTexture) -> tuple[int, int] | None:
    """Return the (x, y) of the current view's top-left corner in the previous view, in pixels.

    Returns None if the views do not show the same steel.
    """
    if previous.pixels.shape != current.pixels.shape or min(current.pixels.shape) < _MIN_SIDE_PX:
        return None
    correlation = np.fft.irfft2(previous.phase_spectrum * current.phase_spectrum.conj())
    _, peak_value, _, (peak_x, peak_y) = cv2.minMaxLoc(correlation)
    if peak_value <= _MIN_PEAK_SIGMAS * correlation.std():
        return None
    # The correlation is circular, so its second half holds the negative shifts.
    height, width = correlation.shape
    dx = (peak_x + width // 2) % width - width // 2
    dy = (peak_y + height // 2) % height - height // 2

    previous_overlap, current_overlap = _crop_overlap(previous.high_pass, current.high_pass, dx, dy)
    if previous_overlap.size < _MIN_OVERLAP_FRACTION * current.high_pass.size:
        return None
    norm_product = np.sqrt(np.square(previous_overlap).sum() * np.square(current_overlap).sum())
    if (previous_overlap * current_overlap).sum() <= _MIN_CORRELATION * norm_product:
        return None
    factor = current.downscale_factor
    return _refine_shift(previous.pixels, current.pixels, dx * factor, dy * factor, factor)


def _apply_high_pass(pixels: np.ndarray) -> FloatArray:
    """Remove what does not move with the strip: illumination, lengthwise streaks and edges."""
    gray_levels = pixels.astype(np.float32)
    high_pass: FloatArray = gray_levels - np.asarray(cv2.blur(gray_levels, (9, 9)), np.float32)
    high_pass -= high_pass.mean(axis=0)
    high_pass -= high_pass.mean(axis=1, keepdims=True)
    # Without clipping, one strong defect in each of two unrelated views would correlate them.
    limit = 0.5 + 3 * float(np.median(np.abs(high_pass[::4, ::4])))
    return high_pass.clip(-limit, limit)


def _crop_overlap(
    previous: np.ndarray, current: np.ndarray, dx: int, dy: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of two equally sized images that coincide under a shift."""
    row_count = max(0, current.shape[0] - abs(dy))
    column_count = max(0, current.shape[1] - abs(dx))
    return (
        previous[max(dy, 0) :, max(dx, 0) :][:row_count, :column_count],
        current[max(-dy, 0) :, max(-dx, 0) :][:row_count, :column_count],
    )


def _refine_shift(
    previous: GrayImage, current: GrayImage, dx: int, dy: int, radius_px: int
) -> tuple[int, int]:
    """Refine a coarse shift to one pixel by template matching, so that errors do not accumulate."""
    previous_overlap, current_overlap = _crop_overlap(previous, current, dx, dy)
    if min(previous_overlap.shape) < 4 * radius_px:
        return dx, dy
    top, left = (max(0, (side - _REFINEMENT_PATCH_PX) // 2) for side in previous_overlap.shape)
    center = np.s_[top : top + _REFINEMENT_PATCH_PX, left : left + _REFINEMENT_PATCH_PX]
    search_area = _apply_high_pass(previous_overlap[center])
    template = _apply_high_pass(current_overlap[center])[radius_px:-radius_px, radius_px:-radius_px]
    correlation = cv2.matchTemplate(search_area, template, cv2.TM_CCORR_NORMED)
    _, peak_value, _, (peak_x, peak_y) = cv2.minMaxLoc(correlation)
    if peak_value > _MIN_CORRELATION:
        return dx + peak_x - radius_px, dy + peak_y - radius_px
    return dx, dy
