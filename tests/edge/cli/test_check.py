"""End-to-end tests of `edge-inspect check`."""

import socket

import numpy as np
import pytest
from PIL import Image

from edge.capture.simulator import Simulator
from tests.support.commands import parse_json_lines, run_command, run_failing_command
from tests.support.images import save_frames
from tests.support.polling import wait_until


def write_config(directory, text="", listen="127.0.0.1:0"):
    config_path = directory / "site.toml"
    config_path.write_text(f'data_dir = "data"\nconsole.listen = "{listen}"\n{text}')
    return config_path


def run_check_command(config_path, *options):
    """Return the exit status, and the report as (outcome, subject, detail) tuples."""
    result = run_command(
        "edge-inspect", "check", "--config", config_path, "--format", "json", *options
    )
    assert not result.stderr
    return result.returncode, [tuple(record.values()) for record in parse_json_lines(result)]


def get_details(report, outcome, subject):
    return " ".join(detail for *key, detail in report if key == [outcome, subject])


def test_check_measures_camera_and_fails_excessive_line_speed(tmp_path):
    image = Simulator(width_px=640, margin_px=70).rows(0, 1024)  # The strip is 500 px wide.
    save_frames(tmp_path / "frames", [image[:512], image[512:]])
    camera_table = '[[cameras]]\nname = "../top"\nsource = "frames"\nrow_pitch_mm = 0.01\n'
    config_path = write_config(tmp_path, f"{camera_table}[line]\ntop_speed_m_min = 3000")
    exit_status, report = run_check_command(config_path, "--strip-width-mm", 1250)
    assert np.array_equal(Image.open(tmp_path / "data/check/..%2Ftop.png"), image)
    assert "brightness 1" in get_details(report, "ok", "../top")
    mm_per_px = float(get_details(report, "note", "../top").partition("mm_per_px = ")[2])
    assert mm_per_px == pytest.approx(2.5, rel=0.01)
    assert "produce 3200.0 Mpx/s at 3000 m/min" in get_details(report, "FAIL", "speed")
    assert exit_status == 1
    assert [subject for outcome, subject, _ in report if outcome == "FAIL"] == ["speed"]


def test_check_exits_3_when_only_camera_source_is_missing(tmp_path):
    exit_status, report = run_check_command(write_config(tmp_path))
    assert exit_status == 3
    assert [outcome for outcome, *_ in report] == ["ok", "ok", "ok", "to do"]


def test_check_reports_every_failure(tmp_path):
    (tmp_path / "data").write_text("a file")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket() as non_listening_socket,
    ):
        non_listening_socket.bind(("127.0.0.1", 0))
        invalid_settings = f"""
            model.bundle = "strip-nte"
            modbus.listen = "192.0.2.1:5020"
            mqtt = {{ host = "127.0.0.1", port = {non_listening_socket.getsockname()[1]} }}
            cameras = [{{ source = "absent" }}]"""
        address_in_use = f"127.0.0.1:{listener.getsockname()[1]}"
        config_path = write_config(tmp_path, invalid_settings, address_in_use)
        exit_status, report = run_check_command(config_path)
    assert exit_status == 1
    for subject, expected_advice in [
        ("model", "did you mean 'strip-net'"),
        ("disk", "check the path"),
        ("console", "stop the program that is using that port"),
        ("modbus", "one of this appliance's addresses"),
        ("mqtt", "refused"),
        ("camera", "does not exist"),
    ]:
        assert expected_advice in get_details(report, "FAIL", subject)


def test_check_and_bench_do_not_disturb_running_daemon(tmp_path, start_daemon):
    daemon = start_daemon("run", "--source", "sim")
    wait_until(daemon.is_healthy)
    daemon_address = daemon.url.split("/")[2]
    config_path = write_config(tmp_path, '[[cameras]]\nsource = "sim"', daemon_address)
    exit_status, report = run_check_command(config_path)
    assert (exit_status, get_details(report, "ok", "daemon")) == (0, "inspecting")
    assert "systemctl stop" in get_details(report, "note", "cameras")
    error_line = run_failing_command("edge-inspect", "bench", "--config", config_path)
    assert "would slow down its inspection" in error_line
