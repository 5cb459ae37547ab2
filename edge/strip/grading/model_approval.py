"""The check that each model of a coil is known to find the defects that the rules count."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from edge.config import ModelConfig
from edge.config.products import Rule
from edge.detection.detector import Detector
from edge.detection.recall import (
    MIN_RECALL_PERCENT,
    RecallAssessment,
    assess_detector,
)
from edge.detection.recall_formatting import TRAINING_REMEDY, VALIDATION_REMEDY
from edge.domain.geometric_classes import GEOMETRIC_CLASS_NAMES
from edge.strip.grading.reason import VerdictReason

if TYPE_CHECKING:
    from edge.strip.grading.context import GradingContext


class ModelApproval(BaseModel):
    """The grounds on which a model may pass a coil. It is stored under its field names.

    Attributes:
        model: The model's name and digest.
        is_accepted: The value of `model.accepted`, which stands in for missing evidence.
        recall: The model's evidence at the thresholds that it ran with.
    """

    model_config = ConfigDict(frozen=True)

    model: str
    is_accepted: bool = False
    recall: RecallAssessment = RecallAssessment()


def build_model_approval(detector: Detector, model_config: ModelConfig) -> ModelApproval:
    model_info = detector.model_info
    return ModelApproval(
        model=f"{model_info.name} {model_info.digest}",
        is_accepted=model_config.accepted,
        recall=assess_detector(detector),
    )


def check_model_approvals(context: "GradingContext") -> Iterator[VerdictReason]:
    """Yield an `ungraded` reason for each piece of evidence that the coil's rules lack."""
    # Only a coil that an earlier release inspected has these. Its stored text must not change.
    texts = [
        f"model {model} was neither taught on this line nor accepted"
        for model in context.unapproved_models
    ]
    rules = context.rules.rules if context.rules else []
    for approval in context.approvals:
        texts += find_approval_faults(approval, rules)
    for text in dict.fromkeys(texts):
        yield VerdictReason("ungraded", text)


def find_approval_faults(approval: ModelApproval, rules: Sequence[Rule]) -> list[str]:
    """Return each distinct reason why a model cannot pass a coil under `rules`."""
    faults = (
        _find_fault(approval, class_name, rule.min_score)
        for rule in rules
        for class_name in _iterate_required_classes(rule)
    )
    return [f"model {approval.model} {fault}" for fault in dict.fromkeys(faults) if fault]


def _iterate_required_classes(rule: Rule) -> Iterator[str | None]:
    """Yield the classes that need evidence. None stands for the overall recall."""
    if rule.classes is None:
        yield None
    else:
        yield from (name for name in rule.classes if name not in GEOMETRIC_CLASS_NAMES)


def _find_fault(approval: ModelApproval, class_name: str | None, min_score: float) -> str | None:
    assessment = approval.recall
    recall = assessment.classes.get(class_name) if class_name else assessment.overall
    status = recall.get_status(min_score) if recall else None
    if status == "sufficient":
        return None
    if status == "failed":
        return _format_failure(assessment, class_name)
    # A model that failed as a whole is not accepted for a class that lacks enough labels.
    if assessment.has_failed and status != "changed":
        return _format_failure(assessment, None)
    if approval.is_accepted:
        return None

    remedy = f"{VALIDATION_REMEDY}, or set model.accepted"
    if not assessment.is_measured_as_bundle:
        return f"has no evidence that it finds defects on this line: {remedy}"
    subject = _format_subject(class_name)
    if recall is None:
        return f"was validated on no {subject}: {remedy}"
    if status == "too_few_labels":
        return (
            f"was validated on {recall.label_count} {subject}, and a pass needs "
            f"{recall.min_label_count}: {remedy}"
        )
    if recall.max_score:
        return (
            f"finds {MIN_RECALL_PERCENT}% of the {subject} only with a min_score up to "
            f"{recall.max_score:g}: lower the rule's min_score of {min_score:g}, "
            "or set model.accepted"
        )
    return (
        f"is known to find only {recall.found_count} of {recall.label_count} {subject} with its "
        f"present thresholds and surface, and a pass needs {MIN_RECALL_PERCENT}%: restore the "
        f"thresholds, {remedy}"
    )


def _format_failure(assessment: RecallAssessment, class_name: str | None) -> str:
    recall = assessment.classes[class_name] if class_name else assessment.overall
    if recall:
        result = (
            f"found {recall.measured_count} of {recall.label_count} {_format_subject(class_name)} "
            f"in {assessment.split_name}, and a pass needs {MIN_RECALL_PERCENT}%"
        )
    else:
        map50 = assessment.failed_map50 or 0
        result = f"scored only {100 * map50:.1f} mAP50 on {assessment.split_name}"
    return f"{result}, even with model.accepted: {TRAINING_REMEDY}"


def _format_subject(class_name: str | None) -> str:
    return f"labeled defects of class {class_name}" if class_name else "labeled defects"
