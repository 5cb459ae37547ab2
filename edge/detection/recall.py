"""The recall that a model's evidence shows at given thresholds, and whether it allows a pass."""

import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from edge.detection.anomaly.contrast_model import ANOMALY_CLASS_NAME
from edge.detection.detector import Detector
from edge.domain.geometric_classes import GEOMETRIC_CLASS_NAMES
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, NETWORK_FILENAME, Manifest, ModelMetadata
from edge.inference.evidence import LabelResult

MIN_RECALL_PERCENT = 70
MIN_OVERALL_LABEL_COUNT = 20
MIN_CLASS_LABEL_COUNT = 10
MIN_MAP50 = 0.2
"""Without evidence, a lower mAP50 in the manifest is a failure. A higher one proves no recall."""

RecallStatus = Literal["sufficient", "failed", "too_few_labels", "changed"]


class Recall(BaseModel):
    """The recall of one class or of all. It is stored with verdicts, under its field names.

    Attributes:
        min_label_count: The `label_count` that a pass requires.
        measured_count: The number of labels that were found in the measurement.
        found_count: How many of those the running model is known to find at its thresholds.
        max_score: The highest minimum score at which the recall reaches the floor, or 0.
    """

    model_config = ConfigDict(frozen=True)

    label_count: int
    min_label_count: int
    measured_count: int
    found_count: int
    max_score: float

    def get_status(self, min_score: float = 0) -> RecallStatus:
        """Return the status for a rule that counts only scores of at least `min_score`.

        A recall below the floor is a failure however few the labels. `changed` means that the
        measurement was sufficient, but does not hold for the present thresholds or model files.
        """
        required_count = _compute_required_count(self.label_count)
        if self.measured_count < required_count:
            return "failed"
        if self.label_count < self.min_label_count:
            return "too_few_labels"
        if self.found_count < required_count or min_score > self.max_score:
            return "changed"
        return "sufficient"


class RecallAssessment(BaseModel):
    """What is known of a model's recall. It is stored with verdicts, under its field names.

    Attributes:
        split_name: The labeled images, or None if nothing was measured.
        is_from_reviews: See `Evidence.is_from_reviews`.
        is_measured_as_bundle: False for a measurement of float weights, which can only fail.
        overall: The recall of all labels by boxes of any class.
        classes: The recall of each labeled class by boxes of that class.
        failed_map50: The mAP50 of a bundle without evidence, if it is below `MIN_MAP50`.
    """

    model_config = ConfigDict(frozen=True)

    split_name: str | None = None
    is_from_reviews: bool = False
    is_measured_as_bundle: bool = False
    overall: Recall | None = None
    classes: dict[str, Recall] = {}
    failed_map50: float | None = None

    @property
    def has_failed(self) -> bool:
        """Whether the model as a whole was measured to miss too many defects."""
        if self.overall:
            return self.overall.get_status() == "failed"
        return self.failed_map50 is not None

    @property
    def is_sufficient(self) -> bool:
        """Whether the model may pass a coil under a rule that names no class."""
        return self.overall is not None and self.overall.get_status() == "sufficient"


_assessments: "weakref.WeakKeyDictionary[Detector, RecallAssessment]" = weakref.WeakKeyDictionary()


def assess_detector(detector: Detector) -> RecallAssessment:
    """Assess a bundle at the thresholds of its detector. The result is computed only once."""
    if detector not in _assessments:
        thresholds = dict(zip(detector.classes, detector.thresholds.tolist(), strict=True))
        _assessments[detector] = assess_model(detector.model.metadata, thresholds)
    return _assessments[detector]


def assess_model(
    metadata: ModelMetadata, thresholds: Mapping[str, float] | None = None
) -> RecallAssessment:
    """Assess a bundle or float weights at `thresholds`, by default those of the measurement."""
    manifest = metadata if isinstance(metadata, Manifest) else None
    evidence = metadata.evidence
    if evidence is None:
        if manifest and manifest.accuracy and manifest.accuracy.map50 < MIN_MAP50:
            accuracy = manifest.accuracy
            return RecallAssessment(split_name=accuracy.data, failed_map50=accuracy.map50)
        return RecallAssessment()

    checksums = manifest.sha256 if manifest else {}
    is_same_network = evidence.network_checksum == checksums.get(NETWORK_FILENAME)
    valid_thresholds = dict(thresholds or evidence.thresholds) if is_same_network else {}
    if evidence.anomaly_model_checksum != checksums.get(ANOMALY_MODEL_FILENAME):
        valid_thresholds.pop(ANOMALY_CLASS_NAME, None)

    labels = [label for label in evidence.labels if not _is_geometric(label)]
    labels_by_class: dict[str, list[LabelResult]] = {}
    for label in evidence.labels:
        name = label.class_name
        if name not in metadata.classes and not _is_geometric(label):
            # The anomaly model exists to report the defects that no other class accounts for.
            name = ANOMALY_CLASS_NAME
        if name in evidence.thresholds and name not in GEOMETRIC_CLASS_NAMES:
            scores = {name: label.scores[name]} if name in label.scores else {}
            labels_by_class.setdefault(name, []).append(label.model_copy(update={"scores": scores}))
    return RecallAssessment(
        split_name=evidence.split_name,
        is_from_reviews=evidence.is_from_reviews,
        is_measured_as_bundle=is_same_network and manifest is not None,
        overall=_compute_recall(labels, valid_thresholds, MIN_OVERALL_LABEL_COUNT),
        classes={
            name: _compute_recall(class_labels, valid_thresholds, MIN_CLASS_LABEL_COUNT)
            for name, class_labels in sorted(labels_by_class.items())
        },
    )


def _is_geometric(label: LabelResult) -> bool:
    """Return whether geometry accounts for a label, which then says nothing about the model."""
    if label.class_name in GEOMETRIC_CLASS_NAMES:
        return True
    return bool(label.scores) and set(label.scores).issubset(GEOMETRIC_CLASS_NAMES)


def _compute_required_count(label_count: int) -> int:
    return math.ceil(MIN_RECALL_PERCENT * label_count / 100)


def _compute_recall(
    labels: Sequence[LabelResult], thresholds: Mapping[str, float], min_label_count: int
) -> Recall:
    """Count labels. Only scores of the classes in `thresholds` count towards `found_count`."""
    found_scores = []
    for label in labels:
        scores = [
            score
            for name, score in label.scores.items()
            if name not in GEOMETRIC_CLASS_NAMES and score >= thresholds.get(name, math.inf)
        ]
        if scores:
            found_scores.append(max(scores))
    found_scores.sort(reverse=True)
    required_count = _compute_required_count(len(labels))
    reaches_floor = 0 < required_count <= len(found_scores)
    return Recall(
        label_count=len(labels),
        min_label_count=min_label_count,
        measured_count=sum(1 for label in labels if label.scores),
        found_count=len(found_scores),
        max_score=found_scores[required_count - 1] if reaches_floor else 0,
    )
