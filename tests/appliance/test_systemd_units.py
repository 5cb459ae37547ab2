"""Tests of the systemd units, with systemd-analyze and strace."""

import re

import pytest

from tests.appliance.staging import run_system_tool, write_file
from tests.support.commands import REPOSITORY_ROOT, run_successful_command

SERVICE_UNIT = (REPOSITORY_ROOT / "systemd/edge-inspect.service").read_text()


@pytest.mark.parametrize("platform", ["x86", "jetson"])
def test_units_pass_verification_and_security_analysis(tmp_path, platform):
    units = [
        write_file(
            tmp_path / unit.name, re.sub(r"ExecStart=\S+", "ExecStart=true", unit.read_text())
        )
        for unit in (REPOSITORY_ROOT / "systemd").glob("*.service")
    ]
    if platform == "jetson":
        write_file(
            tmp_path / "edge-inspect.service.d/a.conf",
            (REPOSITORY_ROOT / "systemd/jetson.conf").read_text(),
        )
    assert not run_system_tool("systemd-analyze", "verify", "--recursive-errors=no", *units).stderr
    service = tmp_path / "edge-inspect.service"
    report = run_system_tool("systemd-analyze", "security", "--offline=true", service).stdout
    assert float(re.search(r"Overall exposure level.*: ([\d.]+)", report)[1]) <= 2.5


def list_system_calls(group):
    names = set()
    for line in run_system_tool("systemd-analyze", "syscall-filter", group).stdout.splitlines()[1:]:
        name = line.strip()
        names |= list_system_calls(name) if name.startswith("@") else {name}
    return names


def test_service_allows_every_system_call_of_daemon(tmp_path):
    allowed_calls = list_system_calls(re.search("SystemCallFilter=(.*)", SERVICE_UNIT)[1])
    strace_prefix = "strace", "-f", "-c", "-U", "name", "-o", tmp_path / "calls"
    options = "--data-dir", tmp_path / "data", "--listen", "127.0.0.1:0"
    run_successful_command(
        "edge-inspect", "run", "--source", "sim:rows=1024", *options, prefix=strace_prefix
    )
    traced_calls = set(re.findall(r"^\w+", (tmp_path / "calls").read_text(), re.M)) - {
        "syscall",
        "total",
    }
    assert "listen" in traced_calls
    assert traced_calls - allowed_calls == set()
