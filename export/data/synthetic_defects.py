"""Synthetic defects of no particular class, drawn on images of clean steel."""

import cv2
import numpy as np
from numpy.random import Generator

from edge.common.types import FloatArray, GrayImage

_MAX_DEFECT_COUNT = 3
_MIN_BRIGHTNESS = 25
"""A region with a lower mean gray level is the background beside the strip."""
_BOX_MARGIN_PX = 3
_CONTEXT_PX = 16


def draw_defects(rng: Generator, steel: GrayImage) -> tuple[GrayImage, FloatArray]:
    """Draw up to three spots, lines or speck clusters on a copy of a square image.

    The contrast of each defect is several times that of the surrounding texture, so that a model
    does not learn to report the texture itself.

    Returns:
        The image, and the defects' boxes as [N, 4] pixel corners (x0, y0, x1, y1).
    """
    side_px = len(steel)
    image = steel.astype(np.float32)
    boxes = []
    for _ in range(rng.integers(1, _MAX_DEFECT_COUNT + 1)):
        mask = _draw_mask(rng, side_px)
        left, top, width, height = cv2.boundingRect((mask > 0.25).astype(np.uint8))
        right, bottom = left + width, top + height
        context = steel[
            max(0, top - _CONTEXT_PX) : bottom + _CONTEXT_PX,
            max(0, left - _CONTEXT_PX) : right + _CONTEXT_PX,
        ].astype(np.float32)
        if min(width, height) < 2 or np.quantile(context, 0.1) < _MIN_BRIGHTNESS:
            continue
        contrast = _choose_contrast(rng, context)
        if rng.random() < 0.2:
            mask = _shade_as_dent(rng, mask)
        image *= 1 + contrast * mask
        boxes.append([left, top, right, bottom])
    xyxy = np.array(boxes, np.float64).reshape(-1, 4) + _BOX_MARGIN_PX * np.array([-1, -1, 1, 1])
    return image.round().clip(0, 255).astype(np.uint8), xyxy.clip(0, side_px)


def generate_steel(rng: Generator, side_px: int) -> GrayImage:
    """Generate clean steel with a random grain, rolling marks and illumination profile."""
    grain_px = rng.uniform(0.4, 1.5)
    grain = _generate_noise(rng, side_px, grain_px, grain_px * _sample_log_uniform(rng, 1, 5))
    rolling_marks = _generate_noise(rng, side_px, _sample_log_uniform(rng, 0.8, 8), 80)
    illumination = _generate_noise(rng, side_px, 40, 90)
    gain = (
        1
        + _sample_log_uniform(rng, 0.005, 0.07) * grain
        + _sample_log_uniform(rng, 0.001, 0.025) * rolling_marks
        + _sample_log_uniform(rng, 0.005, 0.1) * illumination
    )
    return np.asarray((gain * rng.uniform(35, 200)).clip(0, 255), np.uint8)


def _choose_contrast(rng: Generator, context: FloatArray) -> float:
    """Choose a relative change in brightness, negative for a dark defect."""
    brightness = float(context.mean())
    texture_contrast = float((_blur_image(context, 1) - _blur_image(context, 8)).std()) / brightness
    contrast = max(texture_contrast * rng.uniform(5, 14), rng.uniform(0.06, 0.3))
    contrast = min(contrast * int(rng.choice([1, 1, 2])), 0.9)
    # A highlight on bright steel would saturate.
    is_dark = rng.random() < 0.65 or brightness > 190
    return -contrast if is_dark else 1.3 * contrast


def _draw_mask(rng: Generator, side_px: int) -> FloatArray:
    """Draw the shape of one defect, with values from 0 to 1."""
    draw_shape = (_draw_spot, _draw_line, _draw_specks)[rng.choice(3, p=[0.6, 0.25, 0.15])]
    center = rng.uniform(12, side_px - 12, 2)
    mask = draw_shape(rng, np.zeros((side_px, side_px), np.float32), center)
    return mask / (float(mask.max()) + 1e-6)


def _draw_spot(rng: Generator, mask: FloatArray, center: FloatArray) -> FloatArray:
    radius_px = _sample_log_uniform(rng, 2.5, 32)
    semi_axes = 1 + radius_px * np.exp(rng.uniform(-0.6, 0.6, 2))
    angle_deg = rng.uniform(0, 180) if rng.random() < 1 / 3 else 0
    cv2.ellipse(mask, _to_point(center), _to_point(semi_axes), angle_deg, 0, 360, 1, cv2.FILLED)
    roughness_px = radius_px / 4 + 0.5
    roughness = rng.uniform(0, 0.6) * _generate_noise(rng, len(mask), roughness_px, roughness_px)
    outline = _blur_image(mask, radius_px / 3) * (1 + roughness) > 0.45
    return _blur_image(outline.astype(np.float32), rng.uniform(0.5, 0.6 + radius_px / 5))


def _draw_line(rng: Generator, mask: FloatArray, center: FloatArray) -> FloatArray:
    along_strip, across_strip = np.pi / 2 + rng.normal(0, 0.05), rng.normal(0, 0.05)
    angle_rad = rng.choice([along_strip, across_strip, rng.uniform(0, np.pi)], p=[0.5, 0.2, 0.3])
    half_length = np.array([np.cos(angle_rad), np.sin(angle_rad)]) * rng.uniform(10, 110)
    start, end = _to_point(center - half_length), _to_point(center + half_length)
    cv2.line(mask, start, end, 1, int(rng.integers(1, 7)))
    intensity = 1 + rng.uniform(0, 0.5) * _generate_noise(rng, len(mask), 5, 5)
    return _blur_image(mask * intensity.clip(0, 1.3), rng.uniform(0.5, 1.5))


def _draw_specks(rng: Generator, mask: FloatArray, center: FloatArray) -> FloatArray:
    spread_px = rng.uniform(4, 18, 2)
    for _ in range(rng.integers(5, 25)):
        offset = spread_px * rng.standard_normal(2).clip(-1.8, 1.8)
        cv2.circle(mask, _to_point(center + offset), int(rng.integers(1, 3)), 1, cv2.FILLED)
    return _blur_image(mask, rng.uniform(0.5, 1))


def _shade_as_dent(rng: Generator, mask: FloatArray) -> FloatArray:
    """Replace a mask by its gradient along one axis: lit on one side and shaded on the other."""
    gradient: FloatArray = np.gradient(_blur_image(mask, 1.5), axis=int(rng.integers(2)))
    return gradient / (float(np.abs(gradient).max()) + 1e-6)


def _generate_noise(
    rng: Generator, side_px: int, sigma_x_px: float, sigma_y_px: float
) -> FloatArray:
    """Generate smooth noise with zero mean and unit variance."""
    # Filtering at a lower resolution keeps the kernel small.
    stride = max(1, int(min(sigma_x_px, sigma_y_px) / 2))
    white_noise = rng.standard_normal((side_px // stride + 1,) * 2, np.float32)
    coarse = cv2.GaussianBlur(white_noise, (0, 0), sigma_x_px / stride, sigmaY=sigma_y_px / stride)
    noise = np.asarray(cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC))
    return np.asarray((noise - noise.mean()) / (noise.std() + 1e-6), np.float32)


def _blur_image(image: FloatArray, sigma_px: float) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px), np.float32)


def _sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _to_point(xy: FloatArray) -> tuple[int, int]:
    return int(xy[0]), int(xy[1])
