"""Cases for the commands other than the daemon. Each is timed from its start to its exit."""

import itertools
import os
import subprocess
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2

from benchmarks.large_store import EVENT_COUNT, create_large_store
from benchmarks.running import get_executable_path, read_resource_usage
from benchmarks.strip_images import SHEET_ROWS, StripKind, make_strip
from benchmarks.width.case import BenchmarkCase, CaseInputs, CaseResult
from edge.capture.images import list_images
from edge.common.errors import UserError
from export.data import load_dataset

_FRAME_WIDTH_PX = 2048


def _measure_command(
    command_name: str,
    arguments: Sequence[object],
    directory: Path,
    unit_count: float,
    unit_name: str,
    note: str = "",
) -> CaseResult:
    log_path = directory / "log"
    command = [get_executable_path(command_name), *map(str, arguments)]
    start_time = time.monotonic()
    with log_path.open("w") as log_file:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log_file)
    # Poll the peak memory, since the kernel's figure for a child would include this process's.
    # WNOWAIT keeps the child's /proc entry readable after it exits.
    peak_mb = 0.0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        peak_mb = max(peak_mb, read_resource_usage(process.pid).peak_mb)
        time.sleep(0.02)
    duration_s = time.monotonic() - start_time
    cpu_s = read_resource_usage(process.pid).cpu_s
    if process.wait():
        raise UserError(f"{command_name} failed: {log_path.read_text()[-300:]}")
    return CaseResult(unit_count, unit_name, duration_s, cpu_s, peak_mb, note)


def measure_detect(
    inputs: CaseInputs, directory: Path, *, image_count: int, use_frames: bool = False
) -> CaseResult:
    """Time `edge-inspect detect` on defect tiles, or on full-size frames."""
    image_paths = _write_frames(inputs) if use_frames else list_images(inputs.defect_directory)
    for index, image_path in zip(range(image_count), itertools.cycle(image_paths)):
        (directory / f"{index}{image_path.suffix}").symlink_to(image_path.resolve())
    arguments = "detect", directory, "--model", inputs.model_name, "--format", "json"
    note = f"{_FRAME_WIDTH_PX}×{SHEET_ROWS}" if use_frames else "tiles"
    return _measure_command("edge-inspect", arguments, directory, image_count, "images", note)


def _write_frames(inputs: CaseInputs) -> list[Path]:
    strip = make_strip(
        inputs.frame_directory, inputs.defect_directory, _FRAME_WIDTH_PX, StripKind.FRAMES
    )
    frame_paths = []
    for index, frame in enumerate(strip.reshape(-1, SHEET_ROWS, _FRAME_WIDTH_PX)):
        frame_path = inputs.shared_directory / f"{index}.jpg"
        cv2.imwrite(str(frame_path), frame)
        frame_paths.append(frame_path)
    return frame_paths


def measure_event_listing(
    inputs: CaseInputs, directory: Path, *, row_count: int, options: str
) -> CaseResult:
    """Time `edge-inspect events` on a store with a million events."""
    data_dir = inputs.shared_directory / "large-store"
    if not data_dir.exists():
        create_large_store(data_dir)
    arguments = "events", "--data-dir", data_dir, *options.split()
    return _measure_command("edge-inspect", arguments, directory, row_count, "rows")


def measure_evaluation(inputs: CaseInputs, directory: Path) -> CaseResult:
    """Time `edge-train eval` on the data set's val split."""
    image_count = len(load_dataset(inputs.dataset_directory, None).get_split("val"))
    arguments = "eval", inputs.dataset_directory
    note = "with three perturbed copies"
    return _measure_command("edge-train", arguments, directory, image_count, "images", note)


def measure_export(inputs: CaseInputs, directory: Path) -> CaseResult:
    """Time `edge-export` of one model for a CPU."""
    arguments: list[object] = ["--target", "x86-cpu", "--model", "strip-net"]
    arguments += ["--data", inputs.dataset_directory, "--out", directory]
    return _measure_command("edge-export", arguments, directory, 1, "models")


def measure_training(inputs: CaseInputs, directory: Path) -> CaseResult:
    """Time one epoch of `edge-train fit`."""
    image_count = len(load_dataset(inputs.dataset_directory, None).get_split("train"))
    arguments = "fit", inputs.dataset_directory, "--epochs", "1", "--out", directory / "run"
    note = "including evaluation"
    return _measure_command("edge-train", arguments, directory, image_count, "images", note)


CASES: dict[str, BenchmarkCase] = {
    **{f"detect-{count}": partial(measure_detect, image_count=count) for count in (1, 10_000)},
    "detect-frames": partial(measure_detect, image_count=200, use_frames=True),
    **{
        f"events-{output_format}": partial(
            measure_event_listing, row_count=EVENT_COUNT, options=f"--format {output_format}"
        )
        for output_format in ("table", "json", "csv")
    },
    "events-last": partial(measure_event_listing, row_count=100, options="--last 100"),
    "eval": measure_evaluation,
    "export": measure_export,
    "fit": measure_training,
}
