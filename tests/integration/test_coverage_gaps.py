"""Tests that uninspected steel is recorded as a gap, and that a healthy line records none."""

import cv2
import numpy as np
import pytest

from tests.support.moving_strip import (
    ENCODER_CAMERA,
    FRAME_ROWS,
    PASSING_CONFIG,
    MovingStripLine,
    make_clean_frame,
    make_dark_frame,
)

FREE_RUNNING_CAMERA = ENCODER_CAMERA | {"rows_per_s": 1000}


@pytest.mark.parametrize("has_counter", [True, False], ids=["counter", "no counter"])
class TestFaultsDuringCoil:
    @pytest.fixture(name="line")
    def create_line(self, model, tmp_path, has_counter):
        """A line that has inspected the first 4 m of coil A."""
        line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
        motion_fields = {"length_m": 0, "speed_m_min": 120} if has_counter else {}
        line.send_signal(coil="A", **motion_fields)
        line.move_strip(4, counter_m=0 if has_counter else None)
        assert line.get_health().state == "inspecting"
        return line

    def test_fully_inspected_coil_passes(self, line):
        [coil] = line.finish_run().coils
        assert (coil["verdict"], coil["length_m"], coil["inspected_share"]) == ("pass", 4, 1)

    def test_lamp_failure_records_dark_gap(self, line, has_counter):
        line.move_strip(2, counter_m=4 if has_counter else None, source=make_dark_frame)
        health = line.get_health()
        assert health.state == "not inspecting"
        assert health.reason == "the image is dark: there is no light, or no strip"
        line.move_strip(4, counter_m=6 if has_counter else None)

        [gap] = line.finish_run().gaps
        assert gap["cause"] == "dark"
        assert 3.85 < gap["start_m"] <= 4 < 6 <= gap["end_m"] < 6.15
        assert line.events == []
        assert line.coils[0]["verdict"] == "incomplete"

    def test_encoder_failure_records_no_frames_gap(self, line, has_counter):
        motion_fields = {"length_m": 4, "speed_m_min": 120} if has_counter else {}
        line.advance_time(10, **motion_fields)
        assert line.get_health().state == "not inspecting"
        line.move_strip(4, counter_m=24 if has_counter else None)

        line.finish_run()
        [gap], [coil] = line.gaps, line.coils
        assert (gap["cause"], gap["start_m"], coil["verdict"]) == ("no_frames", 4, "incomplete")
        assert gap["end_m"] == (pytest.approx(24, abs=0.01) if has_counter else None)
        assert coil["inspected_share"] == (pytest.approx(8 / 28, abs=0.01) if has_counter else None)

    def test_line_stop_is_idle_only_with_counter(self, line, has_counter):
        """Without a counter, a stop cannot be distinguished from an encoder failure."""
        motion_fields = {"length_m": 4, "speed_m_min": 0} if has_counter else {}
        line.advance_time(10, **motion_fields)
        assert line.get_health().state == ("idle" if has_counter else "not inspecting")
        line.move_strip(4, counter_m=4 if has_counter else None)

        [coil] = line.finish_run().coils
        assert coil["verdict"] == ("pass" if has_counter else "incomplete")
        assert coil["length_m"] == 8


@pytest.mark.parametrize(
    ("expected_cause", "faulty_source"),
    [
        ("saturated", lambda top_row: np.full_like(make_clean_frame(top_row), 255)),
        ("frozen", lambda top_row: make_clean_frame(1900)),
        ("out_of_focus", lambda top_row: cv2.GaussianBlur(make_clean_frame(top_row), (0, 0), 4)),
    ],
)
def test_image_fault_records_gap(model, tmp_path, expected_cause, faulty_source):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    for source in (make_clean_frame, faulty_source, make_clean_frame):
        line.move_strip(4, source=source)
    [gap] = line.finish_run().gaps
    assert gap["cause"] == expected_cause
    assert (gap["start_m"], gap["end_m"]) == pytest.approx((4, 8), abs=0.3)
    assert line.events == []


def test_empty_line_is_idle_until_state_becomes_stale(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    line.move_strip(4, counter_m=0, state="empty", source=make_dark_frame)
    health = line.get_health()
    assert (health.state, health.reason) == ("idle", "the line is empty")
    line.advance_time(10)
    assert line.get_health().state == "not inspecting"
    assert [gap["cause"] for gap in line.finish_run().gaps] == ["no_frames"]


def test_free_running_camera_records_gap_without_line_data(model, tmp_path):
    line = MovingStripLine(model, tmp_path, FREE_RUNNING_CAMERA)
    line.send_signal(coil="A", length_m=0, speed_m_min=120)
    line.move_strip(4, counter_m=0)
    line.move_strip(16)
    assert "not coming" in line.get_health().reason
    line.move_strip(4, counter_m=20)

    line.finish_run()
    [gap], [coil] = line.gaps, line.coils
    assert gap["cause"] == "line_data"
    assert gap["end_m"] == pytest.approx(20, abs=0.05)
    assert coil["length_m"] == pytest.approx(24, abs=0.05)


@pytest.mark.parametrize(
    "camera", [ENCODER_CAMERA, FREE_RUNNING_CAMERA], ids=["encoder", "free-running"]
)
def test_stalled_counter_on_running_line_makes_coil_incomplete(model, tmp_path, camera):
    line = MovingStripLine(model, tmp_path, camera, **PASSING_CONFIG)
    line.send_signal(coil="A", length_m=0, speed_m_min=120)
    line.move_strip(4, counter_m=0, state="running")
    for step in range(60):
        line.now += 0.1
        line.send_signal(length_m=4, speed_m_min=0, state="running")
        line.push_frame(make_clean_frame(FRAME_ROWS * step) if "rows_per_s" in camera else None)
    assert line.get_health().state == "not inspecting"
    line.move_strip(4, counter_m=4, state="running")
    assert line.finish_run().coils[0]["verdict"] == "incomplete"


@pytest.mark.parametrize("dark_columns", [np.s_[:400], np.s_[150:500]], ids=["side", "center"])
def test_partial_lamp_failure_records_partly_dark_gap(model, tmp_path, dark_columns):
    def make_partly_dark_frame(top_row):
        frame = make_clean_frame(top_row)
        frame[:, dark_columns] //= 40
        return frame

    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    line.send_signal(coil="A")
    for source in (make_clean_frame, make_partly_dark_frame, make_clean_frame):
        line.move_strip(4, source=source)
    [gap] = line.finish_run().gaps
    assert gap["cause"] == "partly_dark"
    assert (gap["start_m"], gap["end_m"]) == pytest.approx((4, 8), abs=0.3)


def test_unreported_loss_of_one_frame_in_25_is_detected(model, tmp_path):
    def drop_every_25th_frame(top_row):
        return None if top_row // FRAME_ROWS % 25 == 24 else make_clean_frame(top_row)

    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    line.move_strip(24, counter_m=0, source=drop_every_25th_frame)
    total_gap_m = sum(gap["end_m"] - gap["start_m"] for gap in line.finish_run().gaps)
    assert total_gap_m == pytest.approx(0.8, abs=0.15)


def test_encoder_failure_before_coil_change_records_gap_on_both_coils(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
    line.send_signal(coil="A")
    line.move_strip(4)
    line.advance_time(3.5, state="running")
    line.send_signal(coil="B")
    line.advance_time(8, state="running")
    assert [gap["coil"] for gap in line.finish_run().gaps] == ["A", "B"]


def test_pause_between_coils_does_not_affect_verdicts(model, tmp_path):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA, **PASSING_CONFIG)
    for coil_name in ("A", "B"):
        line.send_signal(coil=coil_name)
        line.advance_time(0.5)
        assert line.get_health().state != "not inspecting"
        line.move_strip(2)
        line.send_signal(end=True)
        line.move_strip(1, source=make_dark_frame)
        line.advance_time(10)
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("interval_s", "has_speed", "resolution_m"),
    [(0.2, True, 0.001), (1, True, 0.001), (1, False, 0.001), (0.1, True, 0.1)],
)
def test_slow_coarse_or_delayed_counter_records_no_gap(
    model, tmp_path, interval_s, has_speed, resolution_m
):
    line = MovingStripLine(model, tmp_path, ENCODER_CAMERA)
    ticks_per_s, rows_per_m = 50, 500
    profile_times_s, profile_speeds_m_s = (0, 1, 5, 8, 12, 14, 18), (0, 0, 2, 2, 0, 0, 2)
    delayed_ticks = range(300, 309)
    length_m, sent_row_count, pending_signal = 0.0, 0, None
    for tick in range(1100):
        speed_m_s = float(np.interp(tick / ticks_per_s, profile_times_s, profile_speeds_m_s))
        length_m += speed_m_s / ticks_per_s
        line.now += 1 / ticks_per_s
        if tick % round(ticks_per_s * interval_s) == 0:
            pending_signal = {"length_m": length_m // resolution_m * resolution_m}
            if has_speed:
                pending_signal["speed_m_min"] = 60 * speed_m_s
        if pending_signal and tick not in delayed_ticks:
            line.send_signal(**pending_signal)
            pending_signal = None
        if length_m * rows_per_m >= sent_row_count + FRAME_ROWS:
            line.push_frame(make_clean_frame(sent_row_count))
            sent_row_count += FRAME_ROWS
        elif tick % 5 == 0:
            line.push_frame(None)
    assert not line.finish_run().gaps
