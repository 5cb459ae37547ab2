"""The formats of weights, checkpoints and evaluation reports."""

import importlib.util
import json

import numpy as np
import pytest

from tests.contracts import scenario, support
from tests.contracts.snapshot import assert_matches_snapshot, describe_structure, mask_values
from tests.contracts.support import describe_tensors, read_json, read_safetensors, run_command

pytestmark = pytest.mark.timeout(900)
requires_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="requires torch")

MARKER_BIAS = -20


@pytest.fixture(name="dataset", scope="module")
def write_dataset(tmp_path_factory):
    return scenario.write_training_dataset(tmp_path_factory.mktemp("training") / "steel")


@pytest.fixture(scope="module")
def resumed_run(dataset):
    """Resume the released checkpoint, with one bias set to a value that training cannot reach."""
    header, content = read_safetensors(support.CHECKPOINT_FIXTURE)
    progress = json.loads(header["__metadata__"]["progress"])
    progress["plan"]["data"] = str(dataset.resolve())
    header["__metadata__"]["progress"] = json.dumps(progress)
    content = bytearray(content)
    for name in "network/cover.bias", "average/cover.bias":
        start, end = header[name]["data_offsets"]
        content[start:end] = np.full(header[name]["shape"], MARKER_BIAS, "<f4").tobytes()
    header_bytes = json.dumps(header).encode()
    header_bytes += b" " * (-len(header_bytes) % 8)
    run_directory = dataset.parent / "resumed"
    run_directory.mkdir()
    checkpoint = len(header_bytes).to_bytes(8, "little") + header_bytes + content
    (run_directory / "checkpoint.safetensors").write_bytes(checkpoint)
    options = *scenario.TRAINING_OPTIONS, "--epochs", 4, "--out", run_directory
    run_command("edge-train", "fit", dataset, *options)
    return run_directory


@pytest.mark.parametrize("name", ["strip-net", "strip-net-tiny", "sdd-yolo", "yolov5s-fcc"])
def test_shipped_weights_keep_their_keys_and_shapes(name):
    directory = support.REPOSITORY_ROOT / "export/weights" / name
    description = read_json(directory / "model.json")
    formats = {
        "model.json": describe_structure(description),
        "calibrated layers": " ".join(description["ranges"]),
        "weights": describe_tensors(directory / "weights.safetensors"),
        "screen": describe_tensors(directory / "screen.safetensors"),
    }
    assert_matches_snapshot(f"weights-{name}", formats)


@requires_torch
def test_fit_resumes_the_released_checkpoint(resumed_run):
    header, content = read_safetensors(resumed_run / "weights.safetensors")
    start, end = header["cover.bias"]["data_offsets"]
    assert np.frombuffer(content[start:end], "<f2") == pytest.approx(MARKER_BIAS, abs=2)


@requires_torch
def test_fit_output_formats(resumed_run):
    description = read_json(resumed_run / "model.json")
    formats = {
        "files": support.list_files(resumed_run),
        "model.json": describe_structure(description),
        "calibrated layers": list(description["ranges"]),
        "weights": describe_tensors(resumed_run / "weights.safetensors"),
    }
    assert_matches_snapshot("fit-output", formats)


@requires_torch
def test_fit_writes_the_same_checkpoint_format(dataset, tmp_path):
    checkpoint = tmp_path / "run/checkpoint.safetensors"
    options = *scenario.TRAINING_OPTIONS, "--epochs", 10**6, "--out", checkpoint.parent
    command = support.build_command("edge-train", "fit", dataset, *options)
    with support.start_process(command, tmp_path / "fit.log") as process:
        support.wait_until(lambda: checkpoint.exists() or process.poll() is not None)
        process.kill()
    assert describe_tensors(checkpoint) == describe_tensors(support.CHECKPOINT_FIXTURE)
    actual, expected = (
        json.loads(read_safetensors(path)[0]["__metadata__"]["progress"])
        for path in (checkpoint, support.CHECKPOINT_FIXTURE)
    )
    variable_keys = "data", "epochs", "step", "seconds", "history"
    assert mask_values(actual, *variable_keys) == mask_values(expected, *variable_keys)


@requires_torch
def test_eval_output_fields(dataset):
    # These two also prove that the shipped state dicts load into the YOLO-family modules.
    options = "--model", "sdd-yolo", "--against", "yolov5s-fcc", "--device", "cpu"
    options += "--clean", dataset / "images/val", "--format", "json"
    report = json.loads(run_command("edge-train", "eval", dataset, *options).stdout)
    assert_matches_snapshot("eval", describe_structure(report))
