"""Renders the frames of the MJPEG stream: the latest rows, with labeled bounding boxes."""

import io
import math
import threading
import time
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edge.application.status import CameraSnapshot
from edge.common.annotation import draw_detections
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.imaging.scene import Scene

FRAME_INTERVAL_S = 1 / 15
_MAX_WIDTH_PX, _MAX_HEIGHT_PX = 1280, 900
_MAX_ZOOM = 2
_MIN_VIEW_ROWS, _MAX_VIEW_ROWS = 400, 1536
_SCROLL_TIME_CONSTANT_S = 0.6
"""Rows are inspected in bursts. The view lags them by about this long, so it scrolls smoothly."""
_CPU_FRACTION = 0.15
"""The fraction of one core that rendering may use."""
_FAST_LINE_CPU_FRACTION = 0.02
"""The same on a line too fast to follow, where frames do not overlap and CPU time is scarce."""


class _RenderedView(NamedTuple):
    row_buffer: weakref.ref[RowBuffer]
    """A strong reference would keep two outdated bands in memory."""
    end_row: int


class OverlayRenderer:
    """Renders one camera's frames on demand, once for all viewers. It is thread-safe.

    Attributes:
        latest_jpeg: The latest frame. It remains the same object until the view changes.
    """

    def __init__(self, get_camera_status: Callable[[], CameraSnapshot]) -> None:
        self._get_camera_status = get_camera_status
        self._render_lock = threading.Lock()
        self._smoothed_end_row = 0.0
        self._last_update_time = -math.inf
        self._update_interval_s = FRAME_INTERVAL_S
        self._rendered_view: _RenderedView | None = None
        self.latest_jpeg: bytes | None = None
        self.rendered_frame_count = 0

    @property
    def is_update_due(self) -> bool:
        """False while another viewer's call is rendering, so that only one viewer waits."""
        return self._has_interval_elapsed(time.monotonic()) and not self._render_lock.locked()

    def update_jpeg(self) -> bytes | None:
        """Render a new frame if one is due and the view has changed, and return `latest_jpeg`."""
        with self._render_lock:
            camera, now = self._get_camera_status(), time.monotonic()
            scene = camera.scene
            if scene is None or not self._has_interval_elapsed(now):
                return self.latest_jpeg
            if camera.mode == "area":
                _, first_row, _, end_row = scene.row_buffer.bounds
                row_count = end_row - first_row
            else:
                row_count, end_row = self._scroll_view(scene, now - self._last_update_time)
            self._last_update_time = now

            previous = self._rendered_view
            if (
                previous
                and previous.row_buffer() is scene.row_buffer
                and previous.end_row == end_row
            ):
                return self.latest_jpeg
            cpu_start_s = time.thread_time()
            self.latest_jpeg = _render_jpeg(scene, row_count, end_row)
            cpu_time_s = time.thread_time() - cpu_start_s
            is_fast_line = previous is not None and end_row - previous.end_row > 2 * row_count
            cpu_fraction = _FAST_LINE_CPU_FRACTION if is_fast_line else _CPU_FRACTION
            self._update_interval_s = max(FRAME_INTERVAL_S, cpu_time_s / cpu_fraction)
            self._rendered_view = _RenderedView(weakref.ref(scene.row_buffer), end_row)
            self.rendered_frame_count += 1
            return self.latest_jpeg

    def _has_interval_elapsed(self, now: float) -> bool:
        # The 10% tolerance keeps timer jitter from skipping every second frame.
        return now - self._last_update_time >= 0.9 * self._update_interval_s

    def _scroll_view(self, scene: Scene, elapsed_s: float) -> tuple[int, int]:
        """Move a line-scan view toward the newest row. Return its row count and its end row."""
        _, first_row, width_px, end_row = scene.row_buffer.bounds
        row_count = min(max(_MIN_VIEW_ROWS, width_px * 5 // 8), _MAX_VIEW_ROWS)
        smoothing = 1 - math.exp(-elapsed_s / _SCROLL_TIME_CONSTANT_S)
        self._smoothed_end_row += (end_row - self._smoothed_end_row) * smoothing
        earliest_end_row = first_row + row_count
        if self._smoothed_end_row < earliest_end_row < end_row:
            self._smoothed_end_row = earliest_end_row  # The line is faster than the view scrolls.
        return row_count, round(self._smoothed_end_row)


def _render_jpeg(scene: Scene, row_count: int, end_row: int) -> bytes:
    """Render the `row_count` rows before `end_row`, padding the top with black if necessary."""
    _, _, width_px, _ = scene.row_buffer.bounds
    first_row = end_row - row_count
    visible_box = scene.row_buffer.clip_box((0, first_row, width_px, end_row))
    pixels = scene.row_buffer.extract_crop(visible_box)
    if len(pixels) < row_count:
        pixels = np.pad(pixels, ((row_count - len(pixels), 0), (0, 0)))
    scale = min(_MAX_ZOOM, _MAX_WIDTH_PX / width_px, _MAX_HEIGHT_PX / row_count)
    image = draw_detections(pixels, scene.annotations, scene.class_names, first_row, scale)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue()
