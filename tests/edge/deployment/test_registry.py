import os
import shutil
import tempfile
from pathlib import Path

import pytest

from edge.deployment.registry import ModelRegistry
from edge.inference.bundle import load_bundle
from tests.support.learning_cases import load_shipped_bundle
from tests.support.model_registry import record_activation, rename_class


def test_installed_name_identifies_bundle_content(registry):
    original_name = registry.install_bundle(load_shipped_bundle())
    modified_name = registry.install_bundle(rename_class(load_shipped_bundle(), "crazing", "x"))
    assert registry.install_bundle(load_shipped_bundle()) == original_name != modified_name
    assert load_bundle(registry.directory / original_name) == load_shipped_bundle()


@pytest.mark.skipif(os.geteuid(), reason="needs root")
def test_files_installed_by_root_belong_to_data_directory_owner():
    data_dir = Path(tempfile.mkdtemp())  # Other users cannot access pytest's directories.
    try:
        os.chown(data_dir, 4321, 4322)
        record_activation(ModelRegistry(data_dir, as_owner=True), load_shipped_bundle())
        owners = {(path.stat().st_uid, path.stat().st_gid) for path in data_dir.rglob("*")}
    finally:
        shutil.rmtree(data_dir)
    assert owners == {(4321, 4322)}
    assert os.geteuid() == 0
