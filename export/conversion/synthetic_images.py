"""Simulated images for checking bundles, so that export does not require a data set."""

import itertools

import numpy as np

from edge.capture.simulator import DEFECT_GENERATORS, Simulator
from edge.common.types import GrayImage

_DENSE_IMAGE_SHAPE = 608, 992
"""Height and width. With the detector's margin, this is exactly one window without padding."""
_DEFECT_SPACING_PX = 32


def render_probe_image() -> GrayImage:
    """Render one defect of each simulated class on bright steel, where INT8 sums overflow first."""
    rng = np.random.default_rng(0)
    image = Simulator(width_px=448, margin_px=0, defect_chance=0).rows(0, 416) * 1.4
    positions = (24, 16), (110, 40), (300, 24), (180, 190)
    for generate_defect, (x, y) in zip(DEFECT_GENERATORS.values(), positions, strict=True):
        gain = generate_defect(rng)
        image[y : y + gain.shape[0], x : x + gain.shape[1]] *= gain
    return image.clip(0, 255).astype(np.uint8)


def render_dense_defect_image(seed: int) -> GrayImage:
    """Render an image filled with columns of defects, with one class in each column.

    The defects vary in contrast, because quantization affects borderline detections first.
    """
    rng = np.random.default_rng(seed)
    height, width = _DENSE_IMAGE_SHAPE
    background = Simulator(seed=seed, width_px=width, margin_px=0, defect_chance=0).rows(0, height)
    image = background * rng.uniform(0.7, 1.4)
    generators = itertools.cycle(DEFECT_GENERATORS.values())
    left = _DEFECT_SPACING_PX
    while True:
        generate_defect = next(generators)
        top, column_right = _DEFECT_SPACING_PX, left
        while top + len(gain := generate_defect(rng)) < height:
            bottom, right = top + gain.shape[0], left + gain.shape[1]
            if right > width:
                return np.asarray(image.clip(0, 255), np.uint8)
            image[top:bottom, left:right] *= gain ** rng.uniform(0.5, 1)
            top = bottom + _DEFECT_SPACING_PX
            column_right = max(column_right, right)
        left = column_right + _DEFECT_SPACING_PX
