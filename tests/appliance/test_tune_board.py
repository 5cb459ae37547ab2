"""Tests of the tune-board script, with fakes for NVIDIA's tools."""

import json
import os
import shutil

import pytest

from tests.appliance.staging import FIRMWARE_CONFIG_DIRECTORY, make_fake_jetson, write_file
from tests.support.commands import run_command
from tests.support.network_namespace import get_isolated_network_prefix

LIB_DIRECTORY = "usr/local/lib/edge-inspect"
FAKE_NVPMODEL = """
if [ "$1" = -q ]; then
    echo "NV Power Mode: $(sed -n "s/.*ID=$(cat mode) NAME=\\(.*\\) >/\\1/p" etc/nvpmodel.conf)"
elif [ ! -e needs-reboot ]; then
    echo "$2" >mode
elif read -r answer && [ "$answer" = yes ]; then
    touch rebooted
fi"""


def make_fake_board(root, profile, modes, overrides=""):
    make_fake_jetson(root)
    shutil.copytree(FIRMWARE_CONFIG_DIRECTORY / "system" / LIB_DIRECTORY, root / LIB_DIRECTORY)
    shutil.copy(
        FIRMWARE_CONFIG_DIRECTORY / f"profiles/{profile}.conf",
        root / LIB_DIRECTORY / "profile.conf",
    )
    write_file(root / "etc/edge-inspect/board.conf", overrides)
    mode_lines = (
        f"< POWER_MODEL ID={mode_id} NAME={name} >\n" for mode_id, name in enumerate(modes.split())
    )
    write_file(root / "etc/nvpmodel.conf", "".join(mode_lines))
    write_file(root / "etc/nvfancontrol.conf", "<FAN 1>\n\tFAN_DEFAULT_PROFILE quiet\n")
    write_file(root / "mode", "0")
    fake_tools = {"nvpmodel": FAKE_NVPMODEL, "jetson_clocks": "cp mode pinned", "systemctl": ""}
    for name, script in fake_tools.items():
        write_file(root / "fakes" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)


def run_tune_board(root, prefix=()):
    search_path = f"{root / 'fakes'}:{os.environ['PATH']}:/usr/sbin"
    return run_command(
        "tune-board",
        bin_dir=root / LIB_DIRECTORY,
        prefix=prefix,
        cwd=root,
        env={"PATH": search_path},
    )


@pytest.mark.parametrize(
    ("profile", "modes", "expected_mode_id"),
    [
        ("orin-nano", "15W 25W MAXN_SUPER 7W", "1"),
        ("orin-nano", "15W 7W", "0"),
        ("orin-nx", "MAXN 10W 15W 25W", "3"),
        ("agx-orin", "MAXN MODE_15W MODE_30W MODE_50W", "3"),
    ],
)
def test_tune_board_selects_power_mode_by_name_before_pinning_clocks(
    tmp_path, profile, modes, expected_mode_id
):
    make_fake_board(tmp_path, profile, modes)
    assert run_tune_board(tmp_path).returncode == 0
    assert (tmp_path / "pinned").read_text().strip() == expected_mode_id
    assert "\tFAN_DEFAULT_PROFILE cool\n" in (tmp_path / "etc/nvfancontrol.conf").read_text()


def test_tune_board_declines_reboot_for_power_mode(tmp_path):
    make_fake_board(tmp_path, "orin-nx", "15W 25W MAXN", "POWER_MODES=MAXN")
    (tmp_path / "needs-reboot").touch()
    result = run_tune_board(tmp_path)
    assert result.returncode == 1
    assert "sudo nvpmodel -m 2" in result.stderr
    assert not (tmp_path / "rebooted").exists()
    assert (tmp_path / "pinned").exists()


def test_tune_board_sets_camera_port_address_and_mtu(tmp_path):
    make_fake_board(tmp_path, "orin-nx", "25W", 'CAMERA_PORTS="lo=192.0.2.1/24"')
    result = run_tune_board(
        tmp_path,
        prefix=(*get_isolated_network_prefix(), "sh", "-c", '"$0" && "$0" && ip -json address'),
    )
    [port] = [interface for interface in json.loads(result.stdout) if interface["ifname"] == "lo"]
    assert (port["mtu"], "UP" in port["flags"]) == (9000, True)
    assert [address["local"] for address in port["addr_info"]].count("192.0.2.1") == 1
