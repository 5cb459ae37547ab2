"""Measures which held-out labels a model finds when it runs as it does on the appliance."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from edge.common.errors import UserError
from edge.common.geometry import compute_axis_overlaps
from edge.common.resampling import resample_image
from edge.common.types import BoolArray, FloatArray, GrayImage
from edge.detection.detector import Detector, LoadedModel
from edge.detection.recall import assess_model
from edge.detection.screening.regions import is_screenable
from edge.domain.detections import Detections
from edge.domain.runtime import RuntimeName
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, NETWORK_FILENAME, Bundle, Manifest
from edge.inference.evidence import Evidence, LabelResult
from edge.inference.session import InferenceSession
from edge.strip.quality.image_analysis import find_strip_edges
from export.data.dataset import Dataset
from export.data.fingerprints import compute_fingerprint, get_training_fingerprints
from export.evaluation.screening import find_screened_detections

log = logging.getLogger(__name__)

CPU_RUNTIMES: tuple[RuntimeName, ...] = ("openvino", "onnxruntime")
_MIN_OVERLAP_FRACTION = 0.5
"""Of the smaller box. IoU would reject a long or diffuse defect that is detected in parts."""
_SCORE_DECIMALS = 4


def open_cpu_session(bundle: Bundle) -> InferenceSession:
    """Load a CPU bundle in the runtime that the appliance would select, or else in ONNX Runtime."""
    is_cpu_bundle = bundle.manifest.target == "x86-cpu"
    return InferenceSession(bundle, CPU_RUNTIMES if is_cpu_bundle else ["onnxruntime"])


def attach_evidence(
    bundle: Bundle, dataset: Dataset, split: str, excluded_fingerprints: Collection[str] = ()
) -> Bundle:
    """Return the bundle with new evidence, and with the data set's pixel size if it has none.

    `measure_evidence` describes the arguments.

    Raises:
        UserError: The bundle records a failure, and the new labels are too few to replace it.
    """
    evidence = measure_evidence(open_cpu_session(bundle), dataset, split, excluded_fingerprints)
    pixel_size_mm = bundle.manifest.pixel_size_mm or dataset.pixel_size_mm
    new_bundle = bundle.replace_manifest_fields(evidence=evidence, pixel_size_mm=pixel_size_mm)
    _check_failures_are_remeasured(bundle.manifest, new_bundle.manifest)
    return new_bundle


def measure_evidence(
    model: LoadedModel, dataset: Dataset, split: str, excluded_fingerprints: Collection[str] = ()
) -> Evidence:
    """Run a model at its own thresholds and pixel size, and record the result for each label.

    Images that the model was trained on, and copies of an earlier image, are excluded.

    Args:
        model: A loaded bundle or float weights.
        dataset: The labeled images. Their classes need not be those of the model.
        split: The name of the split, or `all`.
        excluded_fingerprints: Training images in addition to those that the model records.
    """
    metadata = model.metadata
    detector = Detector(model)
    skipped_fingerprints = get_training_fingerprints(metadata).union(excluded_fingerprints)
    samples = [sample for sample in dataset.get_split(split) if len(sample.labels)]
    results: list[LabelResult] = []
    image_count = 0
    for sample in samples:
        image = sample.read_image()
        fingerprint = compute_fingerprint(image)
        if fingerprint in skipped_fingerprints:
            continue
        skipped_fingerprints.add(fingerprint)
        image_count += 1
        resampled_image = resample_image(image, dataset.pixel_size_mm, metadata.pixel_size_mm)
        y_scale, x_scale = np.divide(resampled_image.shape, image.shape)
        labels = replace(sample.labels, xyxy=sample.labels.xyxy * ([x_scale, y_scale] * 2))
        detections = _detect_as_appliance(detector, resampled_image)
        results += match_labels(labels, dataset.classes, detections, detector.classes)
    if skipped_count := len(samples) - image_count:
        log.warning(
            "%d of %d labeled images are no evidence, because they are training images or copies",
            skipped_count,
            len(samples),
        )
    checksums = metadata.sha256 if isinstance(metadata, Manifest) else {}
    return Evidence(
        split_name=f"{dataset.name}/{split}",
        image_count=image_count,
        is_from_reviews=dataset.is_from_reviews,
        network_checksum=checksums.get(NETWORK_FILENAME),
        anomaly_model_checksum=checksums.get(ANOMALY_MODEL_FILENAME),
        thresholds=dict(zip(detector.classes, detector.thresholds.tolist(), strict=True)),
        labels=results,
    )


def match_labels(
    labels: Detections,
    label_classes: Sequence[str],
    detections: Detections,
    detection_classes: Sequence[str],
) -> list[LabelResult]:
    """Return, for each label of one image, the highest score of each class that covers it."""
    results = []
    is_covering = _find_covering_boxes(labels.xyxy, detections.xyxy)
    for label_class_id, label_mask in zip(labels.class_ids, is_covering, strict=True):
        scores: dict[str, float] = {}
        for _, score, class_id in detections[label_mask].sort_by_score():
            scores.setdefault(detection_classes[class_id], round(score, _SCORE_DECIMALS))
        results.append(LabelResult(class_name=label_classes[label_class_id], scores=scores))
    return results


def _find_covering_boxes(label_xyxy: FloatArray, box_xyxy: FloatArray) -> BoolArray:
    """Return a [labels, boxes] mask."""
    x_overlaps, y_overlaps = compute_axis_overlaps(label_xyxy, box_xyxy)
    overlap_areas = x_overlaps.clip(0) * y_overlaps.clip(0)
    label_areas, box_areas = (
        (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1) for xyxy in (label_xyxy, box_xyxy)
    )
    min_areas = _MIN_OVERLAP_FRACTION * np.minimum(label_areas[:, None], box_areas)
    return np.asarray((overlap_areas > 0) & (overlap_areas >= min_areas))


def _detect_as_appliance(detector: Detector, image: GrayImage) -> Detections:
    """Detect within the strip edges, and screen even a crop, as its whole frame would be."""
    strip_edges = find_strip_edges(image, has_anomaly_model=detector.anomaly_model is not None)
    detections = detector.submit_image(image, strip_edges=strip_edges).wait_for_result().detections
    if detector.screen_runtime is None or is_screenable(image.shape):
        return detections
    is_selected = find_screened_detections(
        detector.screen_runtime, image, detections, detector.min_screened_score
    )
    return detections[is_selected | (detections.class_ids >= detector.known_class_count)]


def _check_failures_are_remeasured(old_manifest: Manifest, new_manifest: Manifest) -> None:
    """Prevent a few labels from turning a failure into missing evidence, which can be accepted."""
    old, new = assess_model(old_manifest), assess_model(new_manifest)
    comparisons = [
        (f"labels of {name}", recall, new.classes.get(name)) for name, recall in old.classes.items()
    ]
    if old.overall:
        comparisons.insert(0, ("labels", old.overall, new.overall))
    for subject, old_recall, new_recall in comparisons:
        label_count = new_recall.label_count if new_recall else 0
        required_count = min(old_recall.label_count, old_recall.min_label_count)
        is_failure_lost = old_recall.get_status() == "failed" and not (
            new_recall and new_recall.get_status() == "failed"
        )
        if is_failure_lost and label_count < required_count:
            raise UserError(
                f"model {old_manifest.name} failed on {old.split_name}, and {new.split_name} has "
                f"{label_count} held-out {subject}: replacing that result needs {required_count}"
            )
