"""Simulated sensor noise, which makes repeated views of the same steel differ."""

import numpy as np


def add_sensor_noise(views):
    """Return the views with independent Gaussian noise of 1.5 gray levels, from a fixed seed."""
    rng = np.random.default_rng(0)
    return [(view + rng.normal(0, 1.5, view.shape)).clip(0, 255).astype(np.uint8) for view in views]
