import subprocess
import sys

import pytest

from benchmarks.running import find_free_port
from tests.support.commands import REPOSITORY_ROOT, run_failing_command
from tests.support.images import make_defective_strip, save_frames
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_events, read_stored_gaps


@pytest.fixture(name="port")
def find_free_port_fixture():
    return find_free_port()


@pytest.fixture
def start_fake_camera(tmp_path, port):
    image_path = save_frames(tmp_path / "view", [make_defective_strip(480, 640)]) / "frame0.png"
    pipeline = (
        f"filesrc location={image_path} ! pngdec ! imagefreeze is-live=true "
        "! video/x-raw,framerate=10/1 ! videoconvert ! video/x-raw,format=I420 "
        "! jpegenc quality=95 ! rtpjpegpay"
    )
    script_path = REPOSITORY_ROOT / "benchmarks/fake_rtsp_camera.py"
    processes = []

    def start_process():
        command = [sys.executable, script_path, str(port), pipeline]
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        processes.append(process)
        assert process.stdout.readline() == b"ready\n"
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.communicate()


def test_daemon_records_gap_and_reconnects_after_camera_restart(
    start_fake_camera, start_daemon, port
):
    camera_process = start_fake_camera()
    daemon = start_daemon("run", "--source", f"rtsp://me:s3cret@127.0.0.1:{port}/strip")
    assert "in area mode" in daemon.log.splitlines()[0]
    wait_until(lambda: daemon.get_status()["inspected_px"] > 15 * 640 * 480)
    assert len(read_stored_events(daemon.data_dir)) == 1

    camera_process.kill()
    wait_until(lambda: not daemon.is_healthy())
    start_fake_camera()
    wait_until(daemon.is_healthy)
    assert daemon.stop() == 0
    gaps = read_stored_gaps(daemon.data_dir)
    assert [gap["cause"] for gap in gaps] == ["camera_lost"]
    assert "s3cret" not in daemon.log + str(gaps)


def test_unreachable_camera_gives_one_error_line_without_password(tmp_path, port):
    source = f"rtsp://me:s3cret@127.0.0.1:{port}/strip"
    options = "--source", source, "--data-dir", tmp_path, "--listen", "127.0.0.1:0"
    error_line = run_failing_command("edge-inspect", "run", *options)
    assert f"rtsp://127.0.0.1:{port}" in error_line
    assert "s3cret" not in error_line
