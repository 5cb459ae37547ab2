"""Cases for the daemon, with different strips, frame sizes and numbers of cameras."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.daemon import measure_replay
from benchmarks.running import DaemonProcess, find_free_port, wait_until
from benchmarks.strip_images import StripKind, make_strip, write_replay_frames
from benchmarks.width.case import BenchmarkCase, CaseInputs, CaseResult
from edge.store.reader import RecordFilter, read_gaps

_CAMERA_TEMPLATE = """
[[cameras]]
name = "camera-{index}"
source = '''{source}'''
face = "{face}"
offset_mm = {offset_mm}
mm_per_px = 0.5
"""
_VIEW_WIDTH_PX = 1920
_VIEW_ROWS = 1080
_TRAVEL_ROWS_PER_VIEW = 180
_VIEWS_PER_S = 25
_VIDEO_DURATION_S = 10
_MEASUREMENT_DURATION_S = 6


def measure_line_scan(
    inputs: CaseInputs,
    directory: Path,
    *,
    kind: StripKind = StripKind.MIRRORED,
    width_px: int = 2048,
    frame_rows: int = 1024,
    camera_count: int = 1,
) -> CaseResult:
    """Time a replay. Several cameras divide the work, side by side on the two faces."""
    base_directory = inputs.frame_directory if kind is StripKind.FRAMES else inputs.clean_directory
    frame_count = max(1, round(inputs.replay_mpx * 1e6 / (camera_count * width_px * frame_rows)))
    source_template = write_replay_frames(
        directory, make_strip(base_directory, inputs.defect_directory, width_px, kind), frame_rows
    )
    source = source_template.format(count=frame_count)
    options = ["--source", source]
    if camera_count > 1:
        camera_tables = [
            _CAMERA_TEMPLATE.format(
                index=index,
                source=source,
                face="bottom" if index % 2 else "top",
                offset_mm=index // 2 * width_px // 2,
            )
            for index in range(camera_count)
        ]
        config_path = directory / "site.toml"
        config_path.write_text("".join(camera_tables))
        options = ["--config", str(config_path)]
    os.sync()
    replay = measure_replay(directory / "data", *options, "--model", inputs.model_name)
    total_mpx = camera_count * frame_count * width_px * frame_rows / 1e6
    note = f"{replay.event_count / total_mpx:.1f} events per Mpx"
    return CaseResult(total_mpx, "Mpx", replay.duration_s, replay.cpu_s, replay.peak_mb, note)


def measure_rtsp(inputs: CaseInputs, directory: Path) -> CaseResult:
    """Measure an H.264 camera, which sets the rate. Its views overlap, but each counts in full."""
    video_path, data_dir = directory / "strip.mp4", directory / "data"
    _encode_video(inputs, video_path)
    with _serve_rtsp(video_path) as url:
        daemon = DaemonProcess(data_dir, "--source", url, "--model", inputs.model_name)
        try:
            daemon.start_overlay_viewer()
            wait_until(daemon.read_inspected_pixel_count, "the first view")
            start_time = time.monotonic()
            start_pixel_count = daemon.read_inspected_pixel_count()
            start_usage = daemon.read_usage()
            time.sleep(_MEASUREMENT_DURATION_S)
            duration_s = time.monotonic() - start_time
            inspected_mpx = (daemon.read_inspected_pixel_count() - start_pixel_count) / 1e6
            end_usage = daemon.read_usage()
        finally:
            daemon.stop()
    gap_count = sum(1 for _ in read_gaps(data_dir, RecordFilter()))
    note = f"{_VIEW_WIDTH_PX}×{_VIEW_ROWS} at {_VIEWS_PER_S} frames/s; {gap_count} gaps"
    cpu_s = end_usage.cpu_s - start_usage.cpu_s
    return CaseResult(inspected_mpx, "Mpx", duration_s, cpu_s, end_usage.peak_mb, note)


def _encode_video(inputs: CaseInputs, video_path: Path) -> None:
    """Encode the camera's video in advance, so that encoding takes no CPU from the daemon."""
    strip = make_strip(
        inputs.frame_directory, inputs.defect_directory, _VIEW_WIDTH_PX, StripKind.FRAMES
    )
    command = (
        f"ffmpeg -v error -f rawvideo -pix_fmt gray -s {_VIEW_WIDTH_PX}x{_VIEW_ROWS} "
        f"-r {_VIEWS_PER_S} -i - "
        f"-c:v libx264 -preset superfast -bf 0 -g {_VIEWS_PER_S} -b:v 8M -pix_fmt yuv420p"
    ).split()
    with subprocess.Popen([*command, str(video_path)], stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin
        for view_index in range(_VIDEO_DURATION_S * _VIEWS_PER_S):
            top_row = view_index * _TRAVEL_ROWS_PER_VIEW
            encoder.stdin.write(strip[top_row : top_row + _VIEW_ROWS].data)


@contextmanager
def _serve_rtsp(video_path: Path) -> Iterator[str]:
    """Serve a video on the loopback interface, and yield its URL."""
    port = find_free_port()
    pipeline = f'filesrc location="{video_path}" ! qtdemux ! h264parse ! rtph264pay'
    command = [sys.executable, "-m", "benchmarks.fake_rtsp_camera", str(port), pipeline]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout and server.stdout.readline()
            yield f"rtsp://127.0.0.1:{port}/strip"
        finally:
            server.kill()


CASES: dict[str, BenchmarkCase] = {
    **{f"strip-{kind.value}": partial(measure_line_scan, kind=kind) for kind in StripKind},
    **{
        f"width-{width_px}": partial(measure_line_scan, width_px=width_px)
        for width_px in (640, 4096, 16384)
    },
    "crowded-16384": partial(measure_line_scan, width_px=16384, kind=StripKind.CROWDED),
    **{f"rows-{rows}": partial(measure_line_scan, frame_rows=rows) for rows in (16, 128, 4096)},
    **{f"cameras-{count}": partial(measure_line_scan, camera_count=count) for count in (2, 8)},
    "rtsp": measure_rtsp,
}
