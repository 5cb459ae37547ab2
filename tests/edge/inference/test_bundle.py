"""Finding, loading and saving model bundles."""

import json
import shutil
from pathlib import Path

import pytest

from edge.common.errors import UserError
from edge.inference.bundle import (
    ANOMALY_MODEL_FILENAME,
    SHIPPED_BUNDLES_DIRECTORY,
    TORCH_PROGRAM_FILENAME,
    find_bundle,
    load_bundle,
    save_bundle,
)
from edge.inference.session import InferenceSession


@pytest.fixture
def bundle_directory(tmp_path):
    return shutil.copytree(SHIPPED_BUNDLES_DIRECTORY / "strip-net", tmp_path / "bundle")


@pytest.mark.parametrize("filename", ["manifest.json", "model.onnx", "probe.npz"])
@pytest.mark.parametrize("damage", ["truncated", "missing"])
def test_load_bundle_names_damaged_file(bundle_directory, filename, damage):
    path = bundle_directory / filename
    content = path.read_bytes()
    path.unlink()
    if damage == "truncated":
        path.write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match=f"{filename}.*export it again"):
        load_bundle(bundle_directory)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"format_version": 4, "novelty": 1}, "upgrade"),
        ({"thresholds": {"crazing": 0.5}}, "each class"),
        ({"classes": ["a"], "thresholds": {"a": 0.5}}, "has 6 classes"),
    ],
)
def test_loading_rejects_inconsistent_manifest(bundle_directory, changes, expected_message):
    manifest_path = bundle_directory / "manifest.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | changes))
    with pytest.raises(UserError, match=expected_message):
        InferenceSession(load_bundle(bundle_directory))


def test_find_bundle_gives_export_command_for_missing_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="edge-export --target x86-cpu --model sdd-yolo"):
        find_bundle("sdd-yolo")
    (tmp_path / "bundles/sdd-yolo").mkdir(parents=True)
    assert find_bundle("sdd-yolo").resolve() == tmp_path / "bundles/sdd-yolo"


def test_find_bundle_prefers_installed_to_shipped(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_INSPECT_MODELS", str(tmp_path))
    assert find_bundle("strip-net") == SHIPPED_BUNDLES_DIRECTORY / "strip-net"
    (tmp_path / "strip-net").mkdir()
    assert find_bundle("strip-net") == tmp_path / "strip-net"


def test_save_bundle_replaces_only_bundle_files(bundle_directory, tmp_path, model):
    (bundle_directory / "notes.txt").write_text("mine")
    (bundle_directory / "model.onnx").write_text("old")
    save_bundle(model.bundle, bundle_directory)
    assert load_bundle(bundle_directory) == model.bundle
    assert (bundle_directory / "notes.txt").read_text() == "mine"
    with pytest.raises(UserError, match="other than a bundle"):
        save_bundle(model.bundle, tmp_path)


@pytest.mark.parametrize("completed_rename_count", [0, 1])
def test_save_bundle_keeps_previous_bundle_when_interrupted(
    bundle_directory, model, monkeypatch, completed_rename_count
):
    real_rename, renamed_paths = Path.rename, []

    def rename_with_one_interrupt(path, target):
        renamed_paths.append(path)
        if len(renamed_paths) == completed_rename_count + 1:
            raise KeyboardInterrupt
        return real_rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_with_one_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_bundle(model.bundle.replace_file(ANOMALY_MODEL_FILENAME, b"new"), bundle_directory)
    assert load_bundle(bundle_directory) == model.bundle
    assert list(bundle_directory.parent.iterdir()) == [bundle_directory]


def test_digest_depends_on_files_that_affect_detections(model):
    original = model.bundle
    first_variant = original.replace_file(ANOMALY_MODEL_FILENAME, b"one")
    second_variant = first_variant.replace_file(ANOMALY_MODEL_FILENAME, b"two")
    assert len({original.digest, first_variant.digest, second_variant.digest}) == 3
    with_program = original.replace_file(TORCH_PROGRAM_FILENAME, b"the same network")
    assert with_program.digest == original.digest


def test_load_bundle_verifies_extra_files(model, tmp_path):
    bundle, directory = model.bundle.replace_file(ANOMALY_MODEL_FILENAME, b"one"), tmp_path / "b"
    save_bundle(bundle, directory)
    assert load_bundle(directory) == bundle
    (directory / ANOMALY_MODEL_FILENAME).write_bytes(b"two")
    with pytest.raises(UserError, match=r"surface\.npz is corrupt"):
        load_bundle(directory)
