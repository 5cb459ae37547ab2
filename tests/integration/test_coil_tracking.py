"""Tests for coil boundaries and positions, from PLC signals and camera rows to stored records."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.capture.simulator import SHEET_ROWS, Simulator, generate_patch
from edge.domain.frames import FrameLoss
from tests.support.moving_strip import (
    ENCODER_CAMERA,
    FRAME_ROWS,
    PASSING_CONFIG,
    MovingStripLine,
    get_center_m,
    make_dark_frame,
    make_patch_source,
)

AREA_CAMERA = {"mode": "area", "mm_per_px": 2}
DEFECTIVE_STRIP = Simulator(2, 640, margin_px=40, defect_chance=1)


def stack_frames(source, top_row, frame_count):
    """Return consecutive frames of a source as one image."""
    return np.vstack([source(top_row + index * FRAME_ROWS) for index in range(frame_count)])


@pytest.mark.parametrize("has_counter", [True, False], ids=["counter", "no counter"])
def test_each_camera_starts_coil_when_head_reaches_it(model, tmp_path, has_counter):
    downstream_camera = ENCODER_CAMERA | {"distance_m": 3, "face": "bottom"}
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, downstream_camera, **PASSING_CONFIG)
    source = make_patch_source(4000)
    motion_fields = {"length_m": 0, "speed_m_min": 120} if has_counter else {}
    for expected_id, coil_name in enumerate(["A", "B", "A"], start=2):
        line.send_signal(coil=coil_name, **motion_fields)
        line.move_strip(6, counter_m=0 if has_counter else None, source=source)
        line.send_signal(coil=coil_name)
        assert line.coil_tracker.current_coil.id == expected_id
    line.send_signal(end=True)
    line.move_strip(4, counter_m=6 if has_counter else None, source=source)
    assert line.get_health().state == "inspecting"

    _unnamed_coil, *coils = line.finish_run().coils
    assert [(coil["coil"], coil["pass"], coil["verdict"]) for coil in coils] == [
        ("A", 1, "pass"),
        ("B", 1, "pass"),
        ("A", 2, "pass"),
    ]
    assert [coil["length_m"] for coil in coils] == pytest.approx([6] * 3, abs=0.01)
    positions_by_face = {
        event["face"]: (event["coil"], round(get_center_m(event), 1)) for event in line.events
    }
    assert positions_by_face == {"top": ("B", 2), "bottom": ("A", 5)}


def test_defect_between_coils_is_stored(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    line.send_signal(end=True)
    line.advance_time(10)
    health = line.get_health()
    assert (health.state, health.reason) == ("idle", "no coil is open")
    line.move_strip(4, source=make_patch_source(1000))
    [event] = line.finish_run().events
    assert event["coil"].startswith("between-")
    assert line.gaps == []


@pytest.mark.parametrize("has_counter", [True, False], ids=["counter", "no counter"])
def test_restart_resumes_coil_after_gap(model, tmp_path, has_counter):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
    if has_counter:
        line.advance_time(0.2, length_m=7000)
    motion_fields = {"length_m": 7000, "speed_m_min": 120} if has_counter else {}
    line.send_signal(coil="A", **motion_fields)
    line.move_strip(4, counter_m=7000 if has_counter else None)
    assert line.finish_run(resumable=True).coils[-1]["verdict"] is None

    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
    motion_fields = {"length_m": 7050, "speed_m_min": 120} if has_counter else {}
    line.send_signal(is_initial_state=True, coil="A", **motion_fields)
    line.move_strip(4, counter_m=7050 if has_counter else None, source=make_patch_source(1000))
    line.finish_run()
    [coil], [gap], [event] = line.coils, line.gaps, line.events
    assert (coil["verdict"], gap["cause"], gap["start_m"]) == ("incomplete", "restart", 4)
    assert gap["end_m"] == (pytest.approx(50, abs=0.01) if has_counter else None)
    assert get_center_m(event) == pytest.approx(52 if has_counter else 6, abs=0.03)


def test_coil_change_during_downtime_makes_both_coils_incomplete(model, tmp_path):
    for coil_name, counter_m in (("A", 0), ("B", 300)):
        line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
        line.send_signal(coil=coil_name, length_m=counter_m, speed_m_min=120)
        line.move_strip(4, counter_m=counter_m)
        line.finish_run(resumable=coil_name == "A")
    assert [coil["verdict"] for coil in line.coils] == ["incomplete"] * 2
    assert [(gap["coil"], gap["end_m"]) for gap in line.gaps] == [("A", None), ("B", 300)]


@pytest.mark.parametrize("drive_side", ["left", "right"])
def test_overlapping_cameras_report_shared_defect_once(model, tmp_path, drive_side):
    near_camera = ENCODER_CAMERA | {"drive_side": drive_side, "offset_mm": -30}
    far_camera = near_camera | {"offset_mm": 220}
    line = MovingStripLine(model, tmp_path, near_camera, far_camera)
    gain = generate_patch(np.random.default_rng(1))
    patch_rows, patch_width_px = gain.shape
    margin_px = 60
    strip = Simulator(3, 1140, margin_px, defect_chance=0).rows(0, 1500).astype(float)
    for y0, x0 in ((300, 540), (700, 200), (1100, 900)):
        strip[y0 : y0 + patch_rows, x0 : x0 + patch_width_px] *= gain

    for top_row in range(0, 1500, FRAME_ROWS):
        line.now += 0.1
        for camera_index, left_px in enumerate((0, 500)):
            frame = strip[top_row : top_row + FRAME_ROWS, left_px : left_px + 640].astype(np.uint8)
            line.push_frame(frame if drive_side == "left" else np.fliplr(frame), camera_index)

    line.finish_run()
    centers_mm = sorted((event["left_mm"] + event["right_mm"]) / 2 for event in line.events)
    expected_centers_px = np.array([200, 540, 900]) + patch_width_px / 2 - margin_px
    assert centers_mm == pytest.approx(expected_centers_px * near_camera["mm_per_px"], abs=5)
    assert line.coils[0]["width_mm"] == pytest.approx(510, abs=2)


def test_non_overlapping_area_views_record_gap(model, tmp_path):
    line = MovingStripLine(model, tmp_path, AREA_CAMERA)
    source = make_patch_source(300, 2300)
    for top_row in (0, 200, 400, 1900, 2100):
        line.advance_time(1, length_m=top_row / 500)
        line.push_frame(stack_frames(source, top_row, frame_count=5))
    [gap] = line.finish_run().gaps
    assert (gap["start_m"], gap["end_m"]) == pytest.approx((1.8, 3.8), abs=0.02)
    assert [get_center_m(event) for event in line.events] == pytest.approx([0.6, 4.6], abs=0.04)


def test_alarm_is_raised_only_when_rule_is_violated(model, tmp_path):
    product = {"head_m": 1, "rules": [{"classes": ["patches"], "max_count": 1, "per_m": 2}]}
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, products={"default": product})
    source = make_patch_source(200, 700, 2500, 3000)
    line.move_strip(5.6, source=source)
    assert not line.alarms.active_alarms
    line.move_strip(6, source=source)
    alarm_text = line.alarms.active_alarms[-1].text
    assert re.match(r"patches, top face, at 5\.9 m, 15[0-2] mm from the drive side", alarm_text)
    [coil] = line.finish_run().coils
    assert [reason["verdict"] for reason in coil["reasons"]] == ["hold", "ungraded"]


def test_coil_change_during_plc_outage_makes_both_coils_incomplete(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
    line.send_signal(coil="A", length_m=0, speed_m_min=120)
    line.move_strip(10)
    line.send_signal(coil="B", length_m=5, speed_m_min=120)
    line.move_strip(2, counter_m=5)
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["incomplete"] * 2


def test_large_counter_after_initial_coil_signal_marks_head_as_missed(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
    line.send_signal(is_initial_state=True, coil="A")
    line.move_strip(2, counter_m=300)
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["incomplete"]


def test_coil_signaled_on_empty_line_spans_only_its_steel(model, tmp_path):
    product = {"tail_m": 1, "rules": [{}]}
    line = MovingStripLine(
        model, tmp_path, ENCODER_CAMERA, model={"accepted": True}, products={"default": product}
    )
    line.send_signal(coil="A", length_m=0, speed_m_min=120, state="empty")
    line.move_strip(6, counter_m=0, state="empty", source=make_dark_frame)
    line.move_strip(10, counter_m=6, state="running", source=make_patch_source(5500, 7800))
    line.move_strip(4, counter_m=16, state="empty", source=make_dark_frame)
    [coil] = line.finish_run().coils
    assert coil["length_m"] == pytest.approx(10, abs=0.1)
    assert coil["reasons"][0]["text"].startswith("any defect: 1 found (top face, from 4.9 m")


def test_coil_change_during_stop_splits_frame_between_coils(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    source = make_patch_source(1500, 3400)
    line.send_signal(coil="A", length_m=0, speed_m_min=120)
    for step in range(1, 41):
        line.advance_time(0.1, length_m=(step - 1) / 5, speed_m_min=120)
        if step % 10 == 0:
            line.push_frame(stack_frames(source, (step - 10) * FRAME_ROWS, frame_count=10))
        if step == 19:
            line.advance_time(1, length_m=3.8, speed_m_min=0)
            line.send_signal(coil="B")
            line.advance_time(2, length_m=3.8, speed_m_min=0)
    positions = [(event["coil"], get_center_m(event)) for event in line.finish_run().events]
    assert positions == [("A", pytest.approx(3, abs=0.1)), ("B", pytest.approx(3, abs=0.2))]


def test_restart_with_head_between_cameras_records_one_gap(model, tmp_path):
    downstream_camera = ENCODER_CAMERA | {"distance_m": 10, "face": "bottom"}
    for counter_m in (0, 3):
        line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, downstream_camera)
        line.send_signal(is_initial_state=True, coil="A", length_m=counter_m, speed_m_min=120)
        line.move_strip(2, counter_m=counter_m)
        line.finish_run(resumable=counter_m == 0)
    assert [(gap["start_m"], gap["end_m"]) for gap in line.gaps if gap["coil"] == "A"] == [(2, 3)]


def test_restart_does_not_reopen_ended_coil(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA | {"distance_m": 2})
    line.send_signal(coil="A")
    line.move_strip(4)
    line.send_signal(end=True)
    line.finish_run(resumable=True)
    restarted_line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    assert restarted_line.finish_run().coils[-1]["state"] == "closed"


def test_area_camera_counts_reversal_once_and_assigns_defect_to_one_coil(model, tmp_path):
    line = MovingStripLine(model, tmp_path, AREA_CAMERA)
    source = make_patch_source(1300)
    line.send_signal(coil="A")
    for top_row in (0, 200, 400, 200, 0, 200, 400, 600, 800, 1000, 1100, 1200, 1400):
        line.now += 0.1
        line.send_signal(coil="A" if top_row < 1100 else "B")
        line.push_frame(stack_frames(source, top_row, frame_count=5))
    [event] = line.finish_run().events
    assert event["coil"] == "A"
    assert get_center_m(event) == pytest.approx(2.6, abs=0.04)
    assert [coil["length_m"] for coil in line.coils] == pytest.approx([3, 0.8], abs=0.01)


def test_unnamed_coil_is_split_at_record_limit(model, tmp_path, monkeypatch):
    monkeypatch.setattr("edge.line.coil_tracker.MAX_UNNAMED_RECORDS", 2)
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    line.move_strip(12, source=make_patch_source(1000))
    assert [coil["kind"] for coil in line.finish_run().coils] == ["run", "run"]
    assert sum(coil["length_m"] for coil in line.coils) == pytest.approx(12)


@settings(max_examples=20)
@given(
    actions=st.lists(
        st.tuples(
            st.sampled_from(["frame", "frame", "frame", "drop", "coil"]), st.integers(1, 900)
        ),
        min_size=3,
        max_size=14,
    )
)
def test_random_frames_drops_and_coils_conserve_length_without_duplicate_events(
    model, tmp_path_factory, actions
):
    camera = {"mm_per_px": 1, "row_pitch_mm": 1}
    line = MovingStripLine(model, tmp_path_factory.mktemp("data"), camera)
    strip_row = 0
    boundary_rows = [0]
    head_rows_by_coil_id = {1: 0}
    for action, row_count in actions:
        line.now += 0.1
        if action == "coil":
            line.send_signal(coil=f"at {strip_row} {row_count}")
            head_rows_by_coil_id[line.coil_tracker.current_coil.id] = strip_row
            boundary_rows.append(strip_row)
            line.advance_time(1.2, state="stopped")
        elif action == "drop":
            line.push_frame(FrameLoss("dropped", "lost", row_count))
            boundary_rows += [strip_row, strip_row + row_count]
            strip_row += row_count
        else:
            line.push_frame(DEFECTIVE_STRIP.rows(strip_row, row_count))
            strip_row += row_count
    boundary_rows.append(strip_row)
    line.finish_run()

    assert sum(coil["length_m"] or 0 for coil in line.coils) == pytest.approx(strip_row / 1000)
    for coil in line.coils:
        coil_gaps = [gap for gap in line.gaps if gap["coil_id"] == coil["id"]]
        gap_length_m = sum(gap["end_m"] - gap["start_m"] for gap in coil_gaps)
        length_m = coil["length_m"] or 0
        inspected_length_m = length_m * coil["inspected_share"]
        assert inspected_length_m + gap_length_m == pytest.approx(length_m, abs=1e-4)

    event_spans = []
    for event in line.events:
        _, y0, _, y1 = event["box_px"]
        head_row = head_rows_by_coil_id[event["coil_id"]]
        event_spans.append((head_row + y0, head_row + y1))
    for sheet_index in range(strip_row // SHEET_ROWS + 1):
        for defect in DEFECTIVE_STRIP.planted(sheet_index):
            _, y0, _, y1 = defect.box
            # A boundary may legitimately split a defect into two events.
            if not any(y0 - 64 < boundary_row < y1 + 64 for boundary_row in boundary_rows):
                assert sum(start < y1 and end > y0 for start, end in event_spans) <= 1
