"""Playback of a recording at a speed that a person can watch."""

import threading
import time
from collections.abc import Iterator

from edge.capture.camera import Camera
from edge.common.synchronization import wait_for_event
from edge.common.types import GrayImage
from edge.domain.frames import CaptureItem, FrameLoss

_CHUNK_DURATION_S = 0.05
_STILL_IMAGE_DURATION_S = 1
_MIN_ROWS_PER_S = 160


def read_at_playback_speed(camera: Camera, stop_event: threading.Event) -> Iterator[CaptureItem]:
    """Yield a camera's items with delays between them.

    Area-scan frames play at the source's frame rate. Line-scan frames are split into chunks, at a
    rate that scrolls the console's live view by its own height in about two seconds.
    """
    next_chunk_time = time.monotonic()
    for capture_item in camera.read_items():
        frame = capture_item.content
        if frame is None or isinstance(frame, FrameLoss):
            yield capture_item
            continue
        if camera.mode == "area":
            timed_chunks = [(frame, camera.frame_period_s or _STILL_IMAGE_DURATION_S)]
        else:
            timed_chunks = _split_into_timed_chunks(frame)
        for chunk, duration_s in timed_chunks:
            yield CaptureItem(chunk, time.monotonic())
            next_chunk_time = max(next_chunk_time + duration_s, time.monotonic())
            wait_for_event(stop_event, next_chunk_time - time.monotonic())


def _split_into_timed_chunks(frame: GrayImage) -> list[tuple[GrayImage, float]]:
    """Return (rows, duration in seconds) pairs that cover a line-scan frame."""
    row_count, width = frame.shape
    rows_per_s = max(_MIN_ROWS_PER_S, width / 4)
    chunk_rows = int(rows_per_s * _CHUNK_DURATION_S)
    chunks = (frame[row : row + chunk_rows] for row in range(0, row_count, chunk_rows))
    return [(chunk, len(chunk) / rows_per_s) for chunk in chunks]
