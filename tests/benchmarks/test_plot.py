"""Tests that the documentation's tables can be plotted."""

from benchmarks.plot import read_plot_points
from edge.inference.bundle import BUILTIN_MODEL_NAMES


def test_read_plot_points_finds_every_builtin_model_in_the_docs():
    points = read_plot_points()
    assert {point.name for point in points} >= set(BUILTIN_MODEL_NAMES)
    assert all(point.rate_mpx_s > 1 and 50 < point.map50 < 100 for point in points)
