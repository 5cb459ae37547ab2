"""Tests of the evidence that a pass requires."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from edge.config import ModelConfig
from edge.config.products import Rule
from edge.detection.anomaly.contrast_model import ContrastAnomalyModel
from edge.detection.detector import Detector
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, load_bundle
from edge.inference.session import InferenceSession
from edge.strip.grading.model_approval import build_model_approval, find_approval_faults
from tests.support.commands import REPOSITORY_ROOT
from tests.support.evidence import add_evidence, make_labels

LEARNED_BUNDLE = load_bundle(REPOSITORY_ROOT / "tests/fixtures/bundle-2")
"""An untrained network, which the released `learn` marked as taught."""
FOUND_PATCHES = make_labels("patches", 20, patches=0.8)
ANY_DEFECT = {}
PATCHES = {"classes": ["patches"]}
SCRATCHES = {"classes": ["scratches"]}
UNKNOWN = {"classes": ["unknown"]}


def find_faults(bundle, rule, thresholds=None):
    """Return the faults as text, without `model.accepted` and with it."""
    detector = Detector(InferenceSession(bundle, ["onnxruntime"]), thresholds)
    faults = {}
    for key, is_accepted in ("default", False), ("accepted", True):
        approval = build_model_approval(detector, ModelConfig(accepted=is_accepted))
        faults[key] = "; ".join(find_approval_faults(approval, [Rule(**rule)]))
    return SimpleNamespace(**faults)


def replace_anomaly_thresholds(bundle, **thresholds):
    model = ContrastAnomalyModel.from_bytes(bundle.extra_files[ANOMALY_MODEL_FILENAME])
    model = replace(model, thresholds={**model.thresholds, **thresholds})
    return bundle.replace_file(ANOMALY_MODEL_FILENAME, model.to_bytes())


@pytest.mark.parametrize("rule", [ANY_DEFECT, PATCHES, UNKNOWN, {"classes": ["hole", "patches"]}])
def test_learning_alone_is_no_evidence(rule):
    faults = find_faults(LEARNED_BUNDLE, rule)
    assert "has no evidence" in faults.default
    assert "edge-train validate" in faults.default
    assert not faults.accepted


def test_geometric_classes_need_no_evidence():
    failed_bundle = add_evidence(LEARNED_BUNDLE, make_labels("patches", 20))
    assert not find_faults(failed_bundle, {"classes": ["hole", "edge_defect"]}).default


@pytest.mark.parametrize(
    ("labels", "rule"),
    [
        (FOUND_PATCHES[:14] + make_labels("patches", 6), ANY_DEFECT),
        (make_labels("weld", 10, patches=0.8) + make_labels("weld", 10, unknown=0.8), ANY_DEFECT),
        (FOUND_PATCHES[:10] + make_labels("scratches", 30), PATCHES),
        (FOUND_PATCHES + make_labels("punched", 30, hole=1), ANY_DEFECT),
        (make_labels("weld", 10, unknown=0.8), UNKNOWN),
        (FOUND_PATCHES, {"min_score": 0.8}),
    ],
)
def test_sufficient_recall_allows_a_pass(labels, rule):
    assert not find_faults(add_evidence(LEARNED_BUNDLE, labels), rule).default


@pytest.mark.parametrize(
    ("labels", "rule", "expected_text"),
    [
        (FOUND_PATCHES[:13] + make_labels("patches", 7), ANY_DEFECT, "found 13 of 20"),
        (make_labels("patches", 3), ANY_DEFECT, "found 0 of 3"),
        (make_labels("patches", 20), SCRATCHES, "found 0 of 20"),
        (make_labels("scratches", 20, patches=0.9), SCRATCHES, "0 of 20 labeled defects of class"),
        (make_labels("scratches", 20, hole=1), SCRATCHES, "found 0 of 20"),
        (make_labels("hole", 30, hole=1) + make_labels("weld", 5), ANY_DEFECT, "found 0 of 5"),
        (FOUND_PATCHES + make_labels("weld", 4), UNKNOWN, "found 0 of 4"),
    ],
)
def test_accepted_never_overrides_a_measured_failure(labels, rule, expected_text):
    bundle = add_evidence(LEARNED_BUNDLE, labels)
    relearned_bundle = replace_anomaly_thresholds(bundle, unknown=0.4)
    assert expected_text in find_faults(bundle, rule).accepted
    assert expected_text in find_faults(relearned_bundle, rule).accepted


@pytest.mark.parametrize(
    ("labels", "rule", "thresholds", "expected_text"),
    [
        (FOUND_PATCHES[:19], ANY_DEFECT, {}, "on 19 labeled defects, and a pass needs 20"),
        (FOUND_PATCHES[:9], PATCHES, {}, "a pass needs 10"),
        (FOUND_PATCHES, SCRATCHES, {}, "no labeled defects of class scratches"),
        (FOUND_PATCHES, UNKNOWN, {}, "no labeled defects of class unknown"),
        (FOUND_PATCHES, ANY_DEFECT, {"patches": 0.99}, "only 0 of 20"),
        (FOUND_PATCHES, {"min_score": 0.9}, {}, "min_score up to 0.8"),
    ],
)
def test_accepted_stands_in_for_missing_evidence(labels, rule, thresholds, expected_text):
    faults = find_faults(add_evidence(LEARNED_BUNDLE, labels), rule, thresholds)
    assert expected_text in faults.default
    assert not faults.accepted


def test_raised_threshold_keeps_the_evidence_while_recall_reaches_the_floor():
    bundle = add_evidence(LEARNED_BUNDLE, FOUND_PATCHES)
    assert not find_faults(bundle, ANY_DEFECT, {"patches": 0.75, "scratches": 0.99}).default
    assert not find_faults(replace_anomaly_thresholds(bundle, patches=0.75), PATCHES).default
    assert (
        "0 of 20" in find_faults(replace_anomaly_thresholds(bundle, patches=0.9), PATCHES).default
    )


def test_new_anomaly_model_loses_the_evidence_of_the_old_one():
    bundle = add_evidence(LEARNED_BUNDLE, make_labels("weld", 20, unknown=0.9))
    faults = find_faults(replace_anomaly_thresholds(bundle, unknown=0.4), ANY_DEFECT)
    assert "only 0 of 20" in faults.default
    assert not faults.accepted


def test_measurement_of_float_weights_counts_only_as_a_failure():
    good_bundle = add_evidence(LEARNED_BUNDLE, FOUND_PATCHES, network_checksum=None)
    assert "has no evidence" in find_faults(good_bundle, ANY_DEFECT).default
    bad_bundle = add_evidence(LEARNED_BUNDLE, make_labels("patches", 20), network_checksum=None)
    assert "found 0 of 20" in find_faults(bad_bundle, ANY_DEFECT).accepted


@pytest.mark.parametrize(("map50", "is_failure"), [(0.01, True), (0.9, False)])
def test_map50_of_a_released_bundle_proves_only_a_failure(map50, is_failure):
    accuracy = {"data": "line/val", "images": 50, "map50": map50, "map50_95": 0}
    faults = find_faults(LEARNED_BUNDLE.replace_manifest_fields(accuracy=accuracy), ANY_DEFECT)
    assert faults.default
    assert bool(faults.accepted) == is_failure
