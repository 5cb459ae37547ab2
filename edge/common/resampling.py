"""Resampling of a still image from one pixel size to another."""

import cv2
import numpy as np

from edge.common.types import GrayImage


def resample_image(
    image: GrayImage,
    source_size_mm: tuple[float, float] | None,
    target_size_mm: tuple[float, float] | None,
) -> GrayImage:
    """Return `image` at the target pixel size, or unchanged if either size is unknown.

    Each size is (across, along) the strip, which is (columns, rows).
    """
    if source_size_mm is None or target_size_mm is None:
        return image
    height, width = image.shape
    new_width = max(1, round(width * source_size_mm[0] / target_size_mm[0]))
    new_height = max(1, round(height * source_size_mm[1] / target_size_mm[1]))
    if (new_height, new_width) == image.shape:
        return image
    interpolation = cv2.INTER_AREA if new_width * new_height < image.size else cv2.INTER_LINEAR
    resampled = cv2.resize(image, (new_width, new_height), interpolation=interpolation)
    return np.asarray(resampled, np.uint8)
