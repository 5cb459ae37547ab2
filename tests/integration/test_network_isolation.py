"""The daemon makes no network connections unless it is configured to."""

import pytest

from tests.support.stored_records import read_stored_events
from tests.support.syscall_tracing import trace_network_calls


@pytest.mark.parametrize(
    "script",
    [
        "import socket; socket.socket().connect_ex(('127.0.0.1', 0))",
        "import socket; socket.getaddrinfo('localhost', 1)",
    ],
)
def test_trace_network_calls_detects_connections_and_name_lookups(tmp_path, script):
    assert trace_network_calls(tmp_path, "python", "-c", script)


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_daemon_makes_no_outbound_network_calls(tmp_path, runtime):
    options = "--source", "sim:rows=6000", "--runtime", runtime, "--listen", "127.0.0.1:0"
    assert trace_network_calls(tmp_path, "edge-inspect", "run", *options) == []
    home_directory = tmp_path / "home"
    assert read_stored_events(home_directory / ".local/share/edge-inspect")
    # Runtime telemetry would also write a client id under the home directory.
    assert [path.name for path in (home_directory / ".cache").iterdir()] == ["gstreamer-1.0"]
    assert sorted(path.name for path in home_directory.iterdir()) == [".cache", ".local"]
