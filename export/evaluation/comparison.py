"""Compares two models on the same images, class by class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from edge.domain.detections import Detections
from edge.inference.bundle import ModelMetadata
from export.data.dataset import Sample
from export.evaluation.evaluator import filter_by_thresholds
from export.evaluation.metrics import compute_metrics
from export.evaluation.report import ReportModel


class ModelDetections(NamedTuple):
    """A model's detections in each image, down to `SCORING_THRESHOLD`."""

    metadata: ModelMetadata
    detections: Sequence[Detections]


class ClassResult(ReportModel):
    """One model's result on one class. Detections are counted at the model's own threshold."""

    true_positives: int = Field(alias="right")
    false_positives: int = Field(alias="false")
    ap50: float | None
    """None if the images have no label of this class."""


class ClassComparison(ReportModel):
    """Both models' results on one class. A result is None if that model lacks the class."""

    label_count: int = Field(alias="boxes")
    candidate: ClassResult | None = Field(alias="model")
    baseline: ClassResult | None = Field(alias="against")


class ModelComparison(ReportModel):
    """The comparison of a candidate model with a baseline model."""

    baseline_name: str = Field(alias="against")
    classes: dict[str, ClassComparison]


def compare_models(
    samples: Sequence[Sample], candidate: ModelDetections, baseline: ModelDetections
) -> ModelComparison:
    """Compare two models. The samples' class ids must index the candidate's classes."""
    class_names = list(dict.fromkeys([*candidate.metadata.classes, *baseline.metadata.classes]))
    labels = [sample.labels for sample in samples]
    label_counts = np.bincount(Detections.join_parts(labels).class_ids, minlength=len(class_names))
    candidate_results = _compute_class_results(candidate, labels, class_names)
    baseline_results = _compute_class_results(baseline, labels, class_names)
    classes = {
        name: ClassComparison(
            label_count=label_count,
            candidate=candidate_results.get(name),
            baseline=baseline_results.get(name),
        )
        for name, label_count in zip(class_names, label_counts.tolist(), strict=True)
    }
    return ModelComparison(baseline_name=baseline.metadata.name, classes=classes)


def _compute_class_results(
    model: ModelDetections, labels: Sequence[Detections], class_names: list[str]
) -> dict[str, ClassResult]:
    """Score each of a model's classes against labels whose class ids index `class_names`."""
    metadata = model.metadata
    id_map = np.array([class_names.index(name) for name in metadata.classes])
    remapped = [replace(boxes, class_ids=id_map[boxes.class_ids]) for boxes in model.detections]
    metrics = compute_metrics(remapped, labels)
    reported = filter_by_thresholds(Detections.join_parts(model.detections), metadata)
    results = {}
    for class_id, name in enumerate(metadata.classes):
        if class_metrics := metrics.get(id_map[class_id]):
            true_positives, total = class_metrics.count_detections(metadata.thresholds[name])
            results[name] = ClassResult(
                true_positives=true_positives,
                false_positives=total - true_positives,
                ap50=class_metrics.ap50,
            )
        else:
            false_positives = int(np.count_nonzero(reported.class_ids == class_id))
            results[name] = ClassResult(
                true_positives=0, false_positives=false_positives, ap50=None
            )
    return results
