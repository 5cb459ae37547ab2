"""Supplies the strip image for the console's live view.

Each row is encoded once for all viewers, in slices, and the page does the scrolling. A *run* is a
sequence of slices that adjoin each other. An area-scan camera, or a line that is too fast to
follow, gives still images instead, each of which is a run of its own. Rows and bounding boxes are
in strip pixel coordinates.
"""

import base64
import dataclasses
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2

from edge.application.status import CameraSnapshot
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.console.schemas.live import CameraUpdate, EmptyCameraUpdate, LiveAnnotation, LiveSlice
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.imaging.scene import Scene

MAX_PAUSED_VIEWS = 4
"""The feed keeps this many paused views, plus one for each camera."""
_MAX_JPEG_WIDTH_PX, _MAX_JPEG_HEIGHT_PX = 1024, 2048
_MAX_ANNOTATIONS = 80
_MIN_VIEW_ROWS = 600
_MIN_KEPT_SLICES = 3
_SAMPLE_INTERVAL_S = 0.3
_FAST_LINE_SAMPLE_INTERVAL_S = 1.5
_SPEED_WINDOW_S = 2
_MAX_SCROLL_WIDTHS_PER_S = 0.8
"""The eye can follow strip that moves by up to this fraction of its width per second."""
_MIN_SCROLL_WIDTH_PX = 640
_CPU_FRACTION = 0.03
"""The fraction of one core that each camera's feed may use."""


class _EncodedSlice(NamedTuple):
    id: int
    run_id: int
    first_row: int
    pixels: GrayImage
    jpeg_base64: str

    @property
    def end_row(self) -> int:
        return self.first_row + len(self.pixels)


class PausedView(NamedTuple):
    """The rows of one run at full resolution, on which an operator can mark a missed defect."""

    camera: CameraSnapshot
    scene: Scene


class CameraFeed:
    """The recent slices of one camera. It is not thread-safe."""

    def __init__(self, id_counter: Iterator[int]) -> None:
        self._id_counter = id_counter
        self._slices: deque[_EncodedSlice] = deque()
        self._scenes_by_run: dict[int, Scene] = {}
        """The latest scene of each run, without its pixels."""
        self._sampled_position: tuple[int, int, int] | None = None
        """The coil ID, inspected pixel count and end row at the last sample."""
        self._next_sample_time = -math.inf
        self._speed_window_start_time = -math.inf
        self._speed_window_start_pixel_count = 0
        self._is_fast_line = False
        self._is_still_image = False

    def get_update(
        self, camera: CameraSnapshot, after_slice_id: int
    ) -> CameraUpdate | EmptyCameraUpdate:
        """Return the current run's annotations, and its slices with IDs above `after_slice_id`."""
        if camera.scene and time.monotonic() >= self._next_sample_time:
            self._sample_scene(camera, camera.scene)
        if not self._slices:
            return EmptyCameraUpdate(name=camera.settings.name)
        last_slice = self._slices[-1]
        run_slices = self._get_run_slices(last_slice.run_id)
        scene = self._scenes_by_run[last_slice.run_id]
        return CameraUpdate(
            name=camera.settings.name,
            run_id=last_slice.run_id,
            is_still_image=self._is_still_image,
            is_sampled=self._is_fast_line,
            width_px=last_slice.pixels.shape[1],
            slices=[
                LiveSlice(
                    id=run_slice.id,
                    first_row=run_slice.first_row,
                    end_row=run_slice.end_row,
                    jpeg_base64=run_slice.jpeg_base64,
                )
                for run_slice in run_slices
                if run_slice.id > after_slice_id
            ],
            annotations=_select_annotations(scene, run_slices[0].first_row, last_slice.end_row),
        )

    def get_run_scene(self, run_id: int) -> Scene | None:
        """Return a run's scene with its full-resolution rows, or None if the run has expired."""
        chunks = tuple(
            (run_slice.first_row, run_slice.pixels) for run_slice in self._get_run_slices(run_id)
        )
        if not chunks:
            return None
        return self._scenes_by_run[run_id]._replace(row_buffer=RowBuffer(chunks))

    def _get_run_slices(self, run_id: int) -> list[_EncodedSlice]:
        return [image_slice for image_slice in self._slices if image_slice.run_id == run_id]

    def _sample_scene(self, camera: CameraSnapshot, scene: Scene) -> None:
        """Encode the rows that are new since the last sample, and schedule the next sample."""
        now, cpu_start_s = time.monotonic(), time.thread_time()
        _, first_row, width_px, end_row = scene.row_buffer.bounds
        self._update_line_speed(camera, width_px, now)
        last_slice = self._slices[-1] if self._slices else None
        scene_without_pixels = scene._replace(row_buffer=RowBuffer(()))

        position = scene.coil.id, camera.inspected_pixel_count, end_row
        if last_slice and position == self._sampled_position:
            self._scenes_by_run[last_slice.run_id] = scene_without_pixels
            return
        self._sampled_position = position

        run_id = next(self._id_counter)
        view_rows = max(_MIN_VIEW_ROWS, width_px * 3 // 2)
        if self._is_fast_line:
            first_row, end_row = _select_still_rows(scene, view_rows)
        elif camera.mode != "area":
            first_row = max(first_row, end_row - view_rows)
            if last_slice and self._can_extend_run(last_slice, scene, first_row):
                run_id, first_row = last_slice.run_id, last_slice.end_row
        if first_row < end_row:
            self._is_still_image = camera.mode == "area" or self._is_fast_line
            pixels = scene.row_buffer.extract_crop((0, first_row, width_px, end_row))
            slice_id = next(self._id_counter)
            self._slices.append(
                _EncodedSlice(slice_id, run_id, first_row, pixels, _encode_jpeg_base64(pixels))
            )
            self._scenes_by_run[run_id] = scene_without_pixels
        # A viewer's image lags the newest rows, and must still be available when it is paused.
        self._discard_old_slices(max_rows=2 * view_rows)

        interval_s = _FAST_LINE_SAMPLE_INTERVAL_S if self._is_fast_line else _SAMPLE_INTERVAL_S
        cpu_time_s = time.thread_time() - cpu_start_s
        self._next_sample_time = now + max(interval_s, cpu_time_s / _CPU_FRACTION)

    def _update_line_speed(self, camera: CameraSnapshot, width_px: int, now: float) -> None:
        elapsed_s = now - self._speed_window_start_time
        if elapsed_s < _SPEED_WINDOW_S:
            return
        pixel_count = camera.inspected_pixel_count - self._speed_window_start_pixel_count
        rows_per_s = pixel_count / width_px / elapsed_s
        max_rows_per_s = _MAX_SCROLL_WIDTHS_PER_S * max(width_px, _MIN_SCROLL_WIDTH_PX)
        self._is_fast_line = camera.mode != "area" and rows_per_s > max_rows_per_s
        self._speed_window_start_time = now
        self._speed_window_start_pixel_count = camera.inspected_pixel_count

    def _can_extend_run(self, last_slice: _EncodedSlice, scene: Scene, first_row: int) -> bool:
        _, _, width_px, end_row = scene.row_buffer.bounds
        return (
            not self._is_still_image
            and self._scenes_by_run[last_slice.run_id].coil.id == scene.coil.id
            and last_slice.pixels.shape[1] == width_px
            and first_row <= last_slice.end_row <= end_row
        )

    def _discard_old_slices(self, max_rows: int) -> None:
        row_count = sum(len(image_slice.pixels) for image_slice in self._slices)
        while len(self._slices) > _MIN_KEPT_SLICES and row_count > max_rows:
            row_count -= len(self._slices.popleft().pixels)
        run_ids = {image_slice.run_id for image_slice in self._slices}
        self._scenes_by_run = {run_id: self._scenes_by_run[run_id] for run_id in run_ids}


class LiveFeed:
    """The feeds of all cameras. It is thread-safe, and does no work until a viewer polls it."""

    def __init__(
        self, camera_names: Sequence[str], get_camera_status: Callable[[str], CameraSnapshot]
    ) -> None:
        self._get_camera_status = get_camera_status
        # IDs start from the clock, so that a page that outlives a restart cannot reuse an old ID.
        self._id_counter = itertools.count(time.time_ns() // 10**6)
        self._feeds = {camera_name: CameraFeed(self._id_counter) for camera_name in camera_names}
        self._paused_views: dict[int, PausedView] = {}
        self._lock = threading.Lock()

    def get_updates(self, after_slice_id: int) -> list[CameraUpdate | EmptyCameraUpdate]:
        with self._lock:
            return [
                feed.get_update(self._get_camera_status(camera_name), after_slice_id)
                for camera_name, feed in self._feeds.items()
            ]

    def pause_run(self, run_id: int) -> int:
        """Keep a run's rows at full resolution, and return the ID of the paused view."""
        with self._lock:
            for camera_name, feed in self._feeds.items():
                if scene := feed.get_run_scene(run_id):
                    # The snapshot's own scene would keep the camera's newest bands in memory.
                    camera = dataclasses.replace(self._get_camera_status(camera_name), scene=None)
                    view_id = next(self._id_counter)
                    self._paused_views[view_id] = PausedView(camera, scene)
                    if len(self._paused_views) > MAX_PAUSED_VIEWS + len(self._feeds):
                        del self._paused_views[min(self._paused_views)]
                    return view_id
        raise UserError("that image has expired: resume the live view, and pause it again")

    def get_paused_view(self, view_id: int) -> PausedView:
        if paused_view := self._paused_views.get(view_id):
            return paused_view
        raise UserError("that paused image has expired: resume the live view, and pause it again")


def _select_still_rows(scene: Scene, view_rows: int) -> tuple[int, int]:
    """Return the first and end row of half a view around the highest-scoring annotation.

    Without annotations, the newest rows are selected.
    """
    _, first_row, _, end_row = scene.row_buffer.bounds
    center_row = end_row
    if scene.annotations:
        _, y0, _, y1 = max(scene.annotations, key=lambda annotation: annotation.score).box_px
        center_row = (max(first_row, y0) + min(end_row, y1)) // 2
    end_row = min(end_row, max(center_row + view_rows // 4, first_row + view_rows // 2))
    return max(first_row, end_row - view_rows // 2), end_row


def _select_annotations(scene: Scene, first_row: int, end_row: int) -> list[LiveAnnotation]:
    """Return the highest-scoring annotations that overlap the rows, in ascending score order."""
    visible_annotations = [
        annotation
        for annotation in scene.annotations
        if annotation.box_px[3] > first_row and annotation.box_px[1] < end_row
    ]
    visible_annotations.sort(key=lambda annotation: annotation.score)
    return [
        LiveAnnotation(
            box_px=[int(coordinate) for coordinate in annotation.box_px],
            score=float(annotation.score),
            class_name=scene.class_names[annotation.class_id],
        )
        for annotation in visible_annotations[-_MAX_ANNOTATIONS:]
    ]


def _encode_jpeg_base64(pixels: GrayImage) -> str:
    height_px, width_px = pixels.shape
    scale = min(1, _MAX_JPEG_WIDTH_PX / width_px, _MAX_JPEG_HEIGHT_PX / height_px)
    size = max(1, round(width_px * scale)), max(1, round(height_px * scale))
    interpolation = cv2.INTER_AREA if scale <= 0.5 else cv2.INTER_LINEAR
    resized = cv2.resize(pixels, size, interpolation=interpolation)
    _, jpeg = cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, 75])
    return base64.b64encode(jpeg.data).decode()
