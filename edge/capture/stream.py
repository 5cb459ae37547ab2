"""The interface of one connection to a frame source."""

from collections.abc import Iterator
from typing import Protocol

from edge.common.types import GrayImage
from edge.domain.frames import FrameLoss
from edge.domain.line_signal import Signal

POLL_INTERVAL_S = 0.1


class FrameStream(Protocol):
    """One connection to a frame source.

    Attributes:
        is_live: Whether the source produces frames in real time and cannot be paused.
        frame_period_s: The frame interval, if the source declares one.
    """

    is_live: bool
    frame_period_s: float | None

    def read_frames(self) -> Iterator[GrayImage | FrameLoss | Signal | None]:
        """Yield items until the stream ends, and None after each `POLL_INTERVAL_S` without one."""

    def close(self) -> None:
        """Release the source."""
