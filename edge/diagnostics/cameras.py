"""A short test capture from a camera, and the checks of its result."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from PIL import Image

from edge.capture.camera import Camera
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.config.cameras import CameraConfig
from edge.diagnostics.image_quality import check_image_quality
from edge.diagnostics.result import CheckResult
from edge.domain.frames import FrameLoss
from edge.domain.source_spec import ScanMode

_LINE_SCAN_SAMPLE_ROWS = 1024
_LIVE_SAMPLE_DURATION_S = 2
"""Long enough to reveal packet loss on the camera's link."""


class CameraSample(NamedTuple):
    """The result of a test capture.

    Attributes:
        camera: The camera's settings.
        source_name: The source, without credentials.
        mode: The scan mode.
        is_live: Whether the source produces frames in real time.
        image: The latest rows, or None if no frame arrived.
        losses: The frame losses during the capture.
        mpx_s: The measured pixel rate of a live camera, in megapixels per second.
    """

    camera: CameraConfig
    source_name: str
    mode: ScanMode
    is_live: bool
    image: GrayImage | None
    losses: list[FrameLoss]
    mpx_s: float | None


def sample_camera(config: CameraConfig) -> CameraSample:
    """Capture from a camera until there are enough rows, or until its `timeout_s` expires.

    Raises:
        UserError: The camera cannot be opened, or it disconnects.
    """
    frames: list[GrayImage] = []
    losses: list[FrameLoss] = []
    arrival_times: list[float] = []
    pixel_counts: list[int] = []
    with closing(Camera(config, threading.Event())) as camera:
        required_rows = _LINE_SCAN_SAMPLE_ROWS if camera.mode == "line" else 1
        start_time = time.monotonic()
        for content, timestamp in camera.read_items():
            if isinstance(content, FrameLoss):
                if content.cause == "camera_lost":
                    raise UserError(content.detail)
                losses.append(content)
            elif content is not None:
                arrival_times.append(timestamp)
                pixel_counts.append(content.size)
                _append_and_trim(frames, content, required_rows)
            elapsed_s = time.monotonic() - start_time
            has_enough_rows = sum(map(len, frames)) >= required_rows
            has_enough_time = elapsed_s > _LIVE_SAMPLE_DURATION_S or not camera.is_live
            if (has_enough_rows and has_enough_time) or elapsed_s > config.timeout_s:
                break

    mpx_s = None
    if camera.is_live and arrival_times and (span_s := arrival_times[-1] - arrival_times[0]):
        mpx_s = sum(pixel_counts[1:]) / 1e6 / span_s
    return CameraSample(
        camera=config,
        source_name=str(camera.source),
        mode=camera.mode,
        is_live=camera.is_live,
        image=np.vstack(frames) if frames else None,
        losses=losses,
        mpx_s=mpx_s,
    )


def _append_and_trim(frames: list[GrayImage], frame: GrayImage, required_rows: int) -> None:
    """Keep only the latest frames, because a camera's first frames are often badly exposed."""
    if frames and frame.shape[1] != frames[0].shape[1]:
        frames.clear()
    frames.append(frame)
    while sum(map(len, frames[1:])) >= required_rows:
        del frames[0]


def check_camera_sample(
    sample: CameraSample, image_directory: Path, strip_width_mm: float | None
) -> Iterator[CheckResult]:
    """Check a test capture for losses, image quality and scale, and save its image as a PNG."""
    camera = sample.camera
    if sample.losses:
        detail = f"{len(sample.losses)} gaps: {sample.losses[0].detail}"
        if sample.is_live:
            detail += "; check the cable, and that the camera has a dedicated network port"
        yield CheckResult("FAIL", camera.name, detail)
    if sample.image is None:
        symptom = f"{sample.source_name} is connected, but sent no frame in {camera.timeout_s:g} s"
        is_triggered = camera.row_pitch_mm and not camera.rows_per_s
        if is_triggered and not strip_width_mm:
            yield CheckResult("note", camera.name, f"{symptom}: check again while the line runs")
        else:
            advice = "run the line if it triggers the camera, and allow UDP through the firewall"
            yield CheckResult("FAIL", camera.name, f"{symptom}: {advice}")
        return
    image_path = image_directory / f"{quote(camera.name, safe='')}.png"
    image_directory.mkdir(parents=True, exist_ok=True)
    Image.fromarray(sample.image).save(image_path, compress_level=1)
    _, width = sample.image.shape
    detail = f"{sample.source_name}, {width} px wide, {sample.mode} mode; see {image_path}"
    yield CheckResult("ok", camera.name, detail)
    yield from check_image_quality(sample.image, camera, strip_width_mm)
