"""Tests of `edge-export`. They are here to share traced graphs with the other conversion tests."""

import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from edge.common.errors import UserError
from edge.inference.bundle import (
    ANOMALY_MODEL_FILENAME,
    BUILTIN_MODEL_NAMES,
    load_bundle,
    save_bundle,
)
from export.cli.export import app
from export.conversion import bundle_builder
from export.models.serialization import save_trained_model
from tests.support.syscall_tracing import trace_network_calls

TINY_MODEL = "strip-net-tiny"
MISCALIBRATED_SUFFIX = "-miscalibrated"


@pytest.fixture
def run_export(get_bundle_builder, monkeypatch, tmp_path):
    """Run the command in this process, so that it reuses the graphs that are already traced."""

    class CachedGraphBuilder(bundle_builder.BundleBuilder):
        @property
        def float_graph(self):
            shipped_name = self._model.metadata.name.removesuffix(MISCALIBRATED_SUFFIX)
            return get_bundle_builder(shipped_name).float_graph

    def create_builder(model, dataset, *, taught):
        if taught or dataset:
            return CachedGraphBuilder(model, dataset, taught=taught)
        return get_bundle_builder(model.metadata.name)

    def invoke_command(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    monkeypatch.setattr(bundle_builder, "BundleBuilder", create_builder)
    monkeypatch.chdir(tmp_path)
    return invoke_command


@pytest.mark.parametrize("target", ["jetson", "x86-cpu"])
def test_export_defaults_to_all_shipped_models(run_export, tmp_path, target):
    result = run_export("--target", target)
    assert result.exit_code == 0
    table, *evidence_reports = result.stdout.split("\n\n")
    assert len(evidence_reports) == len(BUILTIN_MODEL_NAMES)
    assert all("Evidence from this line: none" in report for report in evidence_reports)
    for name, line in zip(BUILTIN_MODEL_NAMES, table.splitlines()[1:], strict=True):
        assert line.split()[:3] == [f"bundles/{name}", target, "int8"]
        assert "agreement" in line
        manifest = load_bundle(tmp_path / "bundles" / name).manifest
        assert (manifest.taught, manifest.accuracy) == (False, None)


def test_export_makes_no_network_calls(tmp_path):
    options = "--target", "x86-gpu", "--model", TINY_MODEL, "--out", tmp_path
    assert trace_network_calls(tmp_path, "edge-export", *options) == []
    assert not any((tmp_path / "home").iterdir())


def test_export_rejects_an_inaccurate_bundle_and_writes_the_others(
    run_export, tiny_model, tmp_path, caplog
):
    name = TINY_MODEL + MISCALIBRATED_SUFFIX
    clipped_ranges = {
        layer: (minimum, maximum / 6)
        for layer, (minimum, maximum) in tiny_model.metadata.ranges.items()
    }
    metadata = tiny_model.metadata.model_copy(update={"name": name, "ranges": clipped_ranges})
    (tmp_path / "run").mkdir()
    save_trained_model(replace(tiny_model, metadata=metadata), tmp_path / "run")
    assert run_export("--target", "jetson", "--model", "run", "--precision", "FP16").exit_code == 0
    fp16_bundle = load_bundle(tmp_path / "bundles" / name)
    assert (fp16_bundle.manifest.precision, fp16_bundle.manifest.taught) == ("fp16", True)

    assert run_export("--target", "jetson", "--model", "run", TINY_MODEL).exit_code == 1
    assert f"{name} was not written: INT8 conversion reduces accuracy too much" in caplog.text
    assert "--precision fp16" in caplog.text
    assert load_bundle(tmp_path / "bundles" / name) == fp16_bundle
    assert load_bundle(tmp_path / "bundles" / TINY_MODEL).manifest.precision == "int8"


def test_export_supplements_a_small_val_split_but_records_only_val(
    run_export, small_dataset, tmp_path
):
    result = run_export(
        "--target", "x86-cpu", "--model", TINY_MODEL, "--data", small_dataset, "--precision", "fp32"
    )
    assert "0.0 mAP50" in result.stdout
    assert "on 6 val and 48 train images" in result.stdout
    manifest = json.loads((tmp_path / "bundles" / TINY_MODEL / "manifest.json").read_text())
    assert manifest["accuracy"]["images"] == 6
    assert "evidence" not in manifest


def test_export_replaces_another_target_but_never_an_anomaly_model(
    run_export, build_bundle, tmp_path, caplog
):
    directory = tmp_path / "bundles" / TINY_MODEL
    save_bundle(build_bundle(TINY_MODEL, "x86-gpu"), directory)
    run_export("--target", "x86-cpu", "--model", TINY_MODEL)
    assert "replacing the x86-gpu bundle" in caplog.text
    expected_files = {"manifest.json", "model.onnx", "probe.npz", "screen.onnx"}
    assert {path.name for path in directory.iterdir()} == expected_files

    save_bundle(load_bundle(directory).replace_file(ANOMALY_MODEL_FILENAME, b"learned"), directory)
    with pytest.raises(UserError, match="would be lost"):
        run_export("--target", "x86-cpu", "--model", TINY_MODEL)
