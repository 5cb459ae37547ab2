"""Tracing of a command's network calls with strace, including C libraries and child processes."""

import os
import re
import subprocess

from tests.support.commands import run_successful_command

_TELEMETRY_OPT_OUT_VARIABLES = ("CI", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT")
_NETWORK_CALL_PATTERN = re.compile(
    r"(connect|send\w+)\(.*(AF_INET|resolve)|/etc/(hosts|resolv\.conf)"
)


def trace_network_calls(tmp_path, program_name, *arguments):
    """Run a command, and return the strace lines of its connections, datagrams and name lookups.

    The command's home directory is `tmp_path/home`, and telemetry opt-outs are not inherited.
    """
    home_directory = tmp_path / "home"
    home_directory.mkdir(exist_ok=True)
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in _TELEMETRY_OPT_OUT_VARIABLES and "XDG_" not in name
    }
    environment["HOME"] = str(home_directory)
    trace_path = tmp_path / "trace"
    prefix = ["strace", "-f", "--seccomp-bpf", "-o", trace_path, "-e", "trace=%network,openat"]
    # Where possible, use an empty network namespace, so that no traced call can succeed.
    if subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode == 0:
        prefix = ["unshare", "-rn", *prefix]
    run_successful_command(program_name, *arguments, prefix=prefix, env=environment)
    trace_lines = trace_path.read_text(errors="replace").splitlines()
    return list(filter(_NETWORK_CALL_PATTERN.search, trace_lines))
