"""Sources whose frames are produced in Python and pushed into a GStreamer `appsrc`.

These are image files, recordings and the simulator.
"""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.capture.bit_depth import BitDepthConverter
from edge.capture.image_sequence import MissingFrames, find_missing_frames
from edge.capture.images import UnreadableImageError, list_images, read_image
from edge.capture.recording import CoilEntry, LossEntry, is_recording, read_recording_index
from edge.capture.simulated_line import FRAME_ROWS, SimulatedLine
from edge.capture.simulator import Simulator
from edge.common.errors import UserError, format_validation_error
from edge.common.types import GrayImage
from edge.domain.frames import MAX_WIDTH_PX, FrameLoss
from edge.domain.line_signal import Signal

_RECORDING_FRAME_ROWS = 512
_MAX_SLEEP_S = 1
_MAX_MEASURED_LOSS_FRAMES = 1000
"""A larger jump in the file numbers may be a new count, so its length is unknown."""


class FrameSource(NamedTuple):
    """The items of a source, and whether they are produced in real time."""

    items: Iterator[GrayImage | FrameLoss | Signal]
    is_live: bool


def open_image_source(path: Path, bit_depth_converter: BitDepthConverter) -> FrameSource:
    """Open a recording, a directory of images or one image. An unreadable file becomes a loss."""
    if is_recording(path):
        return FrameSource(_replay_recording(path), is_live=False)
    image_paths = list_images(path) if path.is_dir() else [path]
    return FrameSource(_read_images(image_paths, bit_depth_converter), is_live=False)


def _read_images(
    image_paths: list[Path], bit_depth_converter: BitDepthConverter
) -> Iterator[GrayImage | FrameLoss]:
    # A bit depth error is fatal only until one image has confirmed the configured depth.
    is_bit_depth_confirmed = False
    missing_frames_by_path = find_missing_frames(image_paths)
    rows_per_frame = 0
    for image_path in image_paths:
        if missing_frames := missing_frames_by_path.get(image_path):
            yield _build_sequence_loss(missing_frames, image_path, rows_per_frame)
        try:
            image = read_image(image_path, bit_depth_converter)
            rows_per_frame = len(image)
            yield image
            is_bit_depth_confirmed = True
        except UserError as error:
            if not is_bit_depth_confirmed and not isinstance(error, UnreadableImageError):
                raise
            yield FrameLoss("unreadable", str(error))


def _build_sequence_loss(missing: MissingFrames, next_path: Path, rows_per_frame: int) -> FrameLoss:
    frame_count = missing.frame_count
    detail = (
        f"{frame_count} {'frame is' if frame_count == 1 else 'frames are'} missing between "
        f"{missing.previous_path.name} and {next_path.name} in {next_path.parent}"
    )
    is_measured = rows_per_frame > 0 and frame_count <= _MAX_MEASURED_LOSS_FRAMES
    return FrameLoss("unreadable", detail, frame_count * rows_per_frame if is_measured else None)


def _replay_recording(directory: Path) -> Iterator[GrayImage | FrameLoss | Signal]:
    _, entries = read_recording_index(directory)
    for entry in entries:
        if isinstance(entry, LossEntry):
            yield entry.lost
        elif isinstance(entry, CoilEntry):
            yield Signal(coil=entry.coil, product=entry.product)
        else:
            try:
                yield read_image(directory / entry.frame)
            except UnreadableImageError as error:
                yield FrameLoss("unreadable", str(error), entry.rows)


class _SimulatorOptions(BaseModel):
    """The options of a `sim:` source. The field names are the keys that users write."""

    model_config = ConfigDict(extra="forbid")

    seed: int = Field(0, ge=0, lt=2**32)
    width: int = Field(Simulator.width_px, ge=640, le=MAX_WIDTH_PX)
    rows: int | None = Field(None, gt=0)
    rows_per_s: int = Field(400, gt=0)
    coil_m: float | None = Field(None, gt=0, le=1e6)
    signals: bool = True


def open_simulator_source(options_text: str) -> FrameSource:
    """Open the simulator with options of the form `key=value,...`.

    With `rows`, it is a recording of that length. Otherwise it is an endless live camera.
    """
    options = _parse_simulator_options(options_text)
    simulator = Simulator(options.seed, options.width)
    if options.coil_m:
        line = SimulatedLine(simulator, options.coil_m, sends_signals=options.signals)
        if options.rows:
            return FrameSource(line.generate_recording(options.rows), is_live=False)
        return FrameSource(line.generate_live_frames(options.rows_per_s), is_live=True)
    if options.rows:
        return FrameSource(_generate_recording(simulator, options.rows), is_live=False)
    return FrameSource(_generate_live_frames(simulator, options.rows_per_s), is_live=True)


def _parse_simulator_options(options_text: str) -> _SimulatorOptions:
    values = {}
    for assignment in filter(None, options_text.split(",")):
        key, _, value = assignment.strip().partition("=")
        values[key] = value
    try:
        return _SimulatorOptions.model_validate(values)
    except ValidationError as error:
        option_names = ", ".join(_SimulatorOptions.model_fields)
        raise UserError(
            f"sim: {format_validation_error(error)}: its options are {option_names}"
        ) from error


def _generate_recording(simulator: Simulator, row_count: int) -> Iterator[GrayImage]:
    for first_row in range(0, row_count, _RECORDING_FRAME_ROWS):
        yield simulator.rows(first_row, min(_RECORDING_FRAME_ROWS, row_count - first_row))


def _generate_live_frames(simulator: Simulator, rows_per_s: int) -> Iterator[GrayImage]:
    start_time = time.monotonic()
    for first_row in itertools.count(0, FRAME_ROWS):
        delay_s = start_time + first_row / rows_per_s - time.monotonic()
        time.sleep(min(_MAX_SLEEP_S, max(0, delay_s)))
        yield simulator.rows(first_row, FRAME_ROWS)
