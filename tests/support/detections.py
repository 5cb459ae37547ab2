"""Building detections for tests."""

import numpy as np

from edge.domain.detections import Detections


def make_detections(*rows):
    """Return detections from rows of x0, y0, x1, y1, score and class id."""
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.intp))
