"""The daemon on a full disk, and backup of a running daemon."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from edge.capture.images import read_image
from tests.support.commands import (
    BIN_DIRECTORY,
    inspect_source,
    run_failing_command,
    run_successful_command,
)
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_events


@pytest.fixture
def mount_namespace_prefix():
    """The command prefix that runs a process in its own mount namespace."""
    prefix = "unshare", "-rm"
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("a small file system needs a mount namespace, which this system refuses")
    return prefix


def get_problems(daemon):
    return " ".join(daemon.http.get("/healthz").json()["problems"])


def get_events(daemon):
    return daemon.http.get("/api/events?last=1000").json()


def fill_disk(filler_path, remaining_bytes=0):
    """Extend a file until its file system has only `remaining_bytes` free."""
    stats = os.statvfs(filler_path.parent)
    with contextlib.suppress(OSError), filler_path.open("ab") as file:
        file.write(bytes(max(0, stats.f_bavail * stats.f_frsize - remaining_bytes)))


def wait_on_full_disk_until(filler_path, condition):
    """Wait for a condition while taking any space that retention frees."""

    def refill_and_check():
        fill_disk(filler_path)
        return condition()

    wait_until(refill_and_check)


def test_full_disk_deletes_old_crops_first_and_inspection_continues(
    start_daemon, tmp_path, mount_namespace_prefix
):
    (tmp_path / "data").mkdir()
    (tmp_path / "site.toml").write_text("alarms.defects = 'all'\nretention.min_free_mb = 2")
    mount_script = f'mount -t tmpfs -o size=40m small "{tmp_path}/data" && exec "$@"'
    options = "--config", tmp_path / "site.toml", "--source", "sim:rows_per_s=3000"
    prefix = [*mount_namespace_prefix, "sh", "-c", mount_script, "sh"]
    daemon = start_daemon("run", *options, prefix=prefix)
    filler_path = Path(f"/proc/{daemon.process.pid}/root{daemon.data_dir}/filler")
    wait_until(lambda: len(get_events(daemon)) > 10)

    fill_disk(filler_path, remaining_bytes=1_900_000)
    wait_until(lambda: get_events(daemon)[0]["crop"] is None)
    assert get_events(daemon)[0]["id"] <= 3

    wait_on_full_disk_until(
        filler_path,
        lambda: "disk is full" in get_problems(daemon) or "cannot" in get_problems(daemon),
    )
    initial_status = daemon.get_status()
    wait_on_full_disk_until(
        filler_path,
        lambda: daemon.get_status()["inspected_px"] > initial_status["inspected_px"] + 1e7,
    )
    assert daemon.get_status()["alarms"][-1]["number"] > initial_status["alarms"][-1]["number"]

    filler_path.unlink()
    wait_until(
        lambda: not get_problems(daemon) and any(event["crop"] for event in get_events(daemon))
    )
    for event in get_events(daemon):
        if event["crop"]:
            assert daemon.http.get(f"/{event['crop']}").status_code == 200
    assert get_events(daemon)[0]["id"] <= 3
    journal = daemon.http.get("/api/journal").json()
    assert any("ballast" in entry["detail"] for entry in journal)
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log


def test_store_opens_on_disk_filled_by_another_program(tmp_path, mount_namespace_prefix):
    command = f"{BIN_DIRECTORY}/edge-inspect run --data-dir {tmp_path} --listen 127.0.0.1:0"
    script = f"""
        mount -t tmpfs -o size=30m small {tmp_path} && cd {tmp_path} || exit
        {command} --source sim:rows=30000
        cat /dev/zero > filler
        {command} --source sim:rows=2048
    """
    result = subprocess.run(
        [*mount_namespace_prefix, "sh", "-c", script], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.count("Events:")) == (0, 2), result.stderr


def test_backup_of_running_daemon_can_be_restored(start_daemon, tmp_path):
    backup_directory = tmp_path / "backup"
    daemon = start_daemon("run", "--source", "sim:rows_per_s=3000")
    wait_until(lambda: len(get_events(daemon)) > 5)
    closed_event_ids = {event["id"] for event in get_events(daemon) if event["state"] == "closed"}
    (daemon.data_dir / "models/notes").mkdir(parents=True)
    (daemon.data_dir / "models/notes/a.txt").write_text("content")
    command = "edge-inspect", "backup", "--data-dir", daemon.data_dir, "--out", backup_directory
    run_successful_command(*command)
    assert "not empty" in run_failing_command(*command)
    daemon.kill()

    backup_events = read_stored_events(backup_directory)
    assert closed_event_ids <= {event["id"] for event in backup_events}
    assert all(read_image(backup_directory / event["crop"]).size for event in backup_events)
    assert (backup_directory / "models/notes/a.txt").read_text() == "content"
    inspect_source("sim:rows=2048", backup_directory)
    assert len(read_stored_events(backup_directory)) > len(backup_events)


def test_alarms_and_shelvings_survive_kill(start_daemon, tmp_path):
    (tmp_path / "site.toml").write_text("alarms.defects = 'all'")
    options = "run", "--config", tmp_path / "site.toml", "--source"
    daemon = start_daemon(*options, "sim:rows_per_s=3000")
    first_alarm = wait_until(lambda: daemon.get_status()["alarms"])[0]
    shelving = {"class": "scratches", "minutes": 30}
    daemon.http.post("/api/alarms/shelve", json=shelving).raise_for_status()
    wait_until(lambda: "shelve" in daemon.http.get("/api/journal").text)
    daemon.kill()

    status = start_daemon(*options, "sim:rows_per_s=1").get_status()
    assert status["alarms"][0] == first_alarm
    assert len(status["shelved"]) == 1
