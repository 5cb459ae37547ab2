"""Static checks of the shell scripts and example configs in firmware-config."""

import pytest

from edge.config import load_config
from tests.appliance.staging import FIRMWARE_CONFIG_DIRECTORY, run_system_tool


def test_shell_scripts_pass_shellcheck():
    launchers = [
        path for path in (FIRMWARE_CONFIG_DIRECTORY / "system/usr").rglob("*") if path.is_file()
    ]
    assert not run_system_tool(
        "shellcheck", "-x", *FIRMWARE_CONFIG_DIRECTORY.rglob("*.sh"), *launchers
    ).stdout


@pytest.mark.parametrize(
    "example",
    sorted((FIRMWARE_CONFIG_DIRECTORY / "examples").iterdir()),
    ids=lambda path: path.name,
)
def test_example_config_is_valid_for_service(example):
    config = load_config(example)
    assert str(config.data_dir) == "/var/lib/edge-inspect"
    assert all(camera.source and camera.mm_per_px for camera in config.cameras)
