"""Helpers that run the daemon as a subprocess and measure its resource usage."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from edge.common.errors import UserError

READY_LOG_PREFIX = "open "
START_LOG_PREFIX = "inspecting "
SUMMARY_LOG_PREFIX = "Coil "
_PROXYLESS_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ResourceUsage(NamedTuple):
    """A process's current memory, thread and file descriptor counts, and total CPU time."""

    resident_mb: float
    peak_mb: float
    thread_count: int
    descriptor_count: int
    cpu_s: float


class LogLine(NamedTuple):
    """One line of the daemon's output, with the monotonic time at which it was read."""

    timestamp: float
    text: str


def wait_until(condition: Callable[[], object], description: str, timeout_s: float = 120) -> None:
    """Poll until `condition` is true. `description` completes the phrase "waiting for"."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise UserError(f"timed out after {timeout_s:g} s waiting for {description}")
        time.sleep(0.01)


def find_free_port(socket_type: socket.SocketKind = socket.SOCK_STREAM) -> int:
    """Return a loopback port that is currently unused."""
    with socket.socket(type=socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def get_executable_path(command_name: str) -> str:
    """Return the path of a command that is installed beside the running Python."""
    return str(Path(sys.executable).with_name(command_name))


def read_resource_usage(pid: int) -> ResourceUsage:
    """Read a process's resource usage from /proc."""
    process_directory = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(\w+):\s*(\d+)", (process_directory / "status").read_text()))
    # The fields start after the command name, which may itself contain spaces.
    stat_fields = (process_directory / "stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = int(stat_fields[11]), int(stat_fields[12])
    return ResourceUsage(
        resident_mb=int(status.get("VmRSS", 0)) * 1024 / 1e6,
        peak_mb=int(status.get("VmHWM", 0)) * 1024 / 1e6,
        thread_count=int(status["Threads"]),
        descriptor_count=len(list((process_directory / "fd").iterdir())),
        cpu_s=(user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK"),
    )


def describe_machine() -> str:
    """Return the CPU model and the number of cores available to this process."""
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{match[1] if match else os.uname().machine}, {len(os.sched_getaffinity(0))} cores"


class DaemonProcess:
    """An `edge-inspect run` subprocess. The constructor returns once its console is listening.

    Attributes:
        process: The subprocess.
        url: The console's URL, with a trailing slash.
        start_time: The monotonic time at which the process was started.
        log_lines: The process's output so far.
        initial_usage: The resource usage when inspection started.
        final_usage: The resource usage when the daemon printed its summary.
    """

    def __init__(self, data_dir: Path, *options: str) -> None:
        command = [get_executable_path("edge-inspect"), "run", *options]
        command += ["--data-dir", str(data_dir), "--listen", "127.0.0.1:0"]
        self.start_time = time.monotonic()
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )
        self.log_lines: list[LogLine] = []
        self.initial_usage = self.final_usage = self.read_usage()
        self._log_reader = threading.Thread(target=self._read_log, daemon=True)
        self._log_reader.start()
        wait_until(
            lambda: self.find_log_line(READY_LOG_PREFIX) or not self._log_reader.is_alive(),
            "the daemon to start",
        )
        if not (ready_line := self.find_log_line(READY_LOG_PREFIX)):
            raise UserError(f"the daemon failed to start: {self.log_lines[-1].text}")
        self.url = ready_line.text.split()[1]

    def find_log_line(self, prefix: str) -> LogLine | None:
        """Return the first log line that starts with `prefix`, if there is one."""
        return next((line for line in self.log_lines if line.text.startswith(prefix)), None)

    def request_json(self, path: str, body: object = None) -> Any:
        """Send a GET, or a POST if there is a body, and return the response even for an error."""
        payload = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, payload, {"Content-Type": "application/json"}
        )
        try:
            with _PROXYLESS_OPENER.open(request, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            return json.load(error)

    def read_inspected_pixel_count(self) -> int:
        """Return the number of pixels that the daemon has inspected so far."""
        return int(self.request_json("api/status")["inspected_px"])

    def start_overlay_viewer(self) -> None:
        """Start a thread that reads and discards the overlay stream until the daemon exits."""

        def read_stream() -> None:
            url = f"{self.url}stream.mjpg"
            with contextlib.suppress(OSError), _PROXYLESS_OPENER.open(url) as stream:
                while stream.read(1 << 16):
                    pass

        threading.Thread(target=read_stream, daemon=True).start()

    def read_usage(self) -> ResourceUsage:
        return read_resource_usage(self.process.pid)

    def wait_for_exit(self) -> None:
        """Wait for the process to exit, and raise `UserError` if it failed."""
        self._log_reader.join()
        if exit_code := self.process.wait():
            raise UserError(f"the daemon exited with code {exit_code}: {self.log_lines[-1].text}")

    def stop(self) -> None:
        """Send SIGTERM, and wait for a clean exit."""
        self.process.terminate()
        self.wait_for_exit()

    def _read_log(self) -> None:
        for line in self.process.stdout or ():
            self.log_lines.append(LogLine(time.monotonic(), line.strip()))
            with contextlib.suppress(OSError):
                if line.startswith(START_LOG_PREFIX):
                    self.initial_usage = self.read_usage()
                elif line.startswith(SUMMARY_LOG_PREFIX):
                    self.final_usage = self.read_usage()
