import json
import shutil
from dataclasses import replace

import pytest
import torch

from edge.common.errors import UserError
from export.models.serialization import (
    FORMAT_VERSION,
    SHIPPED_WEIGHTS_DIRECTORY,
    load_trained_model,
    save_trained_model,
)
from tests.support.commands import REPOSITORY_ROOT

FIXTURES_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_load_trained_model_reads_every_format_version(version):
    model = load_trained_model(FIXTURES_DIRECTORY / f"weights-{version}")
    assert model.metadata.name == "untrained"


def test_load_trained_model_reads_a_stored_screening_network(tmp_path):
    shutil.copytree(FIXTURES_DIRECTORY / "weights-1", tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURES_DIRECTORY / "screen-1.safetensors", tmp_path / "screen.safetensors")
    assert load_trained_model(tmp_path).screening_network


def test_load_trained_model_rejects_pickled_weights_and_newer_formats(tmp_path):
    directory = shutil.copytree(SHIPPED_WEIGHTS_DIRECTORY / "strip-net-tiny", tmp_path / "model")
    torch.save(load_trained_model(directory).network.state_dict(), tmp_path / "pickled")
    (tmp_path / "pickled").replace(directory / "weights.safetensors")
    with pytest.raises(UserError, match="not a complete trained model"):
        load_trained_model(directory)
    (directory / "model.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="upgrade"):
        load_trained_model(directory)


def test_load_trained_model_names_a_damaged_screening_network(tiny_model, tmp_path):
    save_trained_model(tiny_model, tmp_path)
    (tmp_path / "screen.safetensors").write_bytes(b"")
    with pytest.raises(UserError, match=r"screen\.safetensors is damaged"):
        load_trained_model(tmp_path)


def test_save_trained_model_removes_the_previous_screening_network(tiny_model, tmp_path):
    save_trained_model(tiny_model, tmp_path)
    assert load_trained_model(tmp_path).screening_network
    save_trained_model(replace(tiny_model, screening_network=None), tmp_path)
    assert not load_trained_model(tmp_path).screening_network
