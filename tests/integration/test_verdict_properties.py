"""Seeded property tests: a coil with a concealed defect never passes, and a clean coil does.

`EDGE_PROPERTY_SCALE` multiplies the number of cases; 5 gives 200 clean coils.
`EDGE_PROPERTY_SEED` selects other cases.
"""

import os
from dataclasses import replace

import numpy as np
import pytest

from tests.support.random_coils import (
    CAUSES_BY_FAULT_KIND,
    FRAME_LENGTH_M,
    FRAME_ROWS,
    SPEED_M_MIN,
    Optics,
    RandomCoilLine,
    Strip,
    apply_image_fault,
    choose_item,
    compute_ordered_width_mm,
    draw_image_fault,
    draw_optics,
    draw_strip,
    plant_defect,
    render_coil,
)

SCALE = int(os.environ.get("EDGE_PROPERTY_SCALE", "1"))
SEED = int(os.environ.get("EDGE_PROPERTY_SEED", "0"))
CLEAN_COILS_PER_LINE = 5


def create_rng(name, case_index):
    return np.random.default_rng([SEED, case_index, *name.encode()])


def format_reasons(coil):
    return "; ".join(reason["text"] for reason in coil["reasons"])


def assert_coil_fails(coil, expected_causes, case):
    """Require a hold for the defect, or else a reason that names one of `expected_causes`."""
    reasons = format_reasons(coil)
    message = f"{coil['coil']} is {coil['verdict']} ({reasons}): {case}"
    assert coil["verdict"] in ("hold", "incomplete"), message
    assert coil["verdict"] == "hold" or any(cause in reasons for cause in expected_causes), message


@pytest.mark.parametrize("case_index", range(6 * SCALE))
@pytest.mark.parametrize("kind", CAUSES_BY_FAULT_KIND)
def test_defect_under_image_fault_never_passes(model, tmp_path, kind, case_index):
    rng = create_rng(kind, case_index)
    onset = ("first_coil", "between_coils", "mid_coil", "transient")[case_index % 4]
    signal = choose_item(rng, ("id", "id_and_width", "id" if onset == "between_coils" else None))
    optics, strip = draw_optics(rng), draw_strip(rng)
    fault = draw_image_fault(rng, kind, optics, strip)
    if onset in ("mid_coil", "transient"):
        start_row = int(rng.integers(100, strip.row_count - 160))
        end_row = min(start_row + int(rng.integers(150, 600)), strip.row_count)
        fault = replace(fault, rows=(start_row, end_row if onset == "transient" else None))
    line = RandomCoilLine(model, tmp_path, optics)
    if onset == "between_coils":
        line.run_coil(render_coil(optics, draw_strip(rng)), "before")

    # A fault that persists must stop the following coils too.
    cases = []
    for coil_index in range(3 if signal and onset != "transient" else 1):
        image = render_coil(optics, strip)
        class_name = plant_defect(rng, image, strip, fault.columns, fault.rows)
        width_mm = compute_ordered_width_mm(optics, strip) if signal == "id_and_width" else None
        line.run_coil(apply_image_fault(image, fault), signal and f"C{coil_index}", width_mm)
        cases.append((onset, signal, class_name, optics, strip, fault))
        fault = replace(fault, rows=(0, None))
        strip = replace(draw_strip(rng), margin_px=strip.margin_px - int(rng.integers(15)))

    coils = [coil for coil in line.finish_run().coils if coil["coil"] != "before"]
    for coil, case in zip(coils, cases, strict=True):
        assert_coil_fails(coil, CAUSES_BY_FAULT_KIND[kind], case)


@pytest.mark.parametrize("case_index", range(6 * SCALE))
@pytest.mark.parametrize("kind", ["lane", "edge"])
def test_defect_outside_camera_views_never_passes(model, tmp_path, kind, case_index):
    rng = create_rng(kind, case_index)
    optics, strip = replace(draw_optics(rng), width_px=1536), draw_strip(rng)
    if kind == "lane":
        start_px = int(rng.integers(520, 700))
        columns = start_px, start_px + int(rng.integers(30, 300))
        views = [(0, columns[0]), (columns[1], optics.width_px)]
    else:
        unseen_px = strip.margin_px + int(rng.integers(50, 600))
        border_px = choose_item(rng, (unseen_px, optics.width_px - unseen_px))
        columns, view = sorted([(0, border_px), (border_px, optics.width_px)], key=np.ptp)
        views = [view]
    image = render_coil(optics, strip)
    plant_defect(rng, image, strip, columns, (0, None))
    width_mm = choose_item(rng, (None, compute_ordered_width_mm(optics, strip)))
    line = RandomCoilLine(model, tmp_path, optics, views)
    line.run_coil(image, "C0" if width_mm else choose_item(rng, (None, "C0")), width_mm)
    [coil] = line.finish_run().coils
    assert_coil_fails(coil, ["the full width was not inspected"], (optics, strip, views, width_mm))


@pytest.mark.parametrize("case_index", range(4 * SCALE))
@pytest.mark.parametrize("counter", ["restarting", "running", "absent"])
def test_defect_near_interrupted_coil_signal_never_passes(model, tmp_path, counter, case_index):
    rng = create_rng(counter, case_index)
    change_step = int(rng.integers(22, 30))
    silent_steps = range(change_step - rng.integers(16), change_step + rng.integers(1, 26))
    signal_period = choose_item(rng, (1, 1, 2, 3))
    is_queued = case_index % 2 == 1
    optics = replace(draw_optics(rng), width_px=640)
    strip = replace(draw_strip(rng), row_count=FRAME_ROWS * (silent_steps.stop + 8))
    image = render_coil(optics, strip)
    defective_coil = choose_item(rng, "ABB")
    steps = (silent_steps.start - 2, change_step)
    if defective_coil == "B":
        steps = change_step, silent_steps.stop + 1
    plant_defect(rng, image, strip, (0, optics.width_px), [FRAME_ROWS * step for step in steps])

    line = RandomCoilLine(model, tmp_path, optics)
    queued_signals = []
    for step in range(len(image) // FRAME_ROWS):
        fields = {"coil": "A" if step < change_step else "B", "speed_m_min": SPEED_M_MIN}
        if counter != "absent":
            is_restarted = counter == "restarting" and step >= change_step
            fields["length_m"] = FRAME_LENGTH_M * (step - change_step if is_restarted else step)
        if step % signal_period == 0 and (is_queued or step not in silent_steps):
            queued_signals.append(fields)
        while queued_signals and step not in silent_steps:
            line.send_signal(**queued_signals.pop(0))
        line.push_rows(image[step * FRAME_ROWS : (step + 1) * FRAME_ROWS])

    [coil] = [coil for coil in line.finish_run().coils if coil["coil"] == defective_coil]
    case = change_step, silent_steps, signal_period, is_queued, optics, strip
    assert_coil_fails(coil, ["coil signal"], case)


def test_clean_coils_pass(model, tmp_path):
    """Half of the lines have no PLC, so each of their coils is one run on the same store."""
    line_count = 8 * SCALE
    failures = []
    for line_index in range(line_count):
        rng = create_rng("clean", line_index)
        optics, data_dir = draw_optics(rng), tmp_path / str(line_index)
        strips = [draw_strip(rng, may_change_width=True) for _ in range(CLEAN_COILS_PER_LINE)]
        if line_index % 2:
            for strip in strips:
                line = RandomCoilLine(model, data_dir, optics)
                line.run_coil(render_coil(optics, strip))
                line.finish_run()
        else:
            line = RandomCoilLine(model, data_dir, optics)
            for coil_index, strip in enumerate(strips):
                width_mm = compute_ordered_width_mm(optics, strip) if line_index % 4 else None
                line.run_coil(render_coil(optics, strip), f"C{coil_index}", width_mm)
            line.finish_run()
        failures += [
            f"line {line_index}: {format_reasons(coil)}: {optics}, {strip}"
            for coil, strip in zip(line.coils, strips, strict=True)
            if coil["verdict"] != "pass"
        ]
    coil_count = line_count * CLEAN_COILS_PER_LINE
    print(f"{coil_count - len(failures)} of {coil_count} clean coils passed")
    assert len(failures) <= coil_count // 200, "\n".join(failures)


def test_short_coils_at_opposite_ends_of_the_wander_pass(model, tmp_path):
    optics = Optics(width_px=1024, background_level=21, side_gain=1, noise_sigma=1)
    line = RandomCoilLine(model, tmp_path, optics)
    # These seeds center the strip about 17 px to the right, and then to the left.
    for seed, margin_px in ((7, 125), (10, 130), (10, 145)):
        strip = Strip(seed, 2048, margin_px, wander_px=20, steel_level=132, texture_gain=1)
        line.run_coil(render_coil(optics, strip), f"C{margin_px}")
    assert [coil["verdict"] for coil in line.finish_run().coils] == ["pass"] * 3
