"""Controlling an `edge-inspect` daemon that runs as a child process."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.support.commands import BIN_DIRECTORY
from tests.support.polling import wait_until


class DaemonProcess:
    def __init__(
        self, *arguments, data_dir, port=0, bin_dir=BIN_DIRECTORY, env=None, prefix=(), **options
    ):
        self.data_dir = data_dir
        self._log_file = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        command_line = [*prefix, bin_dir / "edge-inspect", *arguments, "--data-dir", data_dir]
        command_line += ["--listen", f"127.0.0.1:{port}"]
        with Path(self._log_file.name).open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, command_line)),
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
                **options,
            )
        wait_until(lambda: "open http" in self.log or self.process.poll() is not None)
        assert "open http" in self.log, self.log
        self.url = re.search(r"open (http\S+)", self.log)[1]
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=30)

    @property
    def log(self):
        return Path(self._log_file.name).read_text()

    def get_status(self):
        return self.http.get("/api/status").json()

    def is_healthy(self):
        return self.http.get("/healthz").status_code == 200

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()
