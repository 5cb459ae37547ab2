"""Tests of `edge-train fit` from random weights."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
from typer.testing import CliRunner

from edge.detection.recall import assess_model
from edge.inference.bundle import load_bundle
from export.cli.train import app
from export.models.serialization import load_trained_model
from tests.support.commands import (
    BIN_DIRECTORY,
    inspect_source,
    run_command,
    run_failing_command,
    run_successful_command,
)
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_events

TINY_MODEL_OPTIONS = "--model", "strip-net-tiny", "--batch", 8, "--device", "cpu"


class FinishedRun(NamedTuple):
    directory: Path
    stderr: str
    stdout: str


@pytest.fixture(scope="module")
def finished_run(small_dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs") / "my net"
    options = *TINY_MODEL_OPTIONS, "--epochs", 55, "--pixel-size", 0.5, "--out", directory
    result = run_successful_command("edge-train", "fit", small_dataset, *options)
    return FinishedRun(directory, result.stderr, result.stdout)


def load_state_dict(directory):
    return load_trained_model(directory).network.state_dict()


def test_fit_learns_and_writes_the_documented_files(small_dataset, finished_run):
    assert {path.name for path in finished_run.directory.iterdir()} == {
        "weights.safetensors",
        "model.json",
        "README.md",
        "loss.png",
        "precision-recall.png",
        "confusion.png",
    }
    assert "s left" in finished_run.stderr
    assert "(too few labels)" in finished_run.stdout
    assert "Next: edge-export" in finished_run.stdout
    options = "--model", finished_run.directory, "--split", "test", "--format", "json"
    result = run_successful_command("edge-train", "eval", small_dataset, *options)
    report = json.loads(result.stdout)
    assert (report["images"], list(report["classes"])) == (6, ["inclusion", "patches"])
    assert report["map50"] > 0.8


def test_fit_output_exports_and_runs_in_the_daemon(small_dataset, finished_run, tmp_path):
    options = "--model", finished_run.directory, "--data", small_dataset, "--out", tmp_path
    result = run_successful_command("edge-export", "--target", "x86-cpu", *options)
    assert "of 6 (too few labels)" in result.stdout
    manifest = load_bundle(tmp_path / "my-net").manifest
    assert manifest.evidence.network_checksum == manifest.sha256["model.onnx"]
    assert (manifest.pixel_size_mm, len(manifest.training_images.split())) == ((0.5, 0.5), 48)
    inspect_source(small_dataset / "images", tmp_path / "data", "--model", tmp_path / "my-net")
    assert {event["model"] for event in read_stored_events(tmp_path / "data")} == {"my-net"}


def test_fit_reports_and_stores_a_low_recall(small_dataset, tmp_path):
    arguments = "fit", small_dataset, *TINY_MODEL_OPTIONS, "--epochs", 1, "--out", tmp_path
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert "0 of 6 (failed)" in result.stdout
    assert "Next:" not in result.stdout
    assert assess_model(load_trained_model(tmp_path).metadata).has_failed


def test_fit_refuses_to_overwrite_existing_files(small_dataset, finished_run):
    command = "edge-train", "fit", small_dataset, *TINY_MODEL_OPTIONS, "--epochs", 1, "--out"
    assert "--overwrite" in run_failing_command(*command, finished_run.directory)
    assert "other files" in run_failing_command(*command, small_dataset, "--overwrite")


def test_fit_resumes_a_killed_run_to_the_same_weights(small_dataset, tmp_path):
    arguments = "fit", small_dataset, *TINY_MODEL_OPTIONS, "--epochs", 5, "--out"
    run_successful_command("edge-train", *arguments, tmp_path / "uninterrupted")
    expected_weights = load_state_dict(tmp_path / "uninterrupted")

    killed_run = tmp_path / "killed"
    command = [BIN_DIRECTORY / "edge-train", *map(str, arguments), killed_run]
    with subprocess.Popen(command) as process:
        wait_until((killed_run / "checkpoint.safetensors").exists)
        process.kill()
    assert "(seed)" in run_failing_command("edge-train", *arguments, killed_run, "--seed", 1)

    copied_run = shutil.copytree(killed_run, tmp_path / "copy")
    for directory, flags in (killed_run, []), (copied_run, ["--overwrite"]):
        result = run_successful_command("edge-train", *arguments, directory, *flags)
        assert "resuming" in result.stderr
        torch.testing.assert_close(load_state_dict(directory), expected_weights)


def test_fit_with_a_paper_recipe_scales_images_and_cannot_be_exported(small_dataset, tmp_path):
    fit_options = "--recipe", "sdd-yolo", "--minutes", 0.01, "--out", tmp_path / "run"
    run_successful_command("edge-train", "fit", small_dataset, *TINY_MODEL_OPTIONS, *fit_options)
    assert load_trained_model(tmp_path / "run").metadata.zoom == pytest.approx(640 / 224)
    export_options = "--model", tmp_path / "run", "--out", tmp_path / "bundles"
    result = run_command("edge-export", "--target", "x86-cpu", *export_options)
    assert result.returncode != 0
    assert "--recipe native" in result.stderr.splitlines()[-1]
    assert not (tmp_path / "bundles/run").exists()
