"""Checks that reject a converted model if it differs too much from its float model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from edge.common.errors import UserError
from edge.common.geometry import compute_iou
from edge.common.types import BoolArray, GrayImage
from edge.domain.detections import Detections
from edge.inference.bundle import Accuracy
from export.conversion.synthetic_images import render_dense_defect_image
from export.data.dataset import Dataset, Sample, read_images
from export.evaluation.metrics import compute_metrics
from export.evaluation.model_adapter import EvaluationModel

MAX_MAP50_LOSS = 0.01
MIN_AGREEMENT = 0.97
MIN_COMPARED_BOX_COUNT = 200
"""With fewer detections or labels, a single changed box would use up the whole tolerance."""
_MAX_SIMULATED_IMAGE_COUNT = 40
_MIN_MATCH_IOU = 0.2
"""This is low because two models can split a long defect into boxes at different positions."""
_MAX_MATCH_SCORE_DIFFERENCE = 0.1


class CheckResult(NamedTuple):
    """The comparison of a converted model with its float model."""

    passed: bool
    formatted_loss: str
    formatted_limit: str
    summary: str
    """What was measured, and on which images."""
    accuracy: Accuracy | None = None
    """The accuracy on the validation split, if labeled data was used."""


class AccuracyCheck(Protocol):
    """Runs the float model once, and compares any number of converted models with its results."""

    def check_model(self, converted_model: EvaluationModel) -> CheckResult: ...

    def get_images(self) -> Iterable[GrayImage]:
        """Return the images on which the models are compared."""


class MapLossCheck:
    """Limits the loss of mAP50 on `val`, supplemented with training images if `val` is small."""

    def __init__(self, float_model: EvaluationModel, dataset: Dataset) -> None:
        classes = float_model.metadata.classes
        validation_samples = dataset.get_split("val", classes)
        self._dataset_name = dataset.name
        self._validation_count = len(validation_samples)
        self._samples = supplement_validation_samples(
            validation_samples, dataset.get_split("train", classes)
        )
        self._labels = [sample.labels for sample in self._samples]
        float_detections = float_model.detect_images(self.get_images())
        self._float_map50 = compute_metrics(float_detections, self._labels).map50

    def get_images(self) -> Iterable[GrayImage]:
        return read_images(self._samples)

    def check_model(self, converted_model: EvaluationModel) -> CheckResult:
        detections = converted_model.detect_images(self.get_images())
        map50 = compute_metrics(detections, self._labels).map50
        validation_count = self._validation_count
        validation_metrics = compute_metrics(
            detections[:validation_count], self._labels[:validation_count]
        )
        image_counts = f"{validation_count} val"
        if training_count := len(detections) - validation_count:
            image_counts += f" and {training_count} train"
        loss = self._float_map50 - map50
        loss_points = round(100 * loss, 1) + 0  # Adding zero turns -0.0 into 0.0.
        return CheckResult(
            passed=loss <= MAX_MAP50_LOSS,
            formatted_loss=f"{loss_points:.1f} mAP50",
            formatted_limit=f"a loss of {100 * MAX_MAP50_LOSS:.1f} mAP50",
            summary=(
                f"{100 * map50:.1f} against {100 * self._float_map50:.1f} in float, "
                f"on {image_counts} images"
            ),
            accuracy=Accuracy(
                data=f"{self._dataset_name}/val",
                images=validation_count,
                map50=round(validation_metrics.map50, 4),
                map50_95=round(validation_metrics.map50_95, 4),
            ),
        )


def supplement_validation_samples(
    validation_samples: Sequence[Sample], training_samples: Sequence[Sample]
) -> list[Sample]:
    """Append random training samples until there are `MIN_COMPARED_BOX_COUNT` labels."""
    samples = list(validation_samples)
    label_count = sum(len(sample.labels) for sample in samples)
    for index in np.random.default_rng(0).permutation(len(training_samples)):
        sample = training_samples[index]
        if label_count < MIN_COMPARED_BOX_COUNT and len(sample.labels):
            samples.append(sample)
            label_count += len(sample.labels)
    return samples


class AgreementCheck:
    """Requires a converted model to reproduce the float model's detections on simulated images."""

    def __init__(self, float_model: EvaluationModel) -> None:
        self._images: list[GrayImage] = []
        self._expected: list[Detections] = []
        for seed in range(_MAX_SIMULATED_IMAGE_COUNT):
            image = render_dense_defect_image(seed)
            self._images.append(image)
            self._expected += float_model.detect_images([image], score_threshold=None)
            detection_count = sum(map(len, self._expected))
            if detection_count >= MIN_COMPARED_BOX_COUNT:
                return
        raise UserError(
            f"the model detects {detection_count} defects in simulated images, and the accuracy "
            f"check needs {MIN_COMPARED_BOX_COUNT}: pass its training data set as --data"
        )

    def get_images(self) -> Iterable[GrayImage]:
        return self._images

    def check_model(self, converted_model: EvaluationModel) -> CheckResult:
        pairs = zip(self._expected, converted_model.detect_images(self._images), strict=True)
        is_matched = np.concatenate([match_detections(*pair) for pair in pairs])
        agreement = float(is_matched.mean())
        return CheckResult(
            passed=agreement >= MIN_AGREEMENT,
            formatted_loss=f"{1 - agreement:.1%}",
            formatted_limit=f"{MIN_AGREEMENT:.0%} agreement",
            summary=(
                f"{agreement:.1%} agreement with float, on {len(is_matched)} simulated detections"
            ),
        )


def match_detections(expected: Detections, actual: Detections) -> BoolArray:
    """Return whether each expected box overlaps an actual box of its class with a similar score."""
    is_match = (
        (compute_iou(expected.xyxy, actual.xyxy) > _MIN_MATCH_IOU)
        & (expected.class_ids[:, None] == actual.class_ids)
        & (np.abs(expected.scores[:, None] - actual.scores) < _MAX_MATCH_SCORE_DIFFERENCE)
    )
    return np.asarray(is_match.any(axis=1))
