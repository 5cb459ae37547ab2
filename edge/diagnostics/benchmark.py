"""Measurement of the appliance's throughput, by running the daemon on unthrottled input."""

import itertools
import logging
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from edge.capture.simulator import Simulator
from edge.common.errors import UserError
from edge.config import Address, CameraConfig, Config, ConsoleConfig
from edge.daemon.main import run_daemon
from edge.deployment.model_set import ModelSet, load_model_set, resolve_bundle_directories
from edge.detection.detector import Detector
from edge.domain.source_spec import ScanMode
from edge.inference.session import ModelInfo
from edge.store.reader import RecordFilter, read_gaps

LINE_FRAME_ROWS = 2048
_DISTINCT_FRAME_COUNT = 5
_MIN_SIMULATOR_WIDTH_PX = 640
_DEFECT_PROBABILITY = 0.1
"""This gives about one defect in two megapixels."""
_SELECT_ALL_SCORE = 1e-6
"""A score threshold so low that the screening network selects the whole image."""
_WARMUP_FRAME_COUNT = 12
"""More frames than the daemon's queues hold, not counting one frame for each CPU core."""


class Capacity(NamedTuple):
    """The measured throughput, in megapixels per second.

    Attributes:
        worst_case_mpx_s: The rate when the screening network selects every pixel for inference.
        clean_mpx_s: The rate on mostly clean strip, where screening skips most pixels.
        model_info: The model and runtime that were measured.
    """

    worst_case_mpx_s: float
    clean_mpx_s: float
    model_info: ModelInfo


def measure_capacity(
    config: Config,
    camera: CameraConfig,
    mode: ScanMode,
    frame_shape: tuple[int, int],
    duration_s: float,
) -> Capacity:
    """Measure the throughput of the configured model on simulated frames.

    The daemon writes to a temporary directory, and opens no plant links.

    Args:
        config: The site config, which selects the model and the runtime.
        camera: The camera whose scale is used.
        mode: The scan mode.
        frame_shape: The (rows, columns) of a frame.
        duration_s: The duration of each measurement. A model with screening is measured twice.
    """
    worst_case_mpx_s, detector = _measure_rate(
        config, camera, mode, frame_shape, duration_s, _load_worst_case_models
    )
    clean_mpx_s = worst_case_mpx_s
    if detector.screen_runtime:
        clean_mpx_s, _ = _measure_rate(
            config, camera, mode, frame_shape, duration_s, load_model_set
        )
    return Capacity(worst_case_mpx_s, clean_mpx_s, detector.model_info)


def compute_line_speed_m_min(mpx_s: float, px_per_mm: float) -> float:
    """Convert a pixel rate to a line speed.

    Args:
        mpx_s: Megapixels per second.
        px_per_mm: The pixels that all cameras together produce for one millimeter of strip length.
    """
    return mpx_s * 1e6 / px_per_mm * 60 / 1000


def _load_worst_case_models(config: Config) -> ModelSet:
    model_set = load_model_set(config)
    model_set.get_detector(None).min_screened_score = _SELECT_ALL_SCORE
    return model_set


def _measure_rate(
    config: Config,
    camera: CameraConfig,
    mode: ScanMode,
    frame_shape: tuple[int, int],
    duration_s: float,
    load_models: Callable[[Config], ModelSet],
) -> tuple[float, Detector]:
    """Run the daemon on frames from a pipe. Return its rate in Mpx/s, and its detector."""
    row_count, width = frame_shape
    width += -width % 4  # GStreamer pads rows to a multiple of 4 bytes.
    frames = _render_frames(row_count, width)
    read_descriptor, write_descriptor = os.pipe()
    pipe_camera = CameraConfig(
        source=f"gst:fdsrc fd={read_descriptor} blocksize={1 << 16} "
        f"! rawvideoparse format=gray8 width={width} height={row_count}",
        mode=mode,
        mm_per_px=camera.mm_per_px,
        row_pitch_mm=camera.row_pitch_mm,
    )
    model_sets: list[ModelSet] = []

    def load_and_record_models(daemon_config: Config) -> ModelSet:
        model_sets.append(load_models(daemon_config))
        return model_sets[-1]

    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        ThreadPoolExecutor(1, "bench-writer") as executor,
    ):
        data_dir = Path(temporary_directory)
        rate_future = executor.submit(_write_frames, write_descriptor, frames, duration_s)
        logging.disable(logging.WARNING)
        try:
            run_daemon(
                lambda: _build_isolated_config(config, pipe_camera, data_dir),
                load_and_record_models,
            )
        finally:
            logging.disable(logging.NOTSET)
            os.close(read_descriptor)
        if gap := next(read_gaps(data_dir, RecordFilter()), None):
            raise UserError(
                f"the speed was not measured, because rows were skipped: {gap['detail']}"
            )
        try:
            return rate_future.result(), model_sets[-1].get_detector(None)
        except BrokenPipeError:
            raise KeyboardInterrupt from None  # The daemon handled a signal and stopped early.


def _render_frames(row_count: int, width: int) -> list[bytes]:
    simulator = Simulator(
        width_px=max(width, _MIN_SIMULATOR_WIDTH_PX), margin_px=0, defect_chance=_DEFECT_PROBABILITY
    )
    return [
        simulator.rows(frame_index * row_count, row_count)[:, :width].tobytes()
        for frame_index in range(_DISTINCT_FRAME_COUNT)
    ]


def _build_isolated_config(config: Config, camera: CameraConfig, data_dir: Path) -> Config:
    """Return a config with the site's default model, and none of its ports or plant links."""
    bundle_directory = resolve_bundle_directories(config)[None]
    return Config(
        data_dir=data_dir,
        cameras=[camera],
        model=config.model.model_copy(update={"bundle": str(bundle_directory)}),
        console=ConsoleConfig(listen=Address("127.0.0.1", 0)),
    )


def _write_frames(descriptor: int, frames: list[bytes], duration_s: float) -> float:
    """Write frames to a pipe, and return the rate in Mpx/s at which the daemon accepts them.

    Timing starts after the model is loaded and every queue is full, so that the input rate equals
    the inspection rate.
    """
    frame_cycle = itertools.cycle(frames)
    warmup_count = len(os.sched_getaffinity(0)) + _WARMUP_FRAME_COUNT
    with os.fdopen(descriptor, "wb") as pipe:
        pipe.writelines(itertools.islice(frame_cycle, warmup_count))
        start_time, pixel_count = time.monotonic(), 0
        while (elapsed_s := time.monotonic() - start_time) < duration_s:
            pixel_count += pipe.write(next(frame_cycle))
    return pixel_count / 1e6 / elapsed_s
