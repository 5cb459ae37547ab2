"""Latency and memory with a live camera, below and above capacity: `python -m benchmarks.live`."""

import socket
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from benchmarks.daemon import measure_replay
from benchmarks.running import DaemonProcess, describe_machine, wait_until
from benchmarks.store_checks import check_row_coverage, read_unsearched_gaps
from benchmarks.strip_images import (
    SHEET_COUNT,
    CleanDirectoryOption,
    DefectDirectoryOption,
    make_live_source,
    make_strip,
    write_replay_frames,
)
from edge.common.cli import run_command
from edge.common.types import GrayImage
from edge.detection.band_merger import BandMerger
from edge.detection.detector import Detector
from edge.detection.tiling.bands import BandSplitter
from edge.inference.input_spec import BAND_ROWS, BAND_STEP_ROWS, CONTEXT_PX, GRID_PX, MARGIN_PX
from edge.inference.session import open_session
from edge.store.reader import RecordFilter, open_read_only, read_events

_WIDTH_PX = 2048
_FRAME_ROWS = 1024
_TRIAL_FRAME_COUNT = 30 * SHEET_COUNT
_WARMUP_S = 2
_BOUNDARY_MARGIN_ROWS = 200
"""Closer than this to a window boundary, it is ambiguous which window first showed a defect."""
_FRAME_NOTIFICATION_PIPELINE = (
    " ! tee name=t t. ! videocrop right={right} bottom={bottom}"
    " ! udpsink host=127.0.0.1 port={port} sync=false async=false t. ! identity"
)
"""A pipeline suffix that sends a small datagram whenever a frame leaves the camera."""


class _LiveRun(NamedTuple):
    """The timing of one run.

    Attributes:
        frame_times: The time at which each frame left the camera.
        max_event_ids: Each new value of the highest stored event ID, starting with 0.
        commit_times: The time at which each of those values was first read.
        peak_mb: The daemon's peak resident memory.
    """

    frame_times: list[float]
    max_event_ids: list[int]
    commit_times: list[float]
    peak_mb: float


def _measure_window_times_ms(model_name: str, strip: GrayImage) -> list[float]:
    """Time inference alone on each window of the looped strip. It depends on the content."""
    detector, splitter = Detector(open_session(model_name)), BandSplitter(_WIDTH_PX)
    for rows in (strip, strip, strip[:BAND_STEP_ROWS]):  # The first pass warms up.
        for band in splitter.push_rows(rows):
            BandMerger().merge_band(detector.submit_band(band, is_recurring_shape=True))
    times_ms = [1000 * duration_s for _, duration_s in detector.window_timings]
    return times_ms[-(len(strip) // BAND_STEP_ROWS) :]


def _run_live_camera(source: str, model_name: str, frame_count: int, data_dir: Path) -> _LiveRun:
    """Run the daemon to the end of a live source, while polling its store for new events."""
    frame_times: list[float] = []
    max_event_ids, commit_times = [0], [0.0]
    with socket.socket(type=socket.SOCK_DGRAM) as notification_socket:
        notification_socket.bind(("127.0.0.1", 0))

        def record_frame_times() -> None:
            while len(frame_times) < frame_count and notification_socket.recv(99):
                frame_times.append(time.monotonic())

        threading.Thread(target=record_frame_times, daemon=True).start()
        source += _FRAME_NOTIFICATION_PIPELINE.format(
            right=_WIDTH_PX - 4, bottom=_FRAME_ROWS - 1, port=notification_socket.getsockname()[1]
        )
        daemon = DaemonProcess(data_dir, "--source", source, "--model", model_name)
        daemon.start_overlay_viewer()
        with open_read_only(data_dir) as connection:
            while daemon.process.poll() is None:
                query = "SELECT coalesce(max(id), 0) FROM events"
                [max_event_id] = connection.execute(query).fetchone()
                if max_event_id > max_event_ids[-1]:
                    max_event_ids.append(max_event_id)
                    commit_times.append(time.monotonic())
                time.sleep(0.004)
        daemon.wait_for_exit()
    return _LiveRun(frame_times, max_event_ids, commit_times, daemon.final_usage.peak_mb)


def _measure_under_load(
    source_template: str,
    model_name: str,
    frames_per_s: int,
    duration_s: float,
    data_dir: Path,
    window_times_ms: list[float],
) -> None:
    """Print the latency from the last frame of a defect's window until its event is stored."""
    frame_count = round(frames_per_s * duration_s)
    source = make_live_source(source_template.format(count=frame_count), frames_per_s)
    run = _run_live_camera(source, model_name, frame_count, data_dir)

    # The window grid restarts after each gap.
    segment_start_rows = [0, *(gap["end_row"] or 0 for gap in read_unsearched_gaps(data_dir))]
    latencies_ms, overheads_ms = [], []
    for event in read_events(data_dir, RecordFilter()):
        _, y0, _, y1 = event["box_px"]
        segment_start_row = max(row for row in segment_start_rows if row <= y0)
        grid_origin_row = segment_start_row // GRID_PX * GRID_PX - MARGIN_PX
        window_index, row_in_window = divmod(y0 - grid_origin_row - CONTEXT_PX, BAND_STEP_ROWS)
        window_end_row = grid_origin_row + window_index * BAND_STEP_ROWS + BAND_ROWS
        frame_index = (window_end_row - 1) // _FRAME_ROWS
        if (
            row_in_window > _BOUNDARY_MARGIN_ROWS
            and row_in_window + y1 - y0 < BAND_STEP_ROWS - _BOUNDARY_MARGIN_ROWS
            and _WARMUP_S * frames_per_s < frame_index < frame_count
            and event["id"] <= run.max_event_ids[-1]
        ):
            commit_time = run.commit_times[np.searchsorted(run.max_event_ids, event["id"])]
            latency_ms = 1000 * (commit_time - run.frame_times[frame_index])
            latencies_ms.append(latency_ms)
            overheads_ms.append(latency_ms - window_times_ms[window_index % len(window_times_ms)])

    first_half_ms, second_half_ms = map(np.median, np.array_split(latencies_ms, 2))
    print(
        f"  latency: median {first_half_ms:.0f} then {second_half_ms:.0f} ms, "
        f"99th percentile {np.percentile(latencies_ms, 99):.0f} ms"
    )
    if len(segment_start_rows) == 1:  # After a gap, the windows differ from the timed ones.
        print(f"  excluding inference: 99th percentile {np.percentile(overheads_ms, 99):.0f} ms")
    print(f"  {check_row_coverage(data_dir, frame_count * _FRAME_ROWS)}")
    print(f"  peak {run.peak_mb:.0f} MB")


def _measure_startup_and_idle(source_template: str, model_name: str, data_dir: Path) -> None:
    source = make_live_source(source_template.format(count=-1), frames_per_s=20)
    daemon = DaemonProcess(data_dir, "--source", source, "--model", model_name)
    wait_until(daemon.read_inspected_pixel_count, "the first window")
    print(f"first window {time.monotonic() - daemon.start_time:.1f} s after the start")
    daemon.stop()

    silent_source = "gst:udpsrc address=127.0.0.1 port=0 caps=video/x-raw"
    daemon = DaemonProcess(data_dir, "--source", silent_source)
    time.sleep(8)
    start_cpu_s = daemon.read_usage().cpu_s
    time.sleep(10)
    print(f"with no frames: {(daemon.read_usage().cpu_s - start_cpu_s) / 10:.1%} of a core")
    daemon.stop()


def main(
    clean: CleanDirectoryOption,
    defects: DefectDirectoryOption,
    model: str = "strip-net",
    seconds: float = 20,
) -> None:
    """Measure event latency at 70% and 200% of capacity, the startup time and the idle load."""
    strip = make_strip(clean, defects, _WIDTH_PX)
    window_times_ms = _measure_window_times_ms(model, strip)
    print(
        f"{describe_machine()}; inference per window: median {np.median(window_times_ms):.0f} ms, "
        f"maximum {max(window_times_ms):.0f} ms"
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        source_template = write_replay_frames(directory, strip, _FRAME_ROWS)
        trial_source = source_template.format(count=_TRIAL_FRAME_COUNT)
        trial = measure_replay(directory / "trial", "--source", trial_source, "--model", model)
        for load in (0.7, 2):
            frames_per_s = round(load * _TRIAL_FRAME_COUNT / trial.duration_s)
            rate_mpx_s = frames_per_s * _WIDTH_PX * _FRAME_ROWS / 1e6
            print(f"at {load:.0%} of capacity, {rate_mpx_s:.0f} Mpx/s:")
            data_dir = directory / f"data-{load}"
            _measure_under_load(
                source_template, model, frames_per_s, seconds, data_dir, window_times_ms
            )
        _measure_startup_and_idle(source_template, model, directory / "data")


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
