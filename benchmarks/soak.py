"""A long run with injected faults: `python -m benchmarks.soak`.

It fails if a resource leaks, or if a row or an event is lost.
"""

import itertools
import signal
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import typer

from benchmarks.broker import RecordingBroker
from benchmarks.daemon import measure_replay
from benchmarks.running import DaemonProcess, ResourceUsage, describe_machine
from benchmarks.store_checks import check_row_coverage, check_store_integrity, read_event_ids
from benchmarks.strip_images import (
    SHEET_COUNT,
    CleanDirectoryOption,
    DefectDirectoryOption,
    make_live_source,
    make_strip,
    write_replay_frames,
)
from edge.common.cli import run_command
from edge.common.errors import UserError

_WIDTH_PX = 2048
_FRAME_ROWS = 1024
_TRIAL_FRAME_COUNT = 12 * SHEET_COUNT
_FAULT_INTERVAL_S = 20
_CHECKED_CROP_COUNT = 1000
_MAX_GROWTH = {"resident_mb": 25, "thread_count": 2, "descriptor_count": 6}
"""The permitted increase of each field of `ResourceUsage`."""
_CONFIG_TEMPLATE = """
model.accepted = true
products.default.rules = [{{ classes = ["scratches"], max_count = 30, per_m = 5 }}]
retention.crop_days = 0.003
{mqtt}
[[cameras]]
source = '''{source}'''
mm_per_px = 0.5
row_pitch_mm = 0.5
"""


class FaultInjector:
    """Injects faults into a running daemon. Each method returns once its fault has been cleared."""

    def __init__(self, daemon: DaemonProcess, broker: RecordingBroker, directory: Path) -> None:
        self._daemon = daemon
        self._broker = broker
        self._directory = directory

    def list_faults(self) -> list[Callable[[], None]]:
        return [
            self.suspend_daemon,
            self.restart_broker,
            self.stall_viewer,
            self.reload_invalid_config,
            self.darken_frame,
        ]

    def suspend_daemon(self) -> None:
        self._daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        self._daemon.process.send_signal(signal.SIGCONT)

    def restart_broker(self) -> None:
        self._broker.kill()
        time.sleep(5)
        self._broker.start()

    def stall_viewer(self) -> None:
        url = urlsplit(self._daemon.url)
        with socket.create_connection((url.hostname, url.port or 0)) as viewer_socket:
            viewer_socket.sendall(b"GET /stream.mjpg HTTP/1.1\r\nHost: localhost\r\n\r\n")
            time.sleep(10)

    def reload_invalid_config(self) -> None:
        config_path = self._directory / "site.toml"
        valid_config = config_path.read_text()
        for config_text in ("invalid" + valid_config, valid_config):
            config_path.write_text(config_text)
            self._daemon.process.send_signal(signal.SIGHUP)
            time.sleep(2)

    def darken_frame(self) -> None:
        """Replace one frame of the replay loop with a black one, as if the lamp had failed."""
        frame_path = self._directory / "7.raw"
        backup_path = self._directory / "backup"
        dark_path = self._directory / "dark"
        dark_path.write_bytes(bytes(_WIDTH_PX * _FRAME_ROWS))
        backup_path.hardlink_to(frame_path)
        dark_path.replace(frame_path)
        time.sleep(3)
        backup_path.replace(frame_path)


def check_resource_growth(usages: list[ResourceUsage]) -> str:
    """Compare the last quarter of the samples with the second, and return a summary."""
    quarter_length = max(1, len(usages) // 4)
    summaries = []
    for field_name, max_growth in _MAX_GROWTH.items():
        values = [getattr(usage, field_name) for usage in usages]
        early_median = median(values[quarter_length : 2 * quarter_length])
        late_median = median(values[-quarter_length:])
        summary = f"{field_name} from {early_median:.0f} to {late_median:.0f}"
        if late_median - early_median > max_growth:
            raise UserError(f"resource leak: {summary}; the permitted growth is {max_growth}")
        summaries.append(summary)
    return ", ".join(summaries)


def main(
    clean: CleanDirectoryOption,
    defects: DefectDirectoryOption,
    minutes: float = 30,
    load: float = 0.8,
) -> None:
    """Run the daemon at a fraction of its capacity, with a new coil and a fault every 20 s."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        data_dir, config_path = directory / "data", directory / "site.toml"
        source_template = write_replay_frames(
            directory, make_strip(clean, defects, _WIDTH_PX), _FRAME_ROWS
        )
        trial_source = source_template.format(count=_TRIAL_FRAME_COUNT)
        trial = measure_replay(directory / "trial", "--source", trial_source)
        frames_per_s = round(load * _TRIAL_FRAME_COUNT / trial.duration_s)
        frame_count = round(60 * minutes * frames_per_s)
        rate_mpx_s = frames_per_s * _WIDTH_PX * _FRAME_ROWS / 1e6
        print(f"{rate_mpx_s:.0f} Mpx/s on {describe_machine()}", flush=True)

        broker = stack.enter_context(closing(RecordingBroker(directory)))
        source = make_live_source(source_template.format(count=frame_count), frames_per_s)
        config_path.write_text(_CONFIG_TEMPLATE.format(mqtt=broker.config_section, source=source))
        daemon = DaemonProcess(data_dir, "--config", str(config_path))
        stack.callback(daemon.process.kill)
        daemon.start_overlay_viewer()
        daemon.start_overlay_viewer()

        fault_counts = Counter[str]()
        usages = []
        last_fault_time = time.monotonic() + 60 * minutes - 2 * _FAULT_INTERVAL_S
        for inject_fault in itertools.cycle(FaultInjector(daemon, broker, directory).list_faults()):
            if (start_time := time.monotonic()) > last_fault_time:
                break
            daemon.request_json("api/line", {"coil": f"S{fault_counts.total()}"})
            inject_fault()
            fault_counts[inject_fault.__name__] += 1
            time.sleep(max(0, start_time + _FAULT_INTERVAL_S - time.monotonic()))
            usages.append(daemon.read_usage())
        daemon.wait_for_exit()

        stored_ids = read_event_ids(data_dir)
        print(f"faults: {dict(fault_counts)}; {len(stored_ids)} events", flush=True)
        print(check_row_coverage(data_dir, frame_count * _FRAME_ROWS), flush=True)
        print(check_resource_growth(usages), flush=True)
        published_ids = set(broker.event_states)
        check_store_integrity(data_dir, published_ids, max(stored_ids) - _CHECKED_CROP_COUNT)
        broker.wait_for_events(stored_ids)
        print("the subscriber received every event")


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
