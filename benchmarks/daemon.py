"""Throughput of the whole daemon, relative to the peer model: `python -m benchmarks.daemon`.

The two are measured alternately, because the speed of a shared machine drifts.
"""

import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import typer
from typer import Option

from benchmarks.markdown_table import format_number, print_header, print_row
from benchmarks.peer import PeerNetwork, UltralyticsPeer
from benchmarks.running import START_LOG_PREFIX, SUMMARY_LOG_PREFIX, DaemonProcess, describe_machine
from benchmarks.store_checks import read_unsearched_gaps
from benchmarks.strip_images import (
    CleanDirectoryOption,
    DefectDirectoryOption,
    StripKind,
    make_strip,
    write_replay_frames,
)
from edge.common.cli import run_command
from edge.common.errors import UserError
from edge.store.reader import RecordFilter, read_events

PEER_NETWORK_LABEL = "YOLO11n, network only"
PEER_ULTRALYTICS_LABEL = "YOLO11n in Ultralytics"
_PEER_DURATION_S = 5
_TRIAL_MPX = 100


class ReplayResult(NamedTuple):
    """The cost of one run of the daemon over a finite source."""

    duration_s: float
    cpu_s: float
    event_count: int
    peak_mb: float


class RoundResult(NamedTuple):
    """One throughput measurement, with the peer network's rate just before it."""

    rate_mpx_s: float
    peer_rate_mpx_s: float
    peak_mb: float | None = None


def measure_replay(data_dir: Path, *options: str) -> ReplayResult:
    """Time `edge-inspect run` with one overlay viewer, until all of its events are on disk."""
    daemon = DaemonProcess(data_dir, *options)
    daemon.start_overlay_viewer()
    daemon.wait_for_exit()
    start_line = daemon.find_log_line(START_LOG_PREFIX)
    summary_line = daemon.find_log_line(SUMMARY_LOG_PREFIX)
    assert start_line and summary_line
    if gaps := read_unsearched_gaps(data_dir):
        raise UserError(f"the daemon recorded a gap, so the measured rate is invalid: {gaps[0]}")
    return ReplayResult(
        duration_s=summary_line.timestamp - start_line.timestamp,
        cpu_s=daemon.final_usage.cpu_s - daemon.initial_usage.cpu_s,
        event_count=sum(1 for _ in read_events(data_dir, RecordFilter())),
        peak_mb=daemon.final_usage.peak_mb,
    )


def _format_median_and_range(values: list[float]) -> str:
    value_range = f"{format_number(min(values))} to {format_number(max(values))}"
    return f"{format_number(median(values))} ({value_range})"


def _print_results(results_by_label: dict[str, list[RoundResult]]) -> None:
    print_header("Model", "Mpx/s", "Times the peer", "Peak MB")
    for label, results in results_by_label.items():
        speedups = [result.rate_mpx_s / result.peer_rate_mpx_s for result in results]
        peaks_mb = [result.peak_mb for result in results if result.peak_mb]
        print_row(
            label,
            _format_median_and_range([result.rate_mpx_s for result in results]),
            "" if label == PEER_NETWORK_LABEL else _format_median_and_range(speedups),
            format_number(median(peaks_mb)) if peaks_mb else "",
        )
    print(f"\nMedians and ranges. Machine: {describe_machine()}")


def main(
    clean: CleanDirectoryOption,
    defects: DefectDirectoryOption,
    peer: Annotated[Path, Option(help="The directory of YOLO11n's INT8 OpenVINO export.")],
    ultralytics: Annotated[
        Path | None, Option(help="The Python of an environment with Ultralytics and OpenVINO.")
    ] = None,
    model: Annotated[list[str] | None, Option(help="Repeatable. Default: strip-net.")] = None,
    strip: StripKind = StripKind.MIRRORED,
    width: int = 2048,
    frame_rows: int = 1024,
    seconds: Annotated[float, Option(help="The target duration of each round.")] = 20,
    megapixels: Annotated[
        int | None, Option(help="The size of each round. Overrides --seconds.")
    ] = None,
    rounds: int = 5,
) -> None:
    """Measure the daemon's throughput with each model, and print a Markdown table."""
    peer_network = PeerNetwork(peer)
    frame_mpx = width * frame_rows / 1e6
    results_by_label = defaultdict[str, list[RoundResult]](list)
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        pixels = make_strip(clean, defects, width, strip)
        source_template = write_replay_frames(work_directory, pixels, frame_rows)
        ultralytics_peer = None
        if ultralytics:
            ultralytics_peer = UltralyticsPeer(ultralytics, peer, pixels, work_directory)
        os.sync()

        def measure_model(model_name: str, size_mpx: float) -> tuple[float, ReplayResult]:
            frame_count = max(1, round(size_mpx / frame_mpx))
            options = "--source", source_template.format(count=frame_count), "--model", model_name
            replay = measure_replay(Path(tempfile.mkdtemp(dir=work_directory)), *options)
            return frame_count * frame_mpx / replay.duration_s, replay

        round_sizes_mpx: dict[str, float] = {}
        for model_name in model or ["strip-net"]:
            if megapixels:
                round_sizes_mpx[model_name] = megapixels
            else:
                trial_rate, _ = measure_model(model_name, _TRIAL_MPX)
                round_sizes_mpx[model_name] = seconds * trial_rate

        for round_number in range(1, rounds + 1):
            for model_name, size_mpx in round_sizes_mpx.items():
                peer_rate = peer_network.measure_rate_mpx_s(_PEER_DURATION_S)
                rate, replay = measure_model(model_name, size_mpx)
                result = RoundResult(rate, peer_rate, replay.peak_mb)
                results_by_label[f"`{model_name}`"].append(result)
                print(
                    f"round {round_number}: peer {peer_rate:.1f} Mpx/s, "
                    f"{model_name} {rate:.1f} Mpx/s over {size_mpx:.0f} Mpx, "
                    f"{replay.event_count / size_mpx * frame_mpx:.1f} events per frame, "
                    f"peak {replay.peak_mb:.0f} MB",
                    file=sys.stderr,
                )
            peer_rate = peer_network.measure_rate_mpx_s(_PEER_DURATION_S)
            results_by_label[PEER_NETWORK_LABEL].append(RoundResult(peer_rate, peer_rate))
            if ultralytics_peer:
                rate = ultralytics_peer.measure_rate_mpx_s(_PEER_DURATION_S)
                results_by_label[PEER_ULTRALYTICS_LABEL].append(RoundResult(rate, peer_rate))
    _print_results(results_by_label)


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
