"""Identification of the hardware target."""

import pytest

from edge.inference.hardware import detect_hardware_target


@pytest.mark.parametrize(
    ("existing_path", "expected_target"),
    [("etc/nv_tegra_release", "jetson"), ("dev/nvidiactl", "x86-gpu"), ("dev/null", "x86-cpu")],
)
def test_detect_hardware_target_reads_system_files(tmp_path, existing_path, expected_target):
    (tmp_path / existing_path).mkdir(parents=True)
    assert detect_hardware_target(tmp_path) == expected_target
