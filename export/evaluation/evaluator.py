"""Evaluates a model on labeled images: accuracy, speed, false alarms and robustness."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edge.common.types import FloatArray, GrayImage
from edge.domain.detections import Detections
from edge.inference.bundle import ModelMetadata
from export.data.dataset import Sample, read_images
from export.evaluation.metrics import DetectionMetrics, compute_metrics
from export.evaluation.model_adapter import EvaluationModel
from export.evaluation.report import (
    ClassReport,
    EvaluationReport,
    FalseAlarmRates,
    RobustnessResult,
)

log = logging.getLogger(__name__)


class Perturbation(NamedTuple):
    """An image change for the robustness test. `transform` returns unclipped gray levels."""

    description: str
    transform: Callable[[GrayImage, np.random.Generator], FloatArray]


PERTURBATIONS = {
    "dark": Perturbation("brightness × 0.5", lambda image, _: image * 0.5),
    "overexposed": Perturbation("brightness × 1.3, clipped", lambda image, _: image * 1.3),
    "noisy": Perturbation(
        "Gaussian noise of 10 grey levels",
        lambda image, rng: image + rng.normal(0, 10, image.shape),
    ),
}
_FLAGGED_DEFECTIVE_FRACTION = 0.95
_TIMED_PIXEL_COUNT = 20_000_000
_WARMUP_IMAGE_COUNT = 4


def filter_by_thresholds(detections: Detections, metadata: ModelMetadata) -> Detections:
    """Keep the detections that reach the model's threshold for their class."""
    thresholds = np.array([metadata.thresholds[name] for name in metadata.classes])
    return detections[detections.scores >= thresholds[detections.class_ids]]


def evaluate_model(
    model: EvaluationModel,
    split_name: str,
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    clean_samples: Sequence[Sample] = (),
    *,
    robustness: bool,
) -> EvaluationReport:
    """Evaluate a model.

    Args:
        model: The model to evaluate.
        split_name: The name of the samples in the report, such as `neu-det/val`.
        samples: Labeled images whose class ids index the model's classes.
        detections: The result of `model.detect_images` for the samples.
        clean_samples: Additional defect-free images for the false alarm rates.
        robustness: Whether to also evaluate each of the `PERTURBATIONS`.
    """
    metrics = compute_metrics(detections, [sample.labels for sample in samples])
    class_reports = _build_class_reports(metrics, model.metadata)
    images_per_s, mpx_per_s = _measure_throughput(model, samples)
    perturbations = PERTURBATIONS if robustness else {}
    return EvaluationReport(
        model_name=model.metadata.name,
        runtime=model.runtime_label,
        split_name=split_name,
        image_count=len(samples),
        map50=metrics.map50,
        map50_95=metrics.map50_95,
        precision=float(np.mean([report.precision for report in class_reports.values()])),
        recall=float(np.mean([report.recall for report in class_reports.values()])),
        classes=class_reports,
        parameter_count=model.parameter_count,
        gflops_640=model.gflops_640,
        images_per_s=images_per_s,
        mpx_per_s=mpx_per_s,
        false_alarms=_measure_false_alarms(model, samples, detections, clean_samples),
        robustness={
            name: _measure_robustness(model, samples, perturbation)
            for name, perturbation in perturbations.items()
        },
    )


def _build_class_reports(
    metrics: DetectionMetrics, metadata: ModelMetadata
) -> dict[str, ClassReport]:
    reports = {}
    for class_id, class_metrics in metrics.items():
        name = metadata.classes[class_id]
        true_positives, detection_count = class_metrics.count_detections(metadata.thresholds[name])
        reports[name] = ClassReport(
            label_count=class_metrics.label_count,
            threshold=metadata.thresholds[name],
            precision=true_positives / max(1, detection_count),
            recall=true_positives / class_metrics.label_count,
            ap50=class_metrics.ap50,
            ap50_95=class_metrics.ap50_95,
        )
    return reports


def _measure_throughput(model: EvaluationModel, samples: Sequence[Sample]) -> tuple[float, float]:
    """Return images/s and Mpx/s, from pixels in memory to boxes at the model's own thresholds."""
    cumulative_pixels = np.cumsum([np.prod(sample.size) * model.zoom**2 for sample in samples])
    image_count = 1 + int(np.searchsorted(cumulative_pixels, _TIMED_PIXEL_COUNT))
    images = list(read_images(samples[:image_count]))
    model.detect_images(images[:_WARMUP_IMAGE_COUNT], score_threshold=None)
    start_time = time.perf_counter()
    model.detect_images(images, score_threshold=None)
    elapsed_s = time.perf_counter() - start_time
    return len(images) / elapsed_s, sum(image.size for image in images) / 1e6 / elapsed_s


def _measure_false_alarms(
    model: EvaluationModel,
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    clean_samples: Sequence[Sample],
) -> FalseAlarmRates | None:
    defective_results: list[Detections] = []
    clean_results: list[Detections] = []
    for sample, boxes in zip(samples, detections, strict=True):
        if len(sample.labels):
            defective_results.append(boxes)
        else:
            clean_results.append(boxes)
    unlabeled_samples = [sample for sample in clean_samples if not len(sample.labels)]
    if skipped_count := len(clean_samples) - len(unlabeled_samples):
        log.warning("%d clean images have labeled boxes and are not counted", skipped_count)
    clean_results += model.detect_images(read_images(unlabeled_samples))
    if not clean_results:
        return None
    has_alarm = [len(filter_by_thresholds(boxes, model.metadata)) > 0 for boxes in clean_results]
    threshold = np.quantile(_get_top_scores(defective_results), 1 - _FLAGGED_DEFECTIVE_FRACTION)
    return FalseAlarmRates(
        image_count=len(clean_results),
        at_thresholds=float(np.mean(has_alarm)),
        at_95_percent_flagged=float(np.mean(_get_top_scores(clean_results) >= threshold)),
    )


def _get_top_scores(detections: Sequence[Detections]) -> FloatArray:
    return np.array([boxes.scores.max(initial=0) for boxes in detections])


def _measure_robustness(
    model: EvaluationModel, samples: Sequence[Sample], perturbation: Perturbation
) -> RobustnessResult:
    rng = np.random.default_rng(0)
    images = (
        perturbation.transform(image, rng).round().clip(0, 255).astype(np.uint8)
        for image in read_images(samples)
    )
    metrics = compute_metrics(model.detect_images(images), [sample.labels for sample in samples])
    return RobustnessResult(
        description=perturbation.description, map50=metrics.map50, map50_95=metrics.map50_95
    )
