"""Verdicts from measured edges. Cameras are 1536 px wide, at 0.5 mm per pixel."""

import numpy as np
import pytest

from edge.config import CameraConfig, Product
from edge.domain.camera_coverage import CameraCoverage
from edge.domain.strip_edges import EDGE_BLOCK_ROWS, StripEdges
from edge.strip.grading.context import GradingContext
from edge.strip.grading.verdict import grade_coil
from edge.strip.grading.width import assess_width_coverage
from edge.strip.position.width_runs import WidthRunBuilder
from edge.strip.quality.row_coverage import RowCoverage

VIEW_WIDTH_PX = 1536
BAND_ROWS = 512
ROWS = np.arange(0, 4096, EDGE_BLOCK_ROWS)
NO_EDGE = np.inf


def make_camera(left_px, right_px, *, has_unconfirmed_edge=False, **settings):
    """Return a camera's settings and runs. An edge is a column, or one for each of `ROWS`."""
    camera = CameraConfig(**{"mm_per_px": 0.5, "row_pitch_mm": 0.5} | settings)
    edges = StripEdges(0, np.round(left_px + 0.0 * ROWS), np.round(right_px + 0.0 * ROWS))
    row_coverage = RowCoverage(BAND_ROWS, 0, [], None, has_unconfirmed_edge=has_unconfirmed_edge)
    builder = WidthRunBuilder(camera)
    runs = {
        run.start_row: run
        for row in range(0, 4096, BAND_ROWS)
        for run in builder.add_rows(
            (row, row + BAND_ROWS), row_coverage, edges, VIEW_WIDTH_PX, camera.mm_per_px
        )
    }
    return camera, list(runs.values())


class CoilGrader:
    """Grades consecutive coils, and carries the edge references from one to the next."""

    def __init__(self, **product_settings):
        self._product = Product.model_validate({"rules": [{}], **product_settings})
        self._references = {}

    def grade_coil(self, *cameras, ordered_width_mm=None):
        context = GradingContext(
            version=2, product="p", rules=self._product, ordered_width_mm=ordered_width_mm
        )
        coverages = [
            CameraCoverage(camera.name, camera.face, camera.mm_per_px, 0.5, 4096, 4096)
            for camera, _ in cameras
        ]
        runs_by_camera = {camera.name: runs for camera, runs in cameras}
        coverages, self._references = assess_width_coverage(
            context, coverages, runs_by_camera, self._references
        )
        return grade_coil(context, coverages, [], [])


def assert_incomplete(grade, *expected_phrases):
    assert grade.verdict == "incomplete"
    for phrase in expected_phrases:
        assert phrase in grade.reasons[0].text


def make_step(before_px, after_px):
    return np.where(ROWS < 2048, before_px, after_px)


def test_shortfall_reason_gives_both_widths_and_position():
    camera = make_camera(make_step(96, 196), make_step(1440, 1340))
    grade = CoilGrader(width_mm=500).grade_coil(camera, ordered_width_mm=672)
    assert_incomplete(grade, "572 mm", "672 mm", "top face, from 1.0 m to 2.0 m")
    assert grade.inspected_fraction == 0.5


@pytest.mark.parametrize(
    ("product_settings", "expected_verdict"),
    [
        ({"width_mm": 577}, "pass"),
        ({"width_mm": 582}, "incomplete"),
        ({"width_mm": 582, "width_tolerance_mm": 10}, "pass"),
        ({"width_mm": 672, "tail_m": 1.1}, "pass"),
        ({"width_mm": 672, "max_gap_m": 1.1}, "pass"),
        ({"width_mm": 672, "max_gap_m": 1}, "incomplete"),
        ({"width_mm": 672, "partial_width": True}, "incomplete"),
    ],
)
def test_product_settings_apply_to_shortfall(product_settings, expected_verdict):
    camera = make_camera(make_step(96, 196), make_step(1440, 1340))
    assert CoilGrader(**product_settings).grade_coil(camera).verdict == expected_verdict


@pytest.mark.parametrize(
    ("edges_px", "settings", "expected_phrase"),
    [
        ((96, NO_EDGE), {}, "operator-side edge"),
        ((96, NO_EDGE), {"drive_side": "right"}, "drive-side edge"),
        ((-NO_EDGE, NO_EDGE), {"mm_per_px": None}, "neither edge"),
    ],
)
def test_missing_edge_passes_only_as_declared_partial_width(edges_px, settings, expected_phrase):
    camera = make_camera(*edges_px, **settings)
    for width_mm in (None, 700):
        grade = CoilGrader(width_mm=width_mm).grade_coil(camera)
        assert_incomplete(grade, expected_phrase, "partial_width")
        grade = CoilGrader(width_mm=width_mm, partial_width=True).grade_coil(camera)
        assert grade.verdict == "pass"
        assert "only part of the width" in grade.reasons[0].text


def test_failed_lamp_does_not_pass_as_declared_partial_width():
    grader = CoilGrader(partial_width=True)
    assert grader.grade_coil(make_camera(-NO_EDGE, NO_EDGE)).verdict == "pass"
    camera = make_camera(-NO_EDGE, 1100)
    assert_incomplete(grader.grade_coil(camera), "min_inspected_width_mm would settle it")
    grader = CoilGrader(partial_width=True, min_inspected_width_mm=700)
    assert_incomplete(grader.grade_coil(camera), "550 mm", "700 mm")


@pytest.mark.parametrize(
    ("far_settings", "expected_phrase"),
    [
        ({"offset_mm": 600}, None),
        ({"offset_mm": 720}, None),
        ({"offset_mm": 730}, "a lane of 10 mm between cameras near and far"),
        ({"offset_mm": 600, "mm_per_px": None}, "set each camera's mm_per_px"),
        ({"offset_mm": -48}, "offset_mm"),
        ({"offset_mm": 600, "face": "bottom"}, "edge is not in view"),
    ],
)
def test_cameras_of_a_face_must_cover_it_together(far_settings, expected_phrase):
    grade = CoilGrader().grade_coil(
        make_camera(96, NO_EDGE, name="near", offset_mm=-48),
        make_camera(-NO_EDGE, 1440, name="far", **far_settings),
    )
    if expected_phrase:
        assert_incomplete(grade, expected_phrase)
    else:
        assert (grade.verdict, grade.reasons) == ("pass", [])


def test_uncalibrated_camera_passes_unless_width_is_ordered():
    camera = make_camera(96, 1440, mm_per_px=None)
    assert CoilGrader().grade_coil(camera).verdict == "pass"
    assert_incomplete(CoilGrader(width_mm=672).grade_coil(camera), "mm_per_px")


@pytest.mark.parametrize(
    "edges_px",
    [(96, make_step(1440, 1380)), (make_step(96, 430), 1440), (96, 1440 - ROWS / 50)],
)
def test_one_sided_narrowing_does_not_pass(edges_px):
    grade = CoilGrader().grade_coil(make_camera(*edges_px))
    assert_incomplete(grade, "failed lamp", "ordered width would settle it")


def test_unconfirmed_edge_needs_matching_ordered_width():
    camera = make_camera(96, 1100, has_unconfirmed_edge=True)
    assert_incomplete(CoilGrader().grade_coil(camera), "ordered width would settle it")
    assert_incomplete(CoilGrader(width_mm=400).grade_coil(camera), "does not match")
    assert CoilGrader(width_mm=502).grade_coil(camera).verdict == "pass"


def test_lamp_that_fails_between_coils_fails_each_coil_that_reaches_it():
    grader = CoilGrader()
    wander_px = 20 * np.sin(ROWS / 900)
    edges_and_verdicts = [
        ((300, 1236), "pass"),
        ((300, 1100), "incomplete"),
        ((300, 1100), "incomplete"),
        ((96 + wander_px, 1100), "incomplete"),
        ((500, 1036), "pass"),
        ((300, 1100), "incomplete"),
        ((96, 1440), "pass"),
    ]
    for edges_px, expected_verdict in edges_and_verdicts:
        assert grader.grade_coil(make_camera(*edges_px)).verdict == expected_verdict


def test_off_center_strip_is_confirmed_by_order_or_by_parallel_movement():
    grader = CoilGrader()
    wander_px = 20 * np.sin(ROWS / 900)
    grader.grade_coil(make_camera(96, 1440))
    assert grader.grade_coil(make_camera(96, 1100), ordered_width_mm=502).verdict == "pass"
    assert grader.grade_coil(make_camera(600 + wander_px, 1440 + wander_px)).verdict == "pass"


def test_coils_pass_after_repair_of_lamp_that_failed_before_first_coil():
    grader = CoilGrader()
    grader.grade_coil(make_camera(96, 1100))
    for margin_px in (96, 200):
        assert grader.grade_coil(make_camera(margin_px, 1536 - margin_px)).verdict == "pass"


@pytest.mark.parametrize("seed", range(3))
def test_clean_coils_with_varied_width_and_wander_pass(seed):
    rng = np.random.default_rng(seed)
    grader = CoilGrader()
    verdicts = []
    for index in range(200):
        has_order = index >= 100
        margin_px = rng.uniform(50, 400)
        if not has_order and rng.random() < 0.3:
            margin_px = make_step(margin_px, rng.uniform(50, 400))
        phase = ROWS / rng.uniform(300, 2000) + rng.uniform(0, 2 * np.pi)
        wander_px = rng.uniform(0, 30) * np.sin(phase)
        left_noise_px, right_noise_px = rng.normal(0, 0.5, (2, len(ROWS)))
        camera = make_camera(
            margin_px + wander_px + left_noise_px, 1536 - margin_px + wander_px + right_noise_px
        )
        ordered_width_mm = 768 - margin_px if has_order else None
        verdicts.append(grader.grade_coil(camera, ordered_width_mm=ordered_width_mm).verdict)
    assert verdicts.count("pass") >= 199


def test_notch_does_not_reduce_measured_width():
    camera = make_camera(96, np.where(abs(ROWS - 1300) < 150, 1320, 1440))
    assert CoilGrader(width_mm=672).grade_coil(camera).verdict == "pass"
    assert len(camera[1]) == 1
