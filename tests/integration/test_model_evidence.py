"""The stored verdict of a coil, for each kind of evidence that its model can have."""

import pytest

from edge.inference.session import InferenceSession
from tests.support.evidence import add_evidence, make_labels
from tests.support.fake_line import FakeLine
from tests.support.images import make_defective_strip
from tests.support.learning_cases import make_clean_strip

FOUND_LABELS = make_labels("patches", 20, patches=0.8)
MISSED_LABELS = make_labels("patches", 20)


def inspect_coil(bundle, data_dir, pixels, *, is_accepted=False):
    products = {"default": {"rules": [{}]}}
    session = InferenceSession(bundle, ["onnxruntime"])
    line = FakeLine(session, data_dir, {}, model={"accepted": is_accepted}, products=products)
    line.push_frame(pixels)
    [coil] = line.finish_run().coils
    return coil


@pytest.mark.parametrize(
    ("labels", "is_accepted", "expected_verdict"),
    [
        (None, False, "ungraded"),
        (None, True, "pass"),
        (FOUND_LABELS, False, "pass"),
        (MISSED_LABELS, True, "ungraded"),
    ],
)
def test_clean_coil_passes_only_with_evidence_or_acceptance(
    model, tmp_path, labels, is_accepted, expected_verdict
):
    bundle = model.bundle.replace_manifest_fields(taught=True)
    if labels:
        bundle = add_evidence(bundle, labels)
    pixels = make_clean_strip(512, width=1024, margin_px=96)
    coil = inspect_coil(bundle, tmp_path, pixels, is_accepted=is_accepted)
    assert coil["verdict"] == expected_verdict


def test_found_defect_holds_a_coil_although_the_model_has_failed(model, tmp_path):
    bundle = add_evidence(model.bundle, MISSED_LABELS)
    assert inspect_coil(bundle, tmp_path, make_defective_strip(1024, 1024))["verdict"] == "hold"
