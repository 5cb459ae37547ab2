"""Simulated steel to learn from, and defects that no shipped model has a class for.

A defect is a gain map: [rows, columns] factors by which it multiplies the brightness of the steel.
"""

import functools

import numpy as np

from edge.capture.simulator import Simulator
from edge.detection.anomaly.contrast_model import ContrastAnomalyModel
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, find_bundle, load_bundle
from edge.learning import learn
from tests.support.images import make_scratched_strip


def make_clean_strip(row_count, seed=0, width=768, margin_px=0, first_row=0):
    return Simulator(seed, width, margin_px, defect_chance=0).rows(first_row, row_count)


def make_repeatedly_scratched_strip():
    """Return a strip with so many scratches that learning proposes a higher threshold."""
    return np.vstack([make_scratched_strip(300, 30, 240, seed) for seed in range(8)])


@functools.cache
def load_shipped_bundle():
    return load_bundle(find_bundle("strip-net"))


@functools.cache
def learn_clean_strip():
    """Return the `Learned` result of the shipped bundle on defect-free simulated steel."""
    return learn(load_shipped_bundle(), [make_clean_strip(2048, width=1536, margin_px=96)])


def parse_anomaly_model(bundle):
    return ContrastAnomalyModel.from_bytes(bundle.extra_files[ANOMALY_MODEL_FILENAME])


def apply_gain(strip, gain, x, y):
    """Return a copy of `strip` with a gain map applied, with its top left corner at (x, y)."""
    height, width = gain.shape
    pixels = strip.astype(np.float32)
    pixels[y : y + height, x : x + width] *= gain
    return pixels.clip(0, 255).astype(np.uint8)


def make_speck_gain():
    return np.full((6, 6), 0.6)


def make_weave_gain(height=96, width=96):
    """Return the imprint of a patterned roll, which has the same mean brightness as the steel."""
    y, x = np.mgrid[:height, :width]
    return 1 + 0.16 * np.sin(x / 1.3) * np.sin(y / 1.3)


def make_crease_gain():
    return np.full((4, 400), 0.9)


def make_glare_gain():
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    return 1 + 0.4 * np.clip(1.5 * (1 - np.hypot(x, y)), 0, 1)
