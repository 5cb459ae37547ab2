"""Faults that an unattended daemon meets over months of operation."""

import os
import signal
import socket
import subprocess
import time

import numpy as np
import pytest

from benchmarks.kills import run_kill_rounds
from tests.support.commands import REPOSITORY_ROOT
from tests.support.fake_line import FakeLine
from tests.support.images import make_defective_strip
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_coils, read_stored_events, read_stored_gaps

SIMULATED_CAMERA = "[[cameras]]\nname = 'good'\nsource = 'sim:rows_per_s=2000'\nrow_pitch_mm = 1\n"


def write_config(directory, text):
    """Write a site config, and return the options that select it."""
    (directory / "site.toml").write_text(text)
    return "--config", directory / "site.toml"


def count_events(daemon):
    return len(read_stored_events(daemon.data_dir))


def test_camera_failure_does_not_stop_other_cameras(start_daemon, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        closed_port = listener.getsockname()[1]
    absent_camera = f"[[cameras]]\nname = 'absent'\nsource = 'rtsp://127.0.0.1:{closed_port}/a'\n"
    failing_source = "gst:videotestsrc num-buffers=9 ! identity error-after=8"
    broken_camera = f"[[cameras]]\nname = 'broken'\nsource = '{failing_source}'\n"
    daemon = start_daemon(
        "run", *write_config(tmp_path, absent_camera + broken_camera + SIMULATED_CAMERA)
    )
    wait_until(lambda: count_events(daemon) > 10)
    assert daemon.get_status()["reason"].startswith("absent: cannot read rtsp://127.0.0.1")
    assert daemon.stop() == 1
    gaps = read_stored_gaps(daemon.data_dir)
    assert {gap["camera"] for gap in gaps if gap["cause"] == "camera_lost"} == {"absent", "broken"}


def test_blocked_store_stops_watchdog_but_not_alarms(start_daemon, tmp_path):
    (tmp_path / "data/crops/000000").mkdir(parents=True)
    (tmp_path / "data/crops/000000/9.jpg").touch()
    os.mkfifo(tmp_path / "data/crops/000000/9.jpg.part")  # Opening a FIFO blocks forever.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as fake_systemd:
        socket_name = f"edge-inspect-hang-{os.getpid()}"
        fake_systemd.bind(f"\0{socket_name}")
        options = write_config(tmp_path, "alarms.defects = 'all'\n" + SIMULATED_CAMERA)
        daemon = start_daemon("run", *options, env={"NOTIFY_SOCKET": f"@{socket_name}"})
        fake_systemd.settimeout(5)
        with pytest.raises(TimeoutError):
            for _ in range(60):
                fake_systemd.recv(999)
    assert "has not responded" in str(daemon.http.get("/healthz").json()["problems"])
    assert daemon.get_status()["alarms"][-1]["event"] > 15
    assert count_events(daemon) < 9


def test_wall_clock_step_moves_and_deletes_no_event(start_daemon, tmp_path):
    offset_path, library = tmp_path / "offset-days", tmp_path / "fake_clock.so"
    source = REPOSITORY_ROOT / "tests/support/fake_clock.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    daemon = start_daemon(
        "run",
        *write_config(tmp_path, "retention.record_days = 1\n" + SIMULATED_CAMERA),
        env={"LD_PRELOAD": str(library), "FAKE_CLOCK": str(offset_path)},
    )

    def count_events_in_year(year):
        return sum(event["time"][:4] == str(year) for event in read_stored_events(daemon.data_dir))

    for offset_days in (0, 3650, -3650):
        (tmp_path / "next-offset").write_text(str(offset_days))
        (tmp_path / "next-offset").replace(offset_path)
        year = time.gmtime(time.time() + 86_400 * offset_days).tm_year
        wait_until(lambda year=year: count_events_in_year(year) > 5)
        assert daemon.is_healthy()
    assert daemon.stop() == 0
    events = read_stored_events(daemon.data_dir)
    starts_m = np.array([event["start_m"] for event in events])
    assert starts_m[0] < 1.1
    assert -3 < np.diff(starts_m).min() <= np.diff(starts_m).max() < 4
    assert all(event["crop"] for event in events)
    assert not read_stored_gaps(daemon.data_dir)


def test_reload_loses_no_row_and_rejects_invalid_config(start_daemon, tmp_path):
    def reload_config(text, expected_log):
        write_config(tmp_path, text)
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: expected_log in daemon.log)

    def get_journal():
        return daemon.http.get("/api/journal").json()

    def get_classes(first_index=0):
        return {event["class"] for event in read_stored_events(daemon.data_dir)[first_index:]}

    camera = SIMULATED_CAMERA
    daemon = start_daemon("run", *write_config(tmp_path, camera))
    reload_config("model.thresholds.scratch = 1\n" + camera, "still run: a threshold is set")
    reload_config(camera + "[[products.default.rules]]\nclasses = ['dent']", "names 'dent'")
    reload_config(camera + "mm_per_px = 2", "a change to cameras needs a restart")
    assert "needs a restart" in str(daemon.http.get("/healthz").json()["problems"])
    wait_until(lambda: "patches" in get_classes())

    model = "model = { accepted = true, thresholds.patches = 1 }\n"
    rules = "[[products.default.rules]]\nclasses = ['scratches']\nverdict = 'reject'"
    reload_config(model + camera + rules, "reloaded")
    wait_until(lambda: get_journal()[-1]["action"] == "reload")
    actions = [entry["action"] for entry in get_journal() if entry["person"] == "SIGHUP"]
    assert actions == ["reload failed"] * 3 + ["reload"]
    first_new_index = count_events(daemon) + 12
    wait_until(lambda: count_events(daemon) > first_new_index + 15)
    assert daemon.stop() == 0
    assert "patches" not in get_classes(first_new_index)
    [coil] = read_stored_coils(daemon.data_dir)
    assert (coil["verdict"], coil["inspected_share"]) == ("reject", 1)


def test_detection_flood_is_limited_and_makes_coil_incomplete(model, tmp_path):
    products = {"default": {"rules": [{"classes": ["crazing"], "min_score": 1}]}}
    line = FakeLine(model, tmp_path, {}, model={"accepted": True}, products=products)
    line.detector.thresholds[:] = 1e-6
    for seed in range(0, 6144, 1024):
        line.push_frame(make_defective_strip(1024, 1024, seed=seed))
    assert "too many detections" in line.get_health().reason
    line.finish_run()
    [gap], [coil] = line.gaps, line.coils
    assert (gap["cause"], gap["start_row"], coil["verdict"]) == ("flood", 0, "incomplete")
    assert 0 < len(line.events) < 100


def test_ended_camera_stream_makes_later_coils_incomplete(start_daemon, tmp_path):
    ending_camera = "[[cameras]]\nname = 'ends'\nsource = 'sim:rows=512'\nface = 'bottom'\n"
    rules = "model.accepted = true\nproducts.default.rules = [{ min_score = 1 }]\n"
    daemon = start_daemon("run", *write_config(tmp_path, rules + ending_camera + SIMULATED_CAMERA))
    wait_until(lambda: daemon.get_status()["reason"] == "ends: the source has ended")
    assert not daemon.is_healthy()
    daemon.http.post("/api/line", json={"coil": "A"}).raise_for_status()
    wait_until(lambda: read_stored_coils(daemon.data_dir)[-1]["length_m"])
    daemon.http.post("/api/line", json={"end": True}).raise_for_status()
    wait_until(lambda: read_stored_coils(daemon.data_dir)[1]["verdict"])
    first_coil, second_coil = read_stored_coils(daemon.data_dir)[:2]
    assert (first_coil["verdict"], second_coil["verdict"]) == ("incomplete", "incomplete")
    assert second_coil["reasons"][0]["text"] == "camera ends saw none of it"


def test_stopping_replay_records_restart_gap(start_daemon):
    daemon = start_daemon("run", "--source", "sim:rows=900000000")
    wait_until(lambda: count_events(daemon))
    assert daemon.stop() == 0
    [gap] = read_stored_gaps(daemon.data_dir)
    assert (gap["cause"], gap["end_row"]) == ("restart", None)


def test_killed_daemon_loses_no_reported_event(tmp_path):
    """`python -m benchmarks.kills` runs the same check for a hundred rounds."""
    assert run_kill_rounds(tmp_path, 3).startswith("3 kills, 3 gaps")
