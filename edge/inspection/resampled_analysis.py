"""Image analysis for a camera whose rows are resampled.

Resampling correlates sensor noise between neighboring pixels, so that it resembles the texture of
steel in focus. Focus is therefore measured on the camera's own pixels.
"""

import math
from collections import deque

import numpy as np

from edge.common.types import GrayImage
from edge.config import CameraConfig
from edge.domain.frames import FrameLoss
from edge.domain.strip_edges import EDGE_BLOCK_ROWS
from edge.strip.position.coil_segmenter import CoilStarted, LocatedItem
from edge.strip.quality.image_analysis import ImageAnalysis, ImageAnalyzer, analyze_image


class ResampledImageAnalyzer(ImageAnalyzer):
    """Analyzes resampled images, and takes their focus from the camera rows of the same strip.

    Args:
        camera: The camera's settings at the resampled size.
        row_zoom: The resampled rows per camera row.
    """

    def __init__(self, camera: CameraConfig, row_zoom: float, *, is_area_scan: bool) -> None:
        super().__init__(camera.model_copy(update={"min_focus": 0}))
        self._limits = camera.min_brightness, camera.min_focus
        self._row_zoom = row_zoom
        self._is_area_scan = is_area_scan
        # Each of the camera's recent frames, preceded by its first coil row.
        self._frames: deque[tuple[int, GrayImage]] = deque()
        self._next_row = 0

    def add_camera_item(self, item: LocatedItem) -> None:
        """Receive an item before it is resampled. At a coil's start, no segment may be open."""
        if isinstance(item, CoilStarted):
            self._frames.clear()
            self._next_row = item.start_row
        elif isinstance(item, FrameLoss):
            self._next_row += item.rows or 0
        elif self._is_area_scan:
            self._frames = deque([(0, item.pixels)])
        elif len(item.pixels):
            self._frames.append((self._next_row, item.pixels))
            self._next_row += len(item.pixels)

    def analyze_image(self, pixels: GrayImage, top_row: int) -> ImageAnalysis:
        analysis = super().analyze_image(pixels, top_row)
        start_row, camera_rows = self._take_camera_rows(top_row, top_row + len(pixels))
        if camera_rows is None:
            return analysis._replace(is_blurred=np.ones_like(analysis.is_blurred))
        camera_analysis = analyze_image(camera_rows, start_row, *self._limits)
        block_centers = (np.arange(len(analysis.focus)) + 0.5) * EDGE_BLOCK_ROWS
        center_rows = (analysis.strip_edges.top_row + block_centers) / self._row_zoom
        block_indices = camera_analysis.strip_edges.get_block_indices(center_rows.astype(np.intp))
        return analysis._replace(
            focus=camera_analysis.focus[block_indices],
            is_blurred=camera_analysis.is_blurred[block_indices],
        )

    def _take_camera_rows(self, top_row: int, bottom_row: int) -> tuple[int, GrayImage | None]:
        """Return the first row and the pixels behind these resampled rows. Drop earlier frames."""
        start_row = math.floor(top_row / self._row_zoom)
        end_row = math.ceil(bottom_row / self._row_zoom)
        while self._frames and self._frames[0][0] + len(self._frames[0][1]) <= start_row:
            self._frames.popleft()
        parts = [
            (max(first_row, start_row), frame[max(0, start_row - first_row) : end_row - first_row])
            for first_row, frame in self._frames
            if first_row < end_row
        ]
        if not parts:
            return start_row, None
        # Rounding may include a row of an adjacent segment, which can have another width.
        width_px = max((rows for _, rows in parts), key=len).shape[1]
        parts = [(first_row, rows) for first_row, rows in parts if rows.shape[1] == width_px]
        return parts[0][0], np.concatenate([rows for _, rows in parts])
