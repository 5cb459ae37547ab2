"""Clients for the product's commands, protocols and files."""

import json
import os
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client

REPOSITORY_ROOT = Path(__file__).parents[2]
FIXTURE_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures"
DATA_DIRECTORY_FIXTURE = FIXTURE_DIRECTORY / "data-directory-2"
RECORDING_FIXTURE = FIXTURE_DIRECTORY / "recording-1"
CHECKPOINT_FIXTURE = FIXTURE_DIRECTORY / "checkpoint-1/checkpoint.safetensors"
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
TIMEOUT_S = 180


def build_command(program, *arguments):
    return [str(Path(sys.executable).parent / program), *map(str, arguments)]


def build_environment():
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("EDGE_INSPECT_")
    }
    return environment | {"SUDO_USER": "engineer", "COLUMNS": "80", "TZ": "UTC"}


def run_command(program, *arguments, check=True):
    result = subprocess.run(
        build_command(program, *arguments),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        env=build_environment(),
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def run_inspect(*arguments):
    """Run `edge-inspect` and return its standard output."""
    return run_command("edge-inspect", *arguments).stdout


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def list_records(command, data_directory, *options):
    output = run_inspect(command, "--data-dir", data_directory, "--format", "json", *options)
    return parse_json_lines(output)


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def query_store(data_directory, query):
    with closing(sqlite3.connect(data_directory / "events.db", timeout=TIMEOUT_S)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(query)]


def describe_npz(path):
    """Return the dtype kind and rank of each array."""
    with np.load(path) as arrays:
        return {name: f"{arrays[name].dtype.kind} rank {arrays[name].ndim}" for name in arrays}


def read_safetensors(path):
    """Return the parsed header and the tensor bytes."""
    content = path.read_bytes()
    header_end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:header_end]), content[header_end:]


def describe_tensors(path):
    header, _ = read_safetensors(path)
    names = sorted(header.keys() - {"__metadata__"})
    return {name: f"{header[name]['dtype']} {header[name]['shape']}" for name in names}


def wait_until(predicate):
    """Poll `predicate` and return its first truthy result."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"the predicate was still false after {TIMEOUT_S} s"
        time.sleep(0.1)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def reserve_closed_port():
    """Yield a loopback port that is bound but refuses connections."""
    with socket.socket() as reservation:
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


@contextmanager
def start_process(command, log_path):
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            command, stdout=log_file, stderr=log_file, env=build_environment()
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
            process.wait()


def wait_for_port(process, port, log_path):
    def is_listening():
        assert process.poll() is None, log_path.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening)


class ApiClient(httpx.Client):
    def get_json(self, path):
        response = self.get(path)
        assert response.status_code == 200, f"GET {path}: {response.text}"
        return response.json()

    def post_json(self, path, body=None, expected_status=200):
        response = self.post(path, json=body)
        assert response.status_code == expected_status, f"POST {path}: {response.text}"
        return response.json() if response.content else None


@contextmanager
def start_daemon(config_path):
    """Run the daemon, and yield a client of its HTTP API."""
    port, log_path = find_free_port(), config_path.with_suffix(".log")
    options = "--config", config_path, "--listen", f"127.0.0.1:{port}"
    with start_process(build_command("edge-inspect", "run", *options), log_path) as process:
        wait_for_port(process, port, log_path)
        with ApiClient(
            base_url=f"http://127.0.0.1:{port}",
            headers={"X-Person": "Shift%20B", "Connection": "close"},
            timeout=TIMEOUT_S,
            trust_env=False,
        ) as client:
            client.get("/healthz")
            yield client


@contextmanager
def start_broker(directory):
    """Run Mosquitto on loopback. Yield its port and the growing list of received messages."""
    port, config_path = find_free_port(), directory / "mosquitto.conf"
    config_path.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    log_path, messages, subscribed = directory / "mosquitto.log", [], threading.Event()
    with start_process([MOSQUITTO, "-c", str(config_path)], log_path) as process:
        wait_for_port(process, port, log_path)
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _userdata, message: messages.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", port, keepalive=600)
        client.subscribe("#", qos=1)
        client.loop_start()
        try:
            assert subscribed.wait(TIMEOUT_S)
            yield port, messages
        finally:
            client.disconnect()
            client.loop_stop()


def get_payloads(messages, topic_suffix):
    return [
        json.loads(message.payload)
        for message in list(messages)
        if message.topic == f"edge-inspect/line-1/{topic_suffix}"
    ]


def send_modbus_request(port, request):
    """Send one protocol data unit, and return that of the response."""
    with socket.create_connection(("127.0.0.1", port), TIMEOUT_S) as connection:
        connection.sendall(struct.pack(">HHHB", 1, 0, len(request) + 1, 1) + request)
        with connection.makefile("rb") as stream:
            _, _, length, _ = struct.unpack(">HHHB", stream.read(7))
            return stream.read(length - 1)


def read_registers(port, address, layout):
    """Read holding registers and unpack them by the big-endian `struct` format `layout`."""
    count = struct.calcsize(f">{layout}") // 2
    response = send_modbus_request(port, struct.pack(">BHH", 3, address, count))
    values = struct.unpack(f">{layout}", response[2:])
    return [value.rstrip(b"\0").decode() if isinstance(value, bytes) else value for value in values]


def write_registers(port, address, layout, *values):
    content = struct.pack(f">{layout}", *values)
    header = struct.pack(">BHHB", 16, address, len(content) // 2, len(content))
    assert send_modbus_request(port, header + content) == header[:5]
