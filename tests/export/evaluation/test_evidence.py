"""Tests of the measurement of evidence, and of `edge-train validate`."""

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from edge.common.errors import UserError
from edge.detection.recall import assess_model
from edge.domain.detections import Detections
from edge.inference.bundle import find_bundle, load_bundle, save_bundle
from export.cli.train import app
from export.data import load_dataset
from export.data.fingerprints import compute_fingerprint
from export.evaluation.evidence import match_labels, measure_evidence
from tests.export.dataset_writers import CLASSES, generate_labeled_images, write_yolo
from tests.support.commands import REPOSITORY_ROOT

UNTRAINED_BUNDLE = REPOSITORY_ROOT / "tests/fixtures/bundle-1"


@pytest.fixture(name="images", scope="module")
def generate_images():
    return generate_labeled_images(24)


@pytest.fixture
def run_validate(tmp_path):
    """Validate a bundle on `tmp_path/line`, and return the result and the written manifest."""

    def invoke_command(*options):
        arguments = ["validate", tmp_path / "line", "--out", tmp_path / "validated", *options]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return result, load_bundle(tmp_path / "validated").manifest

    return invoke_command


def save_modified_bundle(directory, **changes):
    save_bundle(load_bundle(find_bundle("strip-net")).replace_manifest_fields(**changes), directory)
    return directory


def test_match_labels_accepts_parts_of_a_defect_but_not_a_touching_box():
    label_xyxy = np.array([[0, 0, 20, 400], [100, 0, 140, 40]], float)
    box_xyxy = np.array([[0, 0, 20, 50], [0, 90, 22, 150], [2, 200, 20, 250], [130, 0, 170, 40]])
    labels = Detections(label_xyxy, np.ones(2), np.array([0, 0]))
    boxes = Detections(box_xyxy * 1.0, np.array([0.4, 0.6, 0.5, 0.9]), np.array([0, 0, 1, 0]))
    results = match_labels(labels, ["weld"], boxes, ["scratches", "patches"])
    assert [result.scores for result in results] == [{"scratches": 0.6, "patches": 0.5}, {}]


def test_validate_gives_the_shipped_bundle_evidence_and_a_pixel_size(
    run_validate, images, tmp_path
):
    write_yolo(tmp_path / "line", images)
    result, manifest = run_validate("--pixel-size", "0.5,0.4")
    assert result.exit_code == 0
    assert "of 24 (sufficient)" in result.stdout
    assert (manifest.format_version, manifest.pixel_size_mm) == (3, (0.5, 0.4))
    assert assess_model(manifest).is_sufficient
    assert (
        load_bundle(tmp_path / "validated").digest == load_bundle(find_bundle("strip-net")).digest
    )


def test_validate_records_a_failure_that_fewer_labels_cannot_replace(
    run_validate, images, tmp_path
):
    write_yolo(tmp_path / "line", images)
    result, manifest = run_validate("--model", UNTRAINED_BUNDLE)
    assert result.exit_code == 1
    assert "0 of 24 (failed)" in result.stdout
    assert manifest.pixel_size_mm is None

    failed_directory = save_modified_bundle(tmp_path / "failed", evidence=manifest.evidence)
    with pytest.raises(UserError, match="replacing that result needs 20"):
        run_validate("--model", failed_directory, "--split", "val")


def test_validate_excludes_training_images_and_copies(run_validate, images, tmp_path):
    copies = [images[0]._replace(name=f"copy {index}") for index in range(20)]
    write_yolo(tmp_path / "line", [*images[:4], *copies])
    fingerprints = [compute_fingerprint(image.pixels) for image in images[:4]]
    directory = save_modified_bundle(tmp_path / "model", training_images=fingerprints[3])
    result, manifest = run_validate("--model", directory)
    assert (result.exit_code, len(manifest.evidence.labels)) == (1, 3)

    save_modified_bundle(directory, training_images=" ".join(fingerprints))
    with pytest.raises(UserError, match="trained on every labeled image"):
        run_validate("--model", directory)


def test_validate_refuses_the_training_split_of_a_bundle_without_fingerprints(
    run_validate, images, tmp_path
):
    write_yolo(tmp_path / "line", images)
    provenance = "strip-net, trained from scratch on 20 images of line and 0 clean ones."
    directory = save_modified_bundle(tmp_path / "model", provenance=provenance)
    with pytest.raises(UserError, match="--split all is no evidence"):
        run_validate("--model", directory, "--split", "all")


def test_validate_needs_confirmation_for_reviewed_detections(run_validate, images, tmp_path):
    write_yolo(tmp_path / "line", images[:2])
    (tmp_path / "line/sources.jsonl").touch()
    with pytest.raises(UserError, match="give --misses-added"):
        run_validate()
    result, _ = run_validate("--misses-added")
    assert "recall is overstated" in result.stdout


def test_validate_resamples_images_to_the_pixel_size_of_the_bundle(run_validate, images, tmp_path):
    enlarged_images = [
        image._replace(
            pixels=cv2.resize(image.pixels, None, fx=4, fy=3),
            labels=[(name, np.multiply(box, (4, 3, 4, 3))) for name, box in image.labels],
        )
        for image in images
    ]
    write_yolo(tmp_path / "line", enlarged_images)
    (tmp_path / "line/data.yaml").write_text(f"names: {CLASSES}\npixel_size_mm: [0.15, 0.2]\n")
    directory = save_modified_bundle(tmp_path / "model", pixel_size_mm=(0.6, 0.6))
    result, manifest = run_validate("--model", directory)
    assert (result.exit_code, manifest.pixel_size_mm) == (0, (0.6, 0.6))


@pytest.mark.parametrize("value", ["0", "nan", "1,2,3", "fine", ""])
def test_validate_rejects_an_invalid_pixel_size(run_validate, images, tmp_path, value):
    write_yolo(tmp_path / "line", images[:2])
    with pytest.raises(UserError, match="--pixel-size is"):
        run_validate("--pixel-size", value)


def test_measure_evidence_excludes_the_training_images_of_the_shipped_weights(real_data, model):
    assert measure_evidence(model, load_dataset(real_data / "neu-det"), "train").labels == []
