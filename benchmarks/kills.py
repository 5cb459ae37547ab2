"""Crash recovery: `python -m benchmarks.kills`.

It kills a busy daemon repeatedly, and fails if any data is lost.
"""

import random
import tempfile
import time
from contextlib import closing
from pathlib import Path

import typer

from benchmarks.broker import RecordingBroker
from benchmarks.running import DaemonProcess, wait_until
from benchmarks.store_checks import check_store_integrity, read_event_ids
from edge.common.cli import run_command
from edge.common.errors import UserError
from edge.store.reader import RecordFilter, read_coils, read_events, read_gaps

_CAMERA_CONFIG = """
[[cameras]]
source = "sim:width=2048,rows_per_s=12000"
mm_per_px = 1
row_pitch_mm = 1
"""
_ROUNDS_PER_COIL = 4


def run_kill_rounds(directory: Path, round_count: int, seed: int = 0) -> str:
    """Start and kill the daemon `round_count` times, checking the store after each kill.

    Returns:
        A one-line summary.

    Raises:
        UserError: If an event is lost, or if the kills did not each leave one gap.
    """
    rng = random.Random(seed)
    data_dir, config_path = directory / "data", directory / "site.toml"
    listed_ids: set[int] = set()
    last_event_id = 0
    with closing(RecordingBroker(directory)) as broker:
        config_path.write_text(broker.config_section + _CAMERA_CONFIG)
        for round_index in range(round_count):
            daemon = DaemonProcess(data_dir, "--config", str(config_path))
            try:
                if round_index % _ROUNDS_PER_COIL == 0:
                    _start_coil(daemon, data_dir, f"K{round_index}")
                # Each run must store something, so that each outage is a separate gap.
                _wait_for_event_after(data_dir, last_event_id + 5)
                time.sleep(rng.uniform(0, 0.8))
                listed_ids |= {event["id"] for event in daemon.request_json("api/events")}
                time.sleep(rng.uniform(0, 0.05))
            finally:
                daemon.process.kill()
                daemon.process.wait()
            reported_ids = listed_ids | set(broker.event_states)
            last_event_id = check_store_integrity(data_dir, reported_ids, last_event_id)

        # A final run that ends cleanly publishes what is left in the outbox.
        daemon = DaemonProcess(data_dir, "--config", str(config_path))
        try:
            _wait_for_event_after(data_dir, last_event_id)
        finally:
            daemon.stop()
        stored_ids = read_event_ids(data_dir)
        broker.wait_for_events(stored_ids)

    gap_count = sum(gap["cause"] == "restart" for gap in read_gaps(data_dir, RecordFilter()))
    if gap_count != round_count:
        raise UserError(f"{round_count} kills left {gap_count} restart gaps; expected one per kill")
    return (
        f"{round_count} kills, {gap_count} gaps; {len(stored_ids)} events, "
        "each stored and published"
    )


def _start_coil(daemon: DaemonProcess, data_dir: Path, coil_name: str) -> None:
    daemon.request_json("api/line", {"coil": coil_name})
    wait_until(
        lambda: any(read_coils(data_dir, RecordFilter(coil_name=coil_name))),
        f"coil {coil_name} to be stored",
    )


def _wait_for_event_after(data_dir: Path, event_id: int) -> None:
    wait_until(
        lambda: any(
            event["id"] > event_id for event in read_events(data_dir, RecordFilter(limit=1))
        ),
        f"an event with an ID above {event_id}",
    )


def main(rounds: int = 100, seed: int = 0) -> None:
    """Kill the daemon at random times, and check that no reported event is lost."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        print(run_kill_rounds(Path(temporary_directory), rounds, seed))


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
