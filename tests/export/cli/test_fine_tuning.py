"""Tests of `edge-train fit --from`."""

import json

import numpy as np

from edge.capture.simulator import Simulator
from export.data import load_dataset
from export.data.dataset import read_images
from export.evaluation.comparison import ModelComparison, ModelDetections, compare_models
from export.evaluation.formatting import format_comparison
from export.evaluation.model_adapter import EvaluationModel
from export.models.serialization import load_trained_model
from tests.export.dataset_writers import CLASSES, LabeledImage, write_text, write_yolo
from tests.export.shipped_models import load_shipped_model
from tests.support.commands import run_successful_command


def write_ring_dataset(root, image_count):
    """Write crops of various sizes with a defect unknown to the shipped models.

    Every fourth crop is clean. The data set also declares the class `dent`, which has no labels.
    """
    rng = np.random.default_rng(0)
    simulator = Simulator(width_px=400, margin_px=0, defect_chance=0)
    images = []
    for index in range(image_count):
        height, width = rng.integers(130, 400, 2)
        radius = rng.integers(18, 40)
        pixels = simulator.rows(index * 40, height)[:, :width].astype(float)
        labels = []
        if index % 4 != 0:
            x, y = width // 2, height // 2
            rows, columns = np.indices(pixels.shape)
            distances = np.hypot(columns - x, rows - y)
            pixels *= 1 + 0.5 * np.exp(-(((distances - radius + 5) / 3) ** 2))
            labels = [(CLASSES[0], (x - radius, y - radius, x + radius, y + radius))]
        images.append(LabeledImage(f"crop {index}", pixels.clip(0, 255).astype(np.uint8), labels))
    write_yolo(root, images)
    write_text(root / "classes.txt", "ring\ndent")
    return root


def run_detection(model, samples):
    detections = EvaluationModel.from_weights(model).detect_images(read_images(samples))
    return ModelDetections(model.metadata, detections)


def test_fit_learns_a_new_class_from_few_crops_and_retains_the_old_ones(small_dataset, tmp_path):
    dataset, run_directory = write_ring_dataset(tmp_path / "rings", 40), tmp_path / "line-3"
    fit_options = "--from", "strip-net", "--epochs", 30, "--out", run_directory
    result = run_successful_command("edge-train", "fit", dataset, *fit_options)
    assert "too few training boxes to learn well: dent (0);" in result.stderr
    source_model, tuned_model = load_shipped_model("strip-net"), load_trained_model(run_directory)
    assert tuned_model.metadata.classes == [*source_model.metadata.classes, "ring", "dent"]
    assert source_model.metadata.thresholds.items() <= tuned_model.metadata.thresholds.items()

    eval_options = "--model", run_directory, "--against", "strip-net", "--split", "test"
    result = run_successful_command(
        "edge-train", "eval", dataset, *eval_options, "--no-robustness", "--format", "json"
    )
    comparison_json = json.loads(result.stdout)["comparison"]
    ring_json = comparison_json["classes"]["ring"]
    assert (ring_json["model"]["right"], ring_json["against"]) == (ring_json["boxes"], None)
    table = format_comparison("line-3", ModelComparison.model_validate(comparison_json))
    assert f"- → {ring_json['boxes']} " in table

    samples = load_dataset(small_dataset).get_split("train", tuned_model.metadata.classes)
    results = compare_models(
        samples, run_detection(tuned_model, samples), run_detection(source_model, samples)
    ).classes
    for class_result in results["inclusion"], results["patches"]:
        min_true_positives = class_result.baseline.true_positives - 1
        assert class_result.candidate.true_positives >= min_true_positives
        assert min_true_positives > class_result.label_count / 2
    assert results["ring"].candidate.false_positives == 0
