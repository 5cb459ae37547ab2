"""Tests of `edge-train eval`, including the accuracy of the shipped models on real steel."""

import json

import pytest

from tests.support.commands import run_successful_command

MIN_MAP50 = {"strip-net": 0.81, "strip-net-tiny": 0.785, "sdd-yolo": 0.815, "yolov5s-fcc": 0.82}


def evaluate_on_neu_det(real_data, *options):
    result = run_successful_command(
        "edge-train", "eval", real_data / "neu-det", *options, "--format", "json"
    )
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", MIN_MAP50)
def test_shipped_model_is_accurate_and_robust_on_real_steel(real_data, name):
    clean_options = ["--clean", real_data / "clean/val"] if name == "strip-net" else []
    report = evaluate_on_neu_det(real_data, "--model", name, *clean_options)
    assert report["map50"] >= MIN_MAP50[name]
    assert set(report["robustness"]) == {"dark", "overexposed", "noisy"}
    for perturbed in report["robustness"].values():
        map50_loss = report["map50"] - perturbed["map50"]
        assert map50_loss != 0
        assert map50_loss <= 0.05
    if name == "strip-net":
        assert report["false_alarms"]["at_95_percent_flagged"] <= 0.015


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_shipped_bundle_reaches_the_accuracy_in_its_manifest(real_data, model, runtime):
    report = evaluate_on_neu_det(real_data, "--runtime", runtime, "--no-robustness")
    assert report["runtime"] == f"{runtime} int8"
    assert report["map50"] == pytest.approx(model.bundle.manifest.accuracy.map50, abs=0.01)


def test_eval_limits_the_spinning_of_idle_openmp_threads(small_dataset, monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    options = "--model", "strip-net-tiny", "--split", "test"
    result = run_successful_command("edge-train", "eval", small_dataset, *options)
    assert "GOMP_SPINCOUNT = '1000'" in result.stderr
