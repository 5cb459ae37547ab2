"""Tests of the installer's dry run on each platform, and of its input validation."""

import pytest

from tests.appliance.staging import (
    make_fake_bundles,
    make_fake_jetson,
    run_installer,
    snapshot_files,
    write_file,
)


def run_failing_installer(root, *options):
    """Assert that the installer fails without changing a file, and return its error line."""
    files_before = snapshot_files(root)
    result = run_installer(root, *options)
    assert result.returncode == 1
    assert snapshot_files(root) == files_before
    [line] = result.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("module", "profile"),
    [("Orin Nano", "orin-nano"), ("Orin NX", "orin-nx"), ("AGX Orin", "agx-orin")],
)
def test_dry_run_detects_jetson_module_and_changes_nothing(tmp_path, module, profile):
    root = make_fake_jetson(tmp_path / "root", module)
    files_before = snapshot_files(root)
    result = run_installer(
        root, "--dry-run", "--bundles", make_fake_bundles(tmp_path / "bundles", "jetson")
    )
    assert result.returncode == 0, result.stderr
    assert f"for jetson with the {profile} profile" in result.stdout
    for expected_text in (
        "python3-libnvinfer",
        "--system-site-packages",
        ",tensorrt]",
        "d/jetson.conf",
    ):
        assert expected_text in result.stdout
    assert "edge-inspect check" in result.stdout
    assert snapshot_files(root) == files_before


def test_installer_requires_gpu_bundles_with_nvidia_driver(tmp_path):
    (tmp_path / "proc/driver/nvidia").mkdir(parents=True)
    assert "edge-export --target x86-gpu" in run_failing_installer(tmp_path)
    assert "for x86-cpu" in run_installer(tmp_path, "--dry-run", "--target", "x86-cpu").stdout


@pytest.mark.parametrize(
    "release", ["R36 (release), REVISION: 3.0", "R35 (release), REVISION: 6.1"]
)
def test_installer_rejects_jetpack_before_6_1(tmp_path, release):
    assert "older than JetPack 6.1" in run_failing_installer(
        make_fake_jetson(tmp_path, release=release)
    )


def test_installer_rejects_unknown_jetson_and_wrong_bundle_target(tmp_path):
    root = make_fake_jetson(tmp_path / "root", "AGX Thor", "R38 (release), REVISION: 2.0")
    assert "--profile" in run_failing_installer(root)
    bundles = make_fake_bundles(tmp_path / "bundles", "x86-cpu")
    assert "not exported for jetson" in run_failing_installer(
        root, "--profile", "agx-orin", "--bundles", bundles
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--camera-port eth0", "carries the default route to the plant network"),
        ("--camera-port eth1=10.0.0.1", "is not PORT or PORT=ADDRESS/BITS"),
        ("--camera-port eth1=10.0.0.300/24", "a valid address"),
        ("--camera-port eth1 --camera-port eth2", "a separate subnet"),
        ("--profile pi", "--profile must be"),
        ("--target jetson", "does not match the x86 profile"),
        ("--config absent.toml", "is not a file"),
        ("--bundles absent", "contains no bundles"),
        ("uninstall", "is not an option"),
    ],
)
def test_installer_rejects_invalid_option(tmp_path, options, expected_message):
    write_file(tmp_path / "proc/net/route", "Iface\tDestination\neth0\t00000000\t0102000A\n")
    assert expected_message in run_failing_installer(tmp_path, *options.split())


@pytest.mark.parametrize(
    "line", ["PIN_CLOCKS=yes\r", "WATCHDOG_S = 60", "WATCHDOG=60", "POWER_MODES=25W 15W"]
)
def test_installer_rejects_malformed_board_setting(tmp_path, line):
    write_file(
        tmp_path / "etc/edge-inspect/board.conf", f"JOURNAL_SIZE=2G  # A comment\n\n{line}\n"
    )
    assert "board.conf, line 3" in run_failing_installer(tmp_path)
