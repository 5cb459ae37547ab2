"""Strip images, and geometric detection without a network."""

import functools

import numpy as np

from edge.capture.simulator import Simulator
from edge.detection.openings.band_analysis import find_band_openings
from edge.detection.openings.merging import GeometricClass, GeometricClasses, OpeningMerger
from edge.detection.tiling.bands import BandSplitter
from edge.domain.geometric_classes import DEFAULT_GEOMETRIC_THRESHOLD, GEOMETRIC_CLASS_NAMES
from tests.support.geometric_defects import FRONT_LIGHT_LEVEL, cut_strip_edges

ROW_COUNT, WIDTH_PX = 2800, 640
LEFT_PX, RIGHT_PX = 64, 576
BAND_BOUNDARY_ROW = 2112
"""The row at which the valid rows of the first band end."""


@functools.cache
def render_steel():
    return Simulator(1, WIDTH_PX, 0, 0).rows(0, ROW_COUNT)


@functools.cache
def render_strip(level=FRONT_LIGHT_LEVEL):
    return cut_strip_edges(render_steel(), LEFT_PX, RIGHT_PX, level)


@functools.cache
def _generate_unit_noise():
    return np.random.default_rng(0).standard_normal((ROW_COUNT, WIDTH_PX), np.float32)


def add_noise(image, sigma=3):
    return (image + sigma * _generate_unit_noise()[: len(image)]).clip(0, 255).astype(np.uint8)


def detect_openings(image):
    """Return the (class name, box) of each hole and edge defect."""
    classes = GeometricClasses._make(
        GeometricClass(class_id, DEFAULT_GEOMETRIC_THRESHOLD) for class_id in range(2)
    )
    merger = OpeningMerger()
    return [
        (GEOMETRIC_CLASS_NAMES[class_id], box)
        for band in BandSplitter.split_image(image)
        for box, _, class_id in merger.merge_band(band, find_band_openings(band), classes)[0]
    ]
