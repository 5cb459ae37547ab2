"""The `learn` command."""

import os
import pty

import pytest
from PIL import Image

from edge.deployment.registry import ActivationRecord, ModelRegistry
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, SHIPPED_BUNDLES_DIRECTORY, load_bundle
from tests.support.commands import parse_json_lines, run_failing_command, run_successful_command
from tests.support.images import save_frames, split_into_frames
from tests.support.learning_cases import (
    apply_gain,
    load_shipped_bundle,
    make_clean_strip,
    make_repeatedly_scratched_strip,
    make_speck_gain,
    parse_anomaly_model,
)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


def run_learn(source, output_directory, *options, **process_options):
    arguments = "learn", source, "--out", output_directory, *options
    return run_successful_command("edge-inspect", *arguments, **process_options)


def test_learn_writes_bundle_that_detects_anomalies(tmp_path, output_directory):
    source = save_frames(tmp_path / "strip", split_into_frames(make_clean_strip(1536), 512))
    (source / "broken.png").write_bytes(b"no image")
    process = run_learn(source, output_directory, "--threshold", 0.45)
    assert "broken.png" in process.stderr
    assert "would raise 0 unknown events at --threshold 0.45" in process.stdout
    defective_image = apply_gain(make_clean_strip(300, seed=1), make_speck_gain(), 100, 100)
    image_directory = save_frames(tmp_path / "new", [defective_image])

    def run_detect(*options):
        arguments = image_directory, "--model", output_directory, "--format", "json", *options
        return parse_json_lines(run_successful_command("edge-inspect", "detect", *arguments))

    [detection] = run_detect()
    assert detection["class"] == "unknown"
    assert not run_detect("--min-score", detection["score"] + 0.01)


def test_learn_raises_threshold_only_after_confirmation_on_terminal(tmp_path, output_directory):
    source = save_frames(tmp_path / "strip", [make_repeatedly_scratched_strip()])
    process = run_learn(source, output_directory, input="y\n")
    assert "--clean scratches" in process.stdout
    assert Image.open(output_directory / "fires-all-over/scratches.png").width > 1000
    assert "scratches" not in parse_anomaly_model(load_bundle(output_directory)).thresholds

    controller_fd, terminal_fd = pty.openpty()
    os.write(controller_fd, b"y\n")
    run_learn(source, output_directory, stdin=terminal_fd)
    os.close(controller_fd)
    os.close(terminal_fd)
    assert parse_anomaly_model(load_bundle(output_directory)).thresholds["scratches"] > 0.3


def test_learn_starts_from_active_bundle(tmp_path, output_directory):
    registry, config_path = ModelRegistry(tmp_path), tmp_path / "site.toml"
    config_path.write_text(f"data_dir = '{tmp_path}'")
    site_bundle = load_shipped_bundle().replace_manifest_fields(name="taught-here")
    bundle_name = registry.install_bundle(site_bundle)
    activation = ActivationRecord(product=None, bundle=bundle_name, over="strip-net", time="then")
    registry.replace_history([], [activation])
    source = save_frames(tmp_path / "strip", [make_clean_strip(1536)])
    for options, expected_prefix in ([], "taught-here"), (["--model", "strip-net"], "strip-net"):
        run_learn(source, output_directory, "--config", config_path, *options)
        assert load_bundle(output_directory).manifest.name.startswith(expected_prefix)


def test_learn_reads_live_source_for_limited_time(tmp_path):
    process = run_learn("sim:rows_per_s=20000", tmp_path, "--seconds", 1)
    assert "watching the simulator" in process.stderr
    assert ANOMALY_MODEL_FILENAME in load_bundle(tmp_path).extra_files


def test_learn_writes_nothing_when_input_is_rejected(output_directory):
    message = run_failing_command("edge-inspect", "learn", "sim:rows=64", "--out", output_directory)
    assert "too little" in message
    assert not output_directory.exists()


def test_learn_refuses_to_overwrite_shipped_bundle():
    shipped_directory = SHIPPED_BUNDLES_DIRECTORY / "strip-net"
    message = run_failing_command("edge-inspect", "learn", "sim", "--out", shipped_directory)
    assert "installation" in message
