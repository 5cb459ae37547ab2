"""Bundles with constructed evidence."""

from edge.inference.bundle import ANOMALY_MODEL_FILENAME, NETWORK_FILENAME
from edge.inference.evidence import Evidence, LabelResult


def make_labels(class_name, count, **scores):
    return [LabelResult(class_name=class_name, scores=scores)] * count


def add_evidence(bundle, labels, **changes):
    """Return the bundle as if its validation had given these label results."""
    manifest = bundle.manifest
    anomaly_model_checksum = manifest.sha256.get(ANOMALY_MODEL_FILENAME)
    evidence = Evidence(
        split_name="line/val",
        image_count=len(labels),
        is_from_reviews=False,
        network_checksum=manifest.sha256[NETWORK_FILENAME],
        anomaly_model_checksum=anomaly_model_checksum,
        thresholds=manifest.thresholds | ({"unknown": 0.5} if anomaly_model_checksum else {}),
        labels=labels,
    )
    return bundle.replace_manifest_fields(evidence=evidence.model_copy(update=changes))
