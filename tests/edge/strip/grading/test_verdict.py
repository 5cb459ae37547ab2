"""Tests for the verdict of a coil."""

import json

import pytest

from edge.config import Product
from edge.domain.camera_coverage import CameraCoverage
from edge.strip.grading.context import GradingContext
from edge.strip.grading.verdict import grade_coil
from edge.strip.quality.row_coverage import Gap
from tests.edge.strip.grading.factories import make_defect

FULL_COVERAGE = CameraCoverage(
    "top", "top", mm_per_px=1, row_pitch_mm=1, end_row=1_000_000, inspected_rows=1_000_000
)
UNCALIBRATED_COVERAGE = FULL_COVERAGE._replace(mm_per_px=None, row_pitch_mm=None)


def grade_test_coil(
    defects=(), gap_rows=(), coverages=(FULL_COVERAGE,), unapproved_models=(), **product_settings
):
    """Grade a coil of 1000 m. `gap_rows` has the start and end row of each gap."""
    context = GradingContext(
        product="p",
        rules=Product.model_validate(product_settings),
        unapproved_models=list(unapproved_models),
    )
    gaps = [("top", Gap("dark", "", start_row, end_row)) for start_row, end_row in gap_rows]
    return grade_coil(context, coverages, gaps, defects)


@pytest.mark.parametrize(
    ("rule", "expected_verdict"),
    [
        ({}, "hold"),
        ({"verdict": "reject"}, "reject"),
        ({"classes": ["patches"]}, "pass"),
        ({"min_score": 0.8}, "hold"),
        ({"min_score": 0.81}, "pass"),
        ({"min_length_mm": 19_000}, "hold"),
        ({"min_length_mm": 19_001}, "pass"),
        ({"min_width_mm": 21}, "pass"),
        ({"min_area_mm2": 400_000}, "pass"),
        ({"max_count": 3}, "pass"),
        ({"max_count": 2}, "hold"),
        ({"max_count": 2, "per_m": 100}, "pass"),
        ({"max_count": 1, "per_m": 100}, "hold"),
        ({"max_length_m": 19.1}, "pass"),
        ({"max_length_m": 19}, "hold"),
        ({"max_length_m": 10, "per_m": 10}, "pass"),
        ({"repeating": True}, "pass"),
    ],
)
def test_grade_coil_applies_rule_conditions_and_limits(rule, expected_verdict):
    defects = [make_defect(412, length_m=19), make_defect(420), make_defect(800)]
    assert grade_test_coil(defects, rules=[rule]).verdict == expected_verdict


def test_grade_coil_reason_gives_class_count_and_position():
    grade = grade_test_coil([make_defect(412, length_m=19)], rules=[{"classes": ["scratches"]}])
    [reason] = grade.reasons
    expected_position = "top face, from 412.0 m to 431.0 m, 310 mm from the drive side"
    assert reason.text == f"scratches: 1 found ({expected_position})"
    assert reason.event_ids == [412_000]


def test_grade_coil_ignores_defects_on_other_face():
    coverages = FULL_COVERAGE, FULL_COVERAGE._replace(camera="under", face="bottom")
    grade = grade_test_coil([make_defect(5)], coverages=coverages, rules=[{"face": "bottom"}])
    assert grade.verdict == "pass"


@pytest.mark.parametrize(
    ("start_m", "expected_verdict"), [(4, "pass"), (5, "hold"), (989, "hold"), (991, "pass")]
)
def test_grade_coil_ignores_defects_in_head_and_tail(start_m, expected_verdict):
    grade = grade_test_coil([make_defect(start_m)], rules=[{}], head_m=5, tail_m=10)
    assert grade.verdict == expected_verdict


@pytest.mark.parametrize(
    ("gap", "allowances", "expected_verdict"),
    [
        ((7000, 7001), {}, "incomplete"),
        ((7000, 7000), {}, "pass"),
        ((7000, 7400), {"max_gap_m": 0.5}, "pass"),
        ((7000, 7600), {"max_gap_m": 0.5}, "incomplete"),
        ((0, 4000), {"head_m": 5}, "pass"),
        ((0, None), {"head_m": 5, "max_gap_m": 100}, "incomplete"),
    ],
)
def test_grade_coil_applies_gap_allowances(gap, allowances, expected_verdict):
    assert grade_test_coil(gap_rows=[gap], rules=[{}], **allowances).verdict == expected_verdict


def test_grade_coil_ranks_hold_above_incomplete_and_lists_both():
    grade = grade_test_coil([make_defect(5)], gap_rows=[(0, None)], rules=[{}])
    assert [reason.verdict for reason in grade.reasons] == ["hold", "incomplete"]
    assert grade.verdict == "hold"
    assert grade.inspected_fraction is None


def test_grade_coil_is_incomplete_with_partial_or_no_coverage():
    half_coverage = CameraCoverage("under", "bottom", 1, 1, end_row=500_000, inspected_rows=500_000)
    for coverages in ([FULL_COVERAGE, half_coverage], []):
        assert grade_test_coil(coverages=coverages, rules=[{}]).verdict == "incomplete"


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({}, "has no rules"),
        ({"rules": [{}], "unapproved_models": ["net"]}, "neither taught"),
        (
            {"rules": [{"min_length_mm": 5}], "coverages": [UNCALIBRATED_COVERAGE]},
            "lacks the scale",
        ),
        ({"rules": [{}], "coverages": [UNCALIBRATED_COVERAGE], "head_m": 1}, "lacks the scale"),
        ({"rules": [{"face": "bottom"}]}, "no camera sees"),
    ],
)
def test_grade_coil_is_ungraded_when_precondition_is_missing(options, expected_text):
    grade = grade_test_coil(**options)
    assert grade.verdict == "ungraded"
    assert expected_text in grade.reasons[0].text


def test_grading_context_keeps_stored_key_of_unapproved_models():
    context = GradingContext(product="p", unapproved_models=["net"])
    stored_json = context.model_dump_json(by_alias=True)
    assert json.loads(stored_json)["untaught"] == ["net"]
    assert GradingContext.model_validate_json(stored_json) == context
