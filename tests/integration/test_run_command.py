"""`edge-inspect run` and `demo`, as processes."""

import fcntl
import os
import resource
import shutil
import signal
import socket
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edge.capture.images import read_image
from edge.inference.bundle import SHIPPED_BUNDLES_DIRECTORY
from tests.support.commands import inspect_source, run_command, run_failing_command
from tests.support.images import (
    make_defective_strip,
    make_scratched_strip,
    make_tiled_strip,
    save_frames,
    save_video,
    split_into_frames,
)
from tests.support.polling import wait_until
from tests.support.stored_records import get_event_keys, read_stored_events, read_stored_gaps


def assert_all_classes_have_matching_crops(data_dir, detector):
    events = read_stored_events(data_dir)
    assert {event["class"] for event in events} == set(detector.model.metadata.classes)
    crop_matches = [
        detector.classes.index(event["class"])
        in detector.detect_image(read_image(data_dir / event["crop"])).class_ids
        for event in events
    ]
    assert np.mean(crop_matches) > 0.85


def count_gap_rows(gaps):
    return sum(gap["end_row"] - gap["start_row"] for gap in gaps)


def test_run_finds_all_classes_in_directory_of_real_images(real_data, tmp_path, detector):
    result = inspect_source(real_data / "neu-det/val/images", tmp_path)
    assert "in line mode" in result.stderr
    assert "inspected 7.2 Mpx" in result.stdout
    assert f"Events: {len(read_stored_events(tmp_path))} " in result.stdout
    assert_all_classes_have_matching_crops(tmp_path, detector)


def test_run_finds_all_classes_in_video_of_wide_real_strip(real_data, tmp_path, detector):
    frames = split_into_frames(make_tiled_strip(real_data / "neu-det/val/images", 10), 300)
    inspect_source(save_video(tmp_path / "a.mkv", frames), tmp_path / "data", "--mode", "line")
    assert_all_classes_have_matching_crops(tmp_path / "data", detector)


def test_run_gives_same_events_for_directory_and_16_bit_video(tmp_path):
    strip = make_defective_strip(3000, 1001)
    directory = save_frames(tmp_path / "frames", split_into_frames(strip, 333))
    video = save_video(tmp_path / "v.mkv", split_into_frames(strip.astype(np.uint16) << 4, 100))
    inspect_source(directory, tmp_path / "from-directory")
    inspect_source(video, tmp_path / "from-video", "--mode", "line", "--bit-depth", 12)
    directory_events = read_stored_events(tmp_path / "from-directory")
    video_events = read_stored_events(tmp_path / "from-video")
    assert len(directory_events) >= 10
    assert get_event_keys(directory_events) == get_event_keys(video_events)


def test_run_stores_one_event_per_defect_for_compressed_video(tmp_path):
    strip = make_scratched_strip(1200, 500, 250)
    views = [strip[top_row : top_row + 480] for top_row in range(0, 720, 24)]
    video = save_video(tmp_path / "a.mp4", views, "-crf", 20, "-pix_fmt", "yuv420p")
    assert "in area mode" in inspect_source(video, tmp_path / "data").stderr
    [event] = read_stored_events(tmp_path / "data")
    assert event["box_px"] == pytest.approx((200, 500, 220, 750), abs=30)


def test_run_records_gap_for_unreadable_image_and_continues(tmp_path):
    directory = save_frames(tmp_path / "frames", [make_scratched_strip(400, 100, 200)] * 3)
    (directory / "frame1.png").write_text("not an image")
    result = inspect_source(directory, tmp_path / "data")
    assert "frame1.png" in result.stderr
    assert "Gaps: 1" in result.stdout
    assert len(read_stored_events(tmp_path / "data")) == 2
    gap_listing = run_command("edge-inspect", "gaps", "--data-dir", tmp_path / "data")
    assert "unreadable" in gap_listing.stdout


def test_sigterm_inspects_buffered_rows(tmp_path, start_daemon):
    """The rows do not fill a band, and `max_wait_s` is too long for a partial band."""
    (tmp_path / "site.toml").write_text("[[cameras]]\nmax_wait_s = 1000")
    source = "gst:fdsrc ! rawvideoparse format=gray8 width=512 height=100"
    options = "--config", tmp_path / "site.toml", "--source", source
    daemon = start_daemon("run", *options, stdin=subprocess.PIPE)
    daemon.process.stdin.write(make_scratched_strip(1400, 1100, 250).tobytes())
    daemon.process.stdin.flush()
    wait_until(lambda: fcntl.ioctl(daemon.process.stdin, termios.FIONREAD, bytes(4)) == bytes(4))
    assert read_stored_events(daemon.data_dir) == []
    assert daemon.stop() == 0
    [event] = read_stored_events(daemon.data_dir)
    assert (event["class"], event["state"]) == ("scratches", "closed")


def test_run_accounts_for_every_row_under_overload(tmp_path):
    frame_count, width_px, frame_rows = 150, 4096, 1024
    caps = f"video/x-raw,format=GRAY8,width={width_px},height={frame_rows},framerate=1000/1"
    source = f"gst:videotestsrc is-live=true pattern=black num-buffers={frame_count} ! {caps}"
    result = inspect_source(source, tmp_path)
    gaps = read_stored_gaps(tmp_path)
    assert {gap["cause"] for gap in gaps} == {"dropped", "dark"}
    assert count_gap_rows(gaps) == frame_count * frame_rows
    dropped_row_count = count_gap_rows(gap for gap in gaps if gap["cause"] == "dropped")
    inspected_mpx = (frame_count * frame_rows - dropped_row_count) * width_px / 1e6
    assert f"inspected {inspected_mpx:.1f} Mpx" in result.stdout


def test_daemon_is_unhealthy_while_source_sends_no_frames(tmp_path, start_daemon):
    (tmp_path / "site.toml").write_text("[[cameras]]\ntimeout_s = 2")
    source = "gst:fdsrc ! rawvideoparse format=gray8 width=64 height=64"
    options = "--config", tmp_path / "site.toml", "--source", source
    daemon = start_daemon("run", *options, stdin=subprocess.PIPE)
    assert not daemon.is_healthy()
    daemon.process.stdin.write(make_defective_strip(64, 64).tobytes())
    daemon.process.stdin.flush()
    wait_until(daemon.is_healthy)
    wait_until(lambda: not daemon.is_healthy())
    assert "no frame" in daemon.get_status()["reason"]


def test_daemon_notifies_systemd_of_start_progress_and_stop(start_daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as fake_systemd:
        socket_name = f"edge-inspect-test-{os.getpid()}"
        fake_systemd.bind(f"\0{socket_name}")
        fake_systemd.settimeout(30)
        # The socket is read during the start, since its queue holds only ten notifications.
        environment = {"NOTIFY_SOCKET": f"@{socket_name}"}
        with ThreadPoolExecutor(1) as executor:
            start = executor.submit(start_daemon, "run", "--source", "sim", env=environment)
            while (message := fake_systemd.recv(999)) != b"READY=1":
                assert message.startswith(b"EXTEND_TIMEOUT_USEC=")
        daemon = start.result()
        assert fake_systemd.recv(999).startswith(b"WATCHDOG=1\nSTATUS=")
        daemon.process.send_signal(signal.SIGINT)
        wait_until(lambda: fake_systemd.recv(999) == b"STOPPING=1")
    assert daemon.process.wait(30) == 0


def test_demo_keeps_console_open_after_recording_ends(tmp_path, start_daemon):
    directory = save_frames(tmp_path / "frames", [make_scratched_strip(400, 100, 200)])
    daemon = start_daemon("demo", "--source", directory)
    wait_until(lambda: daemon.get_status()["state"] == "finished")
    assert len(wait_until(lambda: daemon.http.get("/api/events").json())) == 1
    assert daemon.stop() == 0


def test_full_disk_stops_replay_and_leaves_events_complete(start_daemon):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    daemon = start_daemon("run", "--source", "sim:rows=9000000", preexec_fn=limit_file_size)
    assert daemon.process.wait(120) == 1
    assert daemon.log.splitlines()[-1].startswith("error: cannot write to the data directory")
    assert "Traceback" not in daemon.log
    events = read_stored_events(daemon.data_dir)
    assert events
    assert all((daemon.data_dir / event["crop"]).exists() for event in events)


class TestRunReportsBadInputInOneLine:
    @pytest.fixture
    def get_error(self, tmp_path):
        defaults = "--source", "sim", "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0"
        return lambda *arguments, **options: run_failing_command(
            "edge-inspect", "run", *defaults, *arguments, **options
        )

    def test_missing_source(self, get_error, tmp_path):
        assert "'/no/where' does not exist: give a directory" in get_error("--source", "/no/where")
        assert not (tmp_path / "data").exists()

    def test_directory_without_readable_image(self, get_error, tmp_path):
        (tmp_path / "a.png").touch()
        assert "a.png is damaged" in get_error("--source", tmp_path)

    def test_unknown_config_key(self, get_error, tmp_path):
        (tmp_path / "site.toml").write_text("[model]\nbundel = 'x'")
        assert "did you mean 'bundle'" in get_error("--config", tmp_path / "site.toml")

    def test_corrupt_model(self, get_error, tmp_path):
        directory = shutil.copytree(SHIPPED_BUNDLES_DIRECTORY / "strip-net", tmp_path / "net")
        (directory / "model.onnx").write_bytes(b"x")
        assert "model.onnx is corrupt" in get_error("--model", directory)

    def test_port_in_use(self, get_error):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            error = get_error("--listen", f"127.0.0.1:{listener.getsockname()[1]}")
        assert "already in use" in error
        assert "--listen" in error

    def test_unwritable_data_directory(self, get_error):
        assert "cannot write to the data directory /proc/x" in get_error("--data-dir", "/proc/x")

    def test_missing_gstreamer(self, get_error, tmp_path):
        no_plugins = {"GST_PLUGIN_SYSTEM_PATH_1_0": "", "GST_REGISTRY": str(tmp_path / "registry")}
        assert "run sudo apt-get install" in get_error(env=os.environ | no_plugins)
        (tmp_path / "gi.py").write_text("raise ImportError('no libgirepository')")
        no_bindings = {"PYTHONPATH": str(tmp_path)}
        assert "run sudo apt-get install" in get_error(env=os.environ | no_bindings)
