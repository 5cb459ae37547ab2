"""Acquisition of a bounded number of images from a source, to fit the anomaly model to."""

import logging
import threading
import time
from contextlib import closing
from pathlib import Path

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.camera import Camera
from edge.capture.images import UnreadableImageError, list_images, read_image
from edge.common.types import GrayImage
from edge.config.cameras import CameraConfig
from edge.domain.frames import FrameLoss
from edge.domain.source_spec import parse_source

log = logging.getLogger(__name__)

MAX_ACQUIRED_PIXELS = 120_000_000


def acquire_images(settings: CameraConfig, duration_s: float) -> tuple[list[GrayImage], bool]:
    """Read images until the source ends or they reach `MAX_ACQUIRED_PIXELS`.

    Args:
        settings: The camera whose source is read.
        duration_s: The longest time for which a live source is read.

    Returns:
        The images, and whether each continues the previous one with no gap.
    """
    source = parse_source(settings.source) if settings.source else None
    if source and source.kind == "images":
        is_consecutive = settings.mode == "line"
        return _read_image_files(Path(source.location), settings, is_consecutive), is_consecutive
    with closing(Camera(settings, threading.Event())) as camera:
        if camera.is_live:
            log.info("watching %s for up to %g s", camera.source, duration_s)
        images, has_frame_loss = _read_camera_frames(camera, duration_s)
    return images, camera.mode == "line" and not has_frame_loss


def _read_image_files(path: Path, settings: CameraConfig, is_consecutive: bool) -> list[GrayImage]:
    paths = list_images(path) if path.is_dir() else [path]
    converter = BitDepthConverter(settings.bit_depth)
    read_order = range(len(paths)) if is_consecutive else _get_bit_reversed_order(len(paths))
    images_by_index = {}
    pixel_count = 0
    for index in read_order:
        try:
            images_by_index[index] = read_image(paths[index], converter)
        except UnreadableImageError as error:
            log.warning("%s", error)
            continue
        pixel_count += images_by_index[index].size
        if pixel_count >= MAX_ACQUIRED_PIXELS:
            log.info("using %d of the %d images", len(images_by_index), len(paths))
            break
    return [images_by_index[index] for index in sorted(images_by_index)]


def _get_bit_reversed_order(count: int) -> list[int]:
    """Return every index once, such that any prefix is spread evenly over the whole range."""
    return sorted(range(count), key=lambda index: f"{index:032b}"[::-1])


def _read_camera_frames(camera: Camera, duration_s: float) -> tuple[list[GrayImage], bool]:
    """Return the frames, and whether any were lost."""
    frames: list[GrayImage] = []
    pixel_count, has_frame_loss = 0, False
    deadline = time.monotonic() + duration_s
    for item, timestamp in camera.read_items():
        if isinstance(item, FrameLoss):
            log.warning("%s", item.detail)
            has_frame_loss = True
        elif item is not None:
            frames.append(item.copy())
            pixel_count += item.size
        # A recording is read past the deadline for as long as it delivers frames.
        has_timed_out = timestamp > deadline and (camera.is_live or item is None)
        if pixel_count >= MAX_ACQUIRED_PIXELS or has_timed_out:
            break
    return frames, has_frame_loss
