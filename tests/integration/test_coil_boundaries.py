"""Defects stay on their own coil when coil signals are late, interrupted or contradicted."""

import pytest

from edge.common.errors import UserError
from edge.domain.line_signal import Signal
from tests.support.moving_strip import (
    ENCODER_CAMERA,
    FRAME_ROWS,
    MovingStripLine,
    get_center_m,
    make_patch_source,
)

HOLD_CONFIG = {"model": {"accepted": True}, "products": {"default": {"rules": [{}]}}}
STEP_M = 0.2
CHANGE_STEP = 20
"""Coil B's head passes the signal point after this many steps of 0.1 s, that is at 4 m."""


def run_two_coils(line, counter, silent_steps, source, *, is_queued=False, step_count=70):
    """Run coils A and B past a PLC that repeats its id, and return their records.

    Args:
        counter: `head` restarts at each coil, `running` never does, and None sends no count.
        silent_steps: The steps in which no signal arrives.
        is_queued: Deliver those signals afterwards, in one burst, instead of losing them.
    """
    queued_signals = []
    for step in range(step_count):
        coil_step = step if step < CHANGE_STEP else step - CHANGE_STEP
        fields = {"coil": "A" if step < CHANGE_STEP else "B", "speed_m_min": 120}
        if counter:
            fields["length_m"] = STEP_M * (coil_step if counter == "head" else step)
        if step not in silent_steps or is_queued:
            queued_signals.append(fields)
        while queued_signals and step not in silent_steps:
            line.send_signal(**queued_signals.pop(0))
        line.now += 0.1
        for camera_index in range(len(line.cameras)):
            line.push_frame(source(step * FRAME_ROWS), camera_index)
    line.finish_run()
    return line.coils


@pytest.fixture(name="line")
def create_line(model, tmp_path):
    return MovingStripLine(model, tmp_path, ENCODER_CAMERA, **HOLD_CONFIG)


@pytest.mark.parametrize("silent_steps", [range(0), range(19, 26), range(17, 42), range(10, 60)])
def test_counter_reset_moves_rows_and_defect_to_new_coil(line, silent_steps):
    first, second = run_two_coils(line, "head", silent_steps, make_patch_source(2300))
    assert (first["verdict"], second["verdict"]) == ("pass", "hold")
    assert (first["length_m"], second["length_m"]) == pytest.approx((4, 10), abs=0.05)
    assert (first["inspected_share"], second["inspected_share"]) == (1, 1)
    [event] = line.events
    assert (event["coil"], get_center_m(event)) == ("B", pytest.approx(0.6, abs=0.05))
    assert (line.data_dir / event["crop"]).exists()


@pytest.mark.parametrize("silent_steps", [range(17, 42), range(10, 60)])
@pytest.mark.parametrize(
    ("counter", "is_queued"), [(None, False), ("running", False), (None, True), ("head", True)]
)
def test_neither_coil_passes_if_boundary_is_unknown(line, counter, is_queued, silent_steps):
    coils = run_two_coils(line, counter, silent_steps, make_patch_source(), is_queued=is_queued)
    assert [coil["verdict"] for coil in coils] == ["incomplete", "incomplete"]
    assert all("coil signal" in coil["reasons"][0]["text"] for coil in coils)
    assert sum(coil["length_m"] for coil in coils) == pytest.approx(14, abs=0.5)


@pytest.mark.parametrize("counter", [None, "running"])
@pytest.mark.parametrize(
    ("defect_rows", "expected_verdicts"),
    [((), ["pass", "pass"]), ((900,), ["hold", "pass"]), ((2250,), ["hold", "incomplete"])],
)
def test_defect_between_two_signals_counts_against_both_coils(
    line, counter, defect_rows, expected_verdicts
):
    coils = run_two_coils(line, counter, range(19, 26), make_patch_source(*defect_rows))
    assert [coil["verdict"] for coil in coils] == expected_verdicts
    assert (coils[1]["inspected_share"] == 1) == (coils[1]["verdict"] == "pass")


@pytest.mark.parametrize("counter", [None, "running", "head"])
def test_short_backlog_across_change_does_not_pass_defective_coil(line, counter):
    source = make_patch_source(2150)
    coils = run_two_coils(line, counter, range(17, 25), source, is_queued=True, step_count=40)
    assert [coil["verdict"] for coil in coils] == ["hold", "incomplete"]


def test_interruption_within_a_coil_does_not_affect_the_next_change(line):
    coils = run_two_coils(line, "running", range(3, 15), make_patch_source())
    assert [coil["verdict"] for coil in coils] == ["pass", "pass"]


def test_retained_signal_after_reconnect_passes_neither_coil(line):
    line.send_signal(coil="A")
    line.move_strip(4)
    line.send_signal(is_initial_state=True, coil="B", length_m=0)
    line.move_strip(4)
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["incomplete", "incomplete"]


@pytest.mark.parametrize(("counter_m", "expected_verdict"), [(0, "pass"), (None, "incomplete")])
def test_coil_found_at_start_passes_only_if_counter_shows_its_head(
    line, counter_m, expected_verdict
):
    line.send_signal(is_initial_state=True, coil="A")
    line.move_strip(4, counter_m=counter_m)
    line.send_signal(end=True)
    assert line.finish_run().coils[0]["verdict"] == expected_verdict


@pytest.mark.parametrize("fields", [{"end": True}, {"coil": "B"}])
def test_operator_cannot_change_coil_that_plant_repeats(line, fields):
    line.send_signal(coil="A")
    line.move_strip(1, counter_m=0, coil="A")
    with pytest.raises(UserError, match="the plant keeps reporting coil A"):
        line.application.commands.apply_operator_signal("operator", Signal(**fields))
    line.move_strip(7)
    coil = line.application.commands.apply_operator_signal("operator", Signal(**fields))
    assert coil.name != "A"
    line.finish_run()


def test_neither_part_of_reopened_coil_passes(line):
    line.send_signal(coil="A")
    line.move_strip(3)
    line.send_signal(end=True)
    line.move_strip(0.4)
    line.send_signal(coil="A")
    line.move_strip(3)
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["incomplete", "incomplete"]


@pytest.mark.parametrize(("length_m", "expected_verdict"), [(1, "incomplete"), (4, "pass")])
def test_short_later_pass_does_not_clear_held_coil(line, length_m, expected_verdict):
    line.send_signal(coil="A")
    line.move_strip(4, source=make_patch_source(1000))
    line.send_signal(end=True)
    line.advance_time(60)
    line.send_signal(coil="A")
    line.move_strip(length_m)
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["hold", expected_verdict]
