"""Descriptions of a model's evidence for commands and the console."""

from edge.detection.recall import (
    MIN_CLASS_LABEL_COUNT,
    MIN_OVERALL_LABEL_COUNT,
    MIN_RECALL_PERCENT,
    Recall,
    RecallAssessment,
)

VALIDATION_REMEDY = "run edge-train validate on held-out labeled images of this line"
TRAINING_REMEDY = "train it on more labeled images of this line, or for longer"
_STATUS_TEXTS = {
    "sufficient": "sufficient",
    "failed": "failed",
    "too_few_labels": "too few labels",
    "changed": "thresholds or surface changed",
}


def format_evidence_summary(assessment: RecallAssessment) -> str:
    """Return a few words on the overall evidence, for a table cell."""
    if assessment.failed_map50 is not None:
        return f"mAP50 {100 * assessment.failed_map50:.1f} (failed)"
    if assessment.overall and (assessment.is_measured_as_bundle or assessment.has_failed):
        return _format_recall(assessment.overall)
    return "none"


def format_evidence_report(assessment: RecallAssessment) -> list[str]:
    """Return sentences on a bundle's evidence, and on what it needs to pass coils."""
    if assessment.is_measured_as_bundle or (assessment.overall and assessment.has_failed):
        sentences = format_measurement(assessment)
    else:
        sentences = [f"Evidence from this line: {format_evidence_summary(assessment)}."]
    if assessment.has_failed:
        sentences.append(
            f"The model misses too many defects, and model.accepted does not override that: "
            f"{TRAINING_REMEDY}."
        )
    elif not assessment.is_sufficient:
        sentences.append(
            f"Without sufficient evidence no coil passes, unless model.accepted is set: "
            f"{VALIDATION_REMEDY}."
        )
    return sentences


def format_measurement(assessment: RecallAssessment) -> list[str]:
    """Return sentences with the recall of a model that has evidence, and the limits."""
    assert assessment.overall
    sentences = [f"Recall on {assessment.split_name}: {_format_recall(assessment.overall)}."]
    if assessment.classes:
        recalls = [f"{name} {_format_recall(item)}" for name, item in assessment.classes.items()]
        sentences.append(f"By class: {', '.join(recalls)}.")
    sentences.append(
        f"A pass needs {MIN_RECALL_PERCENT}% of at least {MIN_CLASS_LABEL_COUNT} labels for each "
        f"class that a rule names, or of at least {MIN_OVERALL_LABEL_COUNT} overall for a rule "
        "that names none."
    )
    if assessment.is_from_reviews:
        sentences.append(
            "The labels are reviewed detections, so recall is overstated by every missed defect "
            "that nobody added in the console."
        )
    return sentences


def _format_recall(recall: Recall) -> str:
    status = recall.get_status()
    count = recall.measured_count if status == "failed" else recall.found_count
    return f"{count} of {recall.label_count} ({_STATUS_TEXTS[status]})"
