"""Detection of a source that repeats one frame. Sensor noise makes real frames differ."""

import numpy as np

from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss

FROZEN_FRAME_LOSS = FrameLoss(
    "frozen", "the image is frozen: each frame is identical to the previous one"
)
_MAX_BLANK_GRAY_RANGE = 16
"""Black or saturated frames can be identical even though the camera works."""


class FrozenFrameDetector:
    """Compares each frame of one camera with the previous frame.

    Attributes:
        repeat_count: The number of consecutive frames that were identical to their predecessor.
    """

    def __init__(self) -> None:
        self.repeat_count = 0
        self._previous_frame: GrayImage | None = None
        self._last_change_time = 0.0

    def measure_frozen_duration_s(self, frame: GrayImage, timestamp: float) -> float | None:
        """Record a frame, and return the time since the image last changed.

        Returns None if the frame differs from the previous one or is blank.
        """
        previous_frame, self._previous_frame = self._previous_frame, frame
        if (
            previous_frame is not None
            # Comparing one row first is much faster for frames that differ.
            and np.array_equal(previous_frame[len(previous_frame) // 2], frame[len(frame) // 2])
            and np.array_equal(previous_frame, frame)
            and np.ptp(frame[::4]) > _MAX_BLANK_GRAY_RANGE
        ):
            self.repeat_count += 1
            return timestamp - self._last_change_time
        self._last_change_time, self.repeat_count = timestamp, 0
        return None
