"""Fitting the anomaly model of a line's normal steel surface."""

from edge.learning.fitting import Learned, learn

__all__ = ["Learned", "learn"]
