"""Limiting a flood of detections, as from a dirty lens or a wrong model, to a workable number."""

import numpy as np

from edge.common.clock import Clock
from edge.domain.detections import Detections

MAX_DETECTIONS_PER_MPX = 200
"""Steel that is covered with defects has about 55."""
MAX_DETECTIONS_PER_SECOND = 1500
FLOOD_DETECTION_LIMIT = 5
"""The number of detections that are kept from a flooded band or view."""
_BASE_DETECTION_LIMIT = 100
_MAX_DETECTIONS_PER_IMAGE = 2000
_MAX_TOKENS = 2.0 * MAX_DETECTIONS_PER_SECOND


class DetectionLimiter:
    """Recognizes a flood by its density and, on a live source, by its rate.

    The rate limit is a token bucket. A recording needs none, since it can wait for the disk.
    """

    def __init__(self, clock: Clock, *, is_live: bool) -> None:
        self._clock = clock
        self._is_live = is_live
        self._tokens = _MAX_TOKENS
        self._refill_time = clock()

    def check_flood(self, detection_count: int, pixel_count: int, *, is_final: bool = True) -> bool:
        """Return whether an image's detections are a flood, and count them toward the rate.

        Args:
            is_final: False for a partial band. Its detections recur, so they are not counted.
        """
        if self._is_live and is_final:
            now = self._clock()
            tokens = self._tokens + (now - self._refill_time) * MAX_DETECTIONS_PER_SECOND
            self._tokens = max(-1, min(tokens, _MAX_TOKENS) - detection_count)
            self._refill_time = now
        density_limit = _BASE_DETECTION_LIMIT + MAX_DETECTIONS_PER_MPX * pixel_count / 1e6
        is_too_dense = detection_count > min(_MAX_DETECTIONS_PER_IMAGE, density_limit)
        return is_too_dense or (self._tokens < 0 and detection_count > FLOOD_DETECTION_LIMIT)


def keep_top_detections(detections: Detections) -> Detections:
    """Return the `FLOOD_DETECTION_LIMIT` detections with the highest scores."""
    return detections.sort_by_score()[np.arange(min(len(detections), FLOOD_DETECTION_LIMIT))]
