"""Console response times, and the cost of viewers: `python -m benchmarks.console`."""

import contextlib
import http.client
import json
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import typer

from benchmarks.large_store import CROWDED_COIL_ID, EVENT_COUNT, create_large_store
from benchmarks.running import DaemonProcess, describe_machine
from benchmarks.strip_images import write_replay_frames
from edge.capture.simulator import Simulator
from edge.common.cli import run_command
from edge.common.errors import UserError
from edge.common.timestamps import format_timestamp

_WIDTH_PX = 2048
_FRAME_ROWS = 1024
_FRAME_COUNT = 8
_LIVE_PAGE_COUNT = 8
_COIL_PATH = f"coils/{CROWDED_COIL_ID}"


def _format_days_ago(days: float) -> str:
    return format_timestamp(datetime.now(timezone.utc) - timedelta(days=days))


def _build_history_paths(resource: str, query: str) -> list[str]:
    default_range = "" if "since" in query else f"&since={_format_days_ago(30)}"
    return [f"{resource}?last=51&{query}", f"trend?{query}{default_range}"]


def _build_map_paths(range_query: str) -> list[str]:
    return [_COIL_PATH, f"{_COIL_PATH}/map?{range_query}"]


def _build_strip_image_paths(range_query: str) -> list[str]:
    return [f"{_COIL_PATH}/strip.jpg?lane={face}&{range_query}" for face in ("top", "bottom")]


def _build_view_requests() -> dict[str, list[str]]:
    """Return the API paths that each view must load before it can be drawn, by label."""
    medium_range, short_range = "start=2000&end=2200", "start=4000&end=4001"
    old_day = f"since={_format_days_ago(29)}&until={_format_days_ago(28)}"
    return {
        "live": ["status", "classes", "live"],
        "map, 5 km": _build_map_paths(""),
        "strip images, 5 km": _build_strip_image_paths(""),
        "map, 200 m": _build_map_paths(medium_range),
        "strip images, 200 m": _build_strip_image_paths(medium_range),
        "map and strip images, 1 m": (
            _build_map_paths(short_range) + _build_strip_image_paths(short_range)
        ),
        "one defect": [f"events/{EVENT_COUNT // 2}", _COIL_PATH],
        "coils": _build_history_paths("coils", ""),
        "coils by partial ID": _build_history_paths("coils", "text=c0012"),
        "coils with a rare class": _build_history_paths("coils", "class=crazing"),
        "defects of a rare class": _build_history_paths("events", "class=crazing"),
        "defects of an old day": _build_history_paths("events", old_day),
        "defects of rejected coils": _build_history_paths("events", "verdict=reject&class=patches"),
        "rare defects of passed coils": _build_history_paths(
            "events", "verdict=pass&class=crazing"
        ),
        "defects of old coils": _build_history_paths("events", "text=c000"),
        "review": ["events?last=60&review=none"],
        "review of the crowded coil": [
            f"events?last=60&review=none&coil_id={CROWDED_COIL_ID}&class=crazing"
        ],
        "review of dismissed events": ["events?last=60&review=dismissed"],
        "review by similarity": ["groups?last=300&review=none&class=unknown"],
        "system": ["system", "journal?last=30"],
        "report of the crowded coil": [f"{_COIL_PATH}/report"],
    }


def _open_connection(daemon: DaemonProcess) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(urlsplit(daemon.url).netloc, timeout=60)


def _fetch_path(connection: http.client.HTTPConnection, path: str) -> bytes:
    connection.request("GET", f"/api/{path}")
    response = connection.getresponse()
    if response.status != 200:
        raise UserError(f"GET /api/{path} returned {response.status}: {response.read().decode()}")
    return response.read()


def measure_view_latencies(data_dir: Path) -> None:
    """Print the time that each view's requests take in sequence, on a large store."""
    create_large_store(data_dir)
    daemon = DaemonProcess(data_dir, "--source", "sim")
    try:
        connection = _open_connection(daemon)
        print(f"{'ms, with a million events':32} first  median of 5")
        for label, paths in _build_view_requests().items():
            durations_ms = []
            for _ in range(5):
                start_time = time.perf_counter()
                for path in paths:
                    _fetch_path(connection, path)
                durations_ms.append(1000 * (time.perf_counter() - start_time))
            print(f"{label:32} {durations_ms[0]:5.0f}  {median(durations_ms):6.0f}")

        [event] = daemon.request_json(f"api/events?last=1&coil_id={CROWDED_COIL_ID}")
        review = {"events": [event["id"]], "review": "dismissed", "note": "a benchmark"}
        start_time = time.perf_counter()
        regraded_coils = daemon.request_json("api/reviews", review)["coils"]
        duration_ms = 1000 * (time.perf_counter() - start_time)
        assert len(regraded_coils) == 1
        print(f"{'dismissal and regrading':32} {duration_ms:5.0f}")
    finally:
        daemon.stop()


def _poll_live_page(daemon: DaemonProcess, stop_event: threading.Event) -> None:
    """Send the same requests, at the same intervals, as the console's live view."""
    connection = _open_connection(daemon)
    last_slice_id = 0
    next_status_time = next_live_time = 0.0
    while not stop_event.wait(max(0, min(next_status_time, next_live_time) - time.monotonic())):
        if next_status_time <= next_live_time:
            _fetch_path(connection, "status")
            next_status_time = time.monotonic() + 0.5
        else:
            [camera] = json.loads(_fetch_path(connection, f"live?after={last_slice_id}"))["cameras"]
            for image_slice in camera.get("slices", ()):
                last_slice_id = max(last_slice_id, image_slice["id"])
            next_live_time = time.monotonic() + (0.8 if camera.get("sampled") else 0.4)
    connection.close()


def _read_overlay(daemon: DaemonProcess, stop_event: threading.Event, is_stalled: bool) -> None:
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port or 0)) as stream:
        stream.sendall(b"GET /stream.mjpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
        if is_stalled:
            stop_event.wait()
        while not stop_event.is_set():
            stream.recv(1 << 20)


@contextlib.contextmanager
def _run_viewers(daemon: DaemonProcess) -> Iterator[None]:
    """Run eight live pages and two overlay streams, one of which never reads."""
    stop_event = threading.Event()
    threads = [
        threading.Thread(target=_poll_live_page, args=(daemon, stop_event))
        for _ in range(_LIVE_PAGE_COUNT)
    ]
    threads += [
        threading.Thread(target=_read_overlay, args=(daemon, stop_event, is_stalled))
        for is_stalled in (False, True)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop_event.set()
        for thread in threads:
            thread.join()


def _measure_rates(daemon: DaemonProcess, duration_s: float) -> dict[str, float]:
    """Return the daemon's throughput per wall-clock second and per CPU second, by unit."""
    start_pixel_count = daemon.read_inspected_pixel_count()
    start_time, start_cpu_s = time.monotonic(), daemon.read_usage().cpu_s
    time.sleep(duration_s)
    inspected_mpx = (daemon.read_inspected_pixel_count() - start_pixel_count) / 1e6
    return {
        "Mpx/s": inspected_mpx / (time.monotonic() - start_time),
        "Mpx per CPU second": inspected_mpx / (daemon.read_usage().cpu_s - start_cpu_s),
    }


def measure_viewer_cost(directory: Path, round_count: int, duration_s: float) -> None:
    """Print how ten viewers affect the daemon's throughput and memory."""
    strip = Simulator(width_px=_WIDTH_PX).rows(0, _FRAME_COUNT * _FRAME_ROWS)
    source = write_replay_frames(directory, strip, _FRAME_ROWS).format(count=-1)
    daemon = DaemonProcess(directory / "viewer-data", "--source", source)
    try:
        with _run_viewers(daemon):  # Warm up.
            time.sleep(duration_s)
        baseline_rates, loaded_rates = [], []
        for _ in range(round_count):
            baseline_rates.append(_measure_rates(daemon, duration_s))
            with _run_viewers(daemon):
                loaded_rates.append(_measure_rates(daemon, duration_s))
        for unit in baseline_rates[0]:
            slowdowns = [
                1 - loaded[unit] / baseline[unit]
                for baseline, loaded in zip(baseline_rates, loaded_rates, strict=True)
            ]
            print(
                f"{median(rates[unit] for rates in baseline_rates):.1f} {unit} without viewers; "
                f"ten viewers cost {median(slowdowns):.1%} "
                f"(from {min(slowdowns):.1%} to {max(slowdowns):.1%})"
            )
        resident_mb = []
        with _run_viewers(daemon):
            for _ in range(5):
                time.sleep(duration_s)
                resident_mb.append(f"{daemon.read_usage().resident_mb:.0f}")
        print(f"resident MB with viewers, every {duration_s:g} s: {', '.join(resident_mb)}")
    finally:
        daemon.stop()


def main(views: bool = True, viewers: bool = True, rounds: int = 6, seconds: float = 3.5) -> None:
    """Measure the console's response times and its effect on inspection."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        if views:
            measure_view_latencies(Path(temporary_directory))
        if viewers:
            measure_viewer_cost(Path(temporary_directory), rounds, seconds)
    print(f"machine: {describe_machine()}")


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
