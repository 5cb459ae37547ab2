"""Tests of the Makefile and scripts/setup.sh."""

import shutil
import subprocess

import pytest

from tests.support.commands import REPOSITORY_ROOT


@pytest.mark.parametrize("target", ["demo", "test", "test-fast", "test-appliance", "lint"])
def test_make_fails_early_without_apt(tmp_path, target):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    make = [shutil.which("make"), "-C", REPOSITORY_ROOT, target]
    result = subprocess.run(make, env={"PATH": tmp_path}, capture_output=True, text=True)
    assert result.returncode != 0
    assert "docs/manual/installation.md" in result.stderr
