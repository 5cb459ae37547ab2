"""Helpers that run the installer into a staging root, which can imitate a Jetson."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.commands import REPOSITORY_ROOT, run_command

FIRMWARE_CONFIG_DIRECTORY = REPOSITORY_ROOT / "firmware-config"
INSTALLER_ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONPATH"
} | {
    "PYTHON": sys.executable,
    "PIP_COMPILE": "0",
}


def run_installer(root, *options, installer_directory=FIRMWARE_CONFIG_DIRECTORY, prefix=()):
    run_options = {"bin_dir": installer_directory, "prefix": prefix, "env": INSTALLER_ENVIRONMENT}
    return run_command("install.sh", "--root", root, *options, input="", **run_options)


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def make_fake_jetson(root, module="Orin NX", release="R36 (release), REVISION: 4.3"):
    write_file(root / "etc/nv_tegra_release", f"# {release}, GCID: 1, BOARD: generic\n")
    write_file(root / "proc/device-tree/model", f"NVIDIA Jetson {module} Developer Kit\0")
    return root


def make_fake_bundles(directory, target):
    write_file(directory / "strip-net/manifest.json", json.dumps({"target": target}))
    return directory


def snapshot_files(root):
    """Return the modification time of every file under `root`, by path."""
    files = (path for path in root.rglob("*") if "__pycache__" not in path.parts)
    return {path: path.lstat().st_mtime_ns for path in files if not path.is_dir()}


def run_system_tool(name, *arguments):
    """Run a system tool and assert success. Skip the test if the tool is missing or too old."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    result = subprocess.run([name, *arguments], capture_output=True, text=True, cwd=REPOSITORY_ROOT)
    if "unrecognized option" in result.stderr:
        pytest.skip(f"needs a newer {name}")
    assert result.returncode == 0, result.stdout + result.stderr
    return result
