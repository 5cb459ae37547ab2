"""Compares the pixel rate that the cameras deliver with the rate that the appliance can inspect."""

import os
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from edge.application.status import CameraSnapshot, InferenceLoad, StatusSnapshot

_AVERAGING_WINDOW_S = 15
_MIN_SAMPLE_INTERVAL_S = 1


class LoadEstimate(NamedTuple):
    """Pixel rates, in megapixels per second."""

    input_rate_mpx_s: float
    capacity_mpx_s: float | None
    """The rate if the appliance were never idle, or None while nothing is being inspected."""


class _CounterSample(NamedTuple):
    uptime_s: float
    cpu_time_s: float
    input_pixel_count: int
    inspected_pixel_count: int


class LoadMonitor:
    """Averages the daemon's counters over a sliding window. It is not thread-safe."""

    def __init__(self) -> None:
        self._samples = deque(
            [_CounterSample(0, time.process_time(), 0, 0)],
            maxlen=_AVERAGING_WINDOW_S // _MIN_SAMPLE_INTERVAL_S,
        )

    def estimate_load(self, status: StatusSnapshot, inference_load: InferenceLoad) -> LoadEstimate:
        current = _CounterSample(
            uptime_s=status.uptime_s,
            cpu_time_s=time.process_time(),
            input_pixel_count=sum(map(_count_input_pixels, status.cameras)),
            inspected_pixel_count=sum(camera.inspected_pixel_count for camera in status.cameras),
        )
        self._discard_old_samples(current.uptime_s)
        oldest = self._samples[0]
        if current.uptime_s - self._samples[-1].uptime_s >= _MIN_SAMPLE_INTERVAL_S:
            self._samples.append(current)

        input_pixel_count = current.input_pixel_count - oldest.input_pixel_count
        inspected_pixel_count = current.inspected_pixel_count - oldest.inspected_pixel_count
        core_count = len(os.sched_getaffinity(0))
        cpu_limit_px_s = (
            inspected_pixel_count * core_count / (current.cpu_time_s - oldest.cpu_time_s)
        )
        return LoadEstimate(
            input_rate_mpx_s=input_pixel_count / (current.uptime_s - oldest.uptime_s) / 1e6,
            capacity_mpx_s=estimate_capacity_mpx_s(
                inference_load.samples, inference_load.thread_count, cpu_limit_px_s
            ),
        )

    def _discard_old_samples(self, uptime_s: float) -> None:
        """Drop samples outside the window, but keep one that is old enough to give a rate."""
        samples = self._samples
        while (
            len(samples) > 1
            and samples[0].uptime_s < uptime_s - _AVERAGING_WINDOW_S
            and samples[1].uptime_s < uptime_s - _MIN_SAMPLE_INTERVAL_S
        ):
            samples.popleft()


def estimate_capacity_mpx_s(
    inference_samples: Sequence[tuple[int, float]], thread_count: int, cpu_limit_px_s: float
) -> float | None:
    """Return the lower of the rates that the inference threads and the CPU allow.

    The thread rate alone would be too high, because there are more threads than cores.

    Args:
        inference_samples: The pixel count and the duration in seconds of recent inferences.
        thread_count: The number of inferences that can run concurrently.
        cpu_limit_px_s: The rate at which the process would use every core fully.

    Returns:
        Megapixels per second, or None if nothing was inspected recently.
    """
    busy_s = sum(duration_s for _, duration_s in inference_samples) / thread_count
    if not busy_s:
        return None
    thread_limit_px_s = sum(pixel_count for pixel_count, _ in inference_samples) / busy_s
    return min(thread_limit_px_s, cpu_limit_px_s) / 1e6 or None


def get_image_width_px(camera: CameraSnapshot) -> int:
    """Return the width of the camera's latest image, or 0 before its first frame."""
    if camera.scene is None:
        return 0
    _, _, width_px, _ = camera.scene.row_buffer.bounds
    return width_px


def _count_input_pixels(camera: CameraSnapshot) -> int:
    # Dropped rows are included, or an overloaded appliance would appear to be at exactly 100%.
    row_count = camera.inspected_row_count + camera.gap_row_count
    return max(camera.inspected_pixel_count, row_count * get_image_width_px(camera))
