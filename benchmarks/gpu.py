"""GPU throughput, from frames in host memory to final detections: `python -m benchmarks.gpu`."""

import itertools
import time
from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import Annotated

import typer

from edge.capture.simulator import SHEET_ROWS, Simulator
from edge.common.cli import run_command
from edge.common.types import GrayImage
from edge.detection.band_merger import BandJob, BandMerger
from edge.detection.detector import Detector
from edge.detection.tiling.bands import BandSplitter
from edge.domain.runtime import RuntimeName
from edge.inference.session import open_session

_FRAME_COUNT = 48


def measure_throughput(
    detector: Detector, frames: Sequence[GrayImage], duration_s: float
) -> tuple[float, float]:
    """Inspect the frames in a loop.

    Returns:
        The rate in Mpx/s, counting each strip pixel once, and the detections per Mpx.
    """
    width_px = frames[0].shape[1]
    splitter, merger = BandSplitter(width_px), BandMerger()
    pending_jobs: deque[BandJob] = deque()
    frame_cycle = itertools.cycle(frames)
    row_count = detection_count = 0
    start_time = time.perf_counter()
    while (is_submitting := time.perf_counter() - start_time < duration_s) or pending_jobs:
        if is_submitting:
            for band in splitter.push_rows(next(frame_cycle)):
                pending_jobs.append(detector.submit_band(band, is_recurring_shape=True))
        while len(pending_jobs) > (detector.queue_depth if is_submitting else 0):
            band_result = merger.merge_band(pending_jobs.popleft())
            row_count = band_result.band.valid_bottom
            detection_count += len(band_result.final_detections)
    inspected_mpx = row_count * width_px / 1e6
    return inspected_mpx / (time.perf_counter() - start_time), detection_count / inspected_mpx


def main(
    models: Annotated[list[str], typer.Argument(help="Directories of bundles for the GPU.")],
    runtime: RuntimeName = "torch",
    width: int = 2048,
    seconds: float = 3,
    rounds: int = 5,
) -> None:
    """Measure each bundle's throughput on a simulated strip."""
    # Generate the frames first, since simulation is much slower than inspection.
    simulator = Simulator(width_px=width, margin_px=0)
    frames = [simulator.rows(index * SHEET_ROWS, SHEET_ROWS) for index in range(_FRAME_COUNT)]
    for model_name in models:
        session = open_session(model_name, runtime)
        detector = Detector(session)
        # Warm up: the first window captures the CUDA graphs and runs the probe.
        measure_throughput(detector, frames, seconds)
        rates_mpx_s, detections_per_mpx = zip(
            *(measure_throughput(detector, frames, seconds) for _ in range(rounds)), strict=True
        )
        window = frames[0][:256, :256]
        output_bytes = sum(output.nbytes for output in session.runtime.run_inference(window))
        print(
            f"{session.metadata.name} on {runtime}: median {median(rates_mpx_s):.0f} Mpx/s, "
            f"from {min(rates_mpx_s):.0f} to {max(rates_mpx_s):.0f}; "
            f"{median(detections_per_mpx):.1f} detections per Mpx; "
            f"{output_bytes / window.size:.1f} bytes read back per pixel",
            flush=True,
        )


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
