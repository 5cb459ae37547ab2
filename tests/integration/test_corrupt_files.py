"""A corrupted config or manifest either loads or raises a `UserError` of a readable length."""

import re
import shutil
from contextlib import contextmanager

import pytest
from hypothesis import given, settings

from edge.common.errors import UserError
from edge.config import load_config
from edge.inference.bundle import load_bundle
from edge.strip.position.calibration import resolve_calibration
from tests.support.commands import REPOSITORY_ROOT
from tests.support.file_mutations import corrupt_text

EXAMPLE_CONFIG = (REPOSITORY_ROOT / "firmware-config/site.toml").read_text()
FULL_CONFIG = re.sub(
    r"(?m)^# +(\w+ = |\[)|^#.*\n", r"\1", EXAMPLE_CONFIG.replace('""', '"0123456789abcdef"')
)
"""The example config with every setting enabled and all comments removed."""
BUNDLE_FIXTURE = REPOSITORY_ROOT / "tests/fixtures/bundle-1"


@contextmanager
def allow_user_error():
    try:
        yield
    except UserError as error:
        assert 10 < len(str(error)) < 1000


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    return shutil.copytree(BUNDLE_FIXTURE, tmp_path_factory.mktemp("corrupt") / "bundle")


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    return tmp_path_factory.mktemp("corrupt") / "site.toml"


def test_uncorrupted_config_is_valid(config_path):
    config_path.write_text(FULL_CONFIG)
    assert load_config(config_path).products["default"].rules


@settings(max_examples=600)
@given(corrupt_text(FULL_CONFIG))
def test_corrupted_config_loads_or_raises_user_error(config_path, content):
    config_path.write_bytes(content)
    with allow_user_error():
        config = load_config(config_path)
        resolve_calibration(config.cameras[0], config.line, "line", is_live=True)


@settings(max_examples=400)
@given(corrupt_text((BUNDLE_FIXTURE / "manifest.json").read_text()))
def test_corrupted_manifest_loads_or_raises_user_error(bundle_directory, content):
    (bundle_directory / "manifest.json").write_bytes(content)
    with allow_user_error():
        assert load_bundle(bundle_directory).digest
