"""Cameras whose pixel size differs from the model's, from frames to verdicts."""

import functools
import json

import cv2
import numpy as np
import pytest

from edge.capture.simulator import DEFECT_GENERATORS
from edge.deployment.model_set import ModelSet
from edge.detection.detector import Detector
from edge.inference.session import InferenceSession
from edge.store.journal import get_journal_entries
from edge.store.reader import open_read_only
from tests.support.commands import run_successful_command
from tests.support.fake_line import FakeLine
from tests.support.images import split_into_frames
from tests.support.learning_cases import apply_gain, load_shipped_bundle, make_clean_strip
from tests.support.moving_strip import ENCODER_CAMERA, FRAME_ROWS, make_clean_frame

CONFIG = {
    "model": {"accepted": True},
    "products": {"default": {"rules": [{}]}, "other": {"rules": [{}]}},
}
CLEAN_STRIP = make_clean_strip(720, width=720, margin_px=60)
INCLUSION_GAIN = DEFECT_GENERATORS["inclusion"](np.random.default_rng(0))
DEFECTIVE_STRIP = apply_gain(
    make_clean_strip(720, seed=1, width=720, margin_px=60), INCLUSION_GAIN, 300, 250
)


def open_line(model, data_dir, size_mm, mode="line"):
    camera = {"mm_per_px": size_mm, "row_pitch_mm": size_mm, "mode": mode}
    return FakeLine(model, data_dir, camera, **CONFIG)


def push_strip(line, strip, frame_rows=100):
    """Push a strip, given at 0.5 mm per pixel, as the line's camera would see it."""
    camera = line.config.cameras[0]
    zoom = 0.5 / camera.mm_per_px
    interpolation = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    image = cv2.resize(strip, None, fx=zoom, fy=zoom, interpolation=interpolation)
    for frame in [image] if camera.mode == "area" else split_into_frames(image, frame_rows):
        line.now += 0.01
        line.push_frame(frame)


def inspect_coils(line, **strips):
    for name, strip in strips.items():
        line.send_signal(coil=name)
        push_strip(line, strip)
    return get_verdicts(line)


def get_verdicts(line):
    return {coil["coil"]: coil["verdict"] for coil in line.finish_run().coils}


def get_reasons(line):
    return json.dumps([coil["reasons"] for coil in line.coils])


@functools.cache
def open_sized_model(size_mm):
    bundle = load_shipped_bundle().replace_manifest_fields(pixel_size_mm=(size_mm, size_mm))
    return InferenceSession(bundle, ["onnxruntime"])


def replace_detectors(line, detectors):
    line.cameras[0].pipeline._model_manager._model_set = ModelSet(line.config, detectors)


@pytest.mark.parametrize("mode", ["line", "area"])
@pytest.mark.parametrize("size_mm", [0.25, 0.75, 1])
def test_changed_pixel_size_gives_same_verdicts_and_positions(model, tmp_path, mode, size_mm):
    first_line = open_line(model, tmp_path, 0.5, mode)
    assert inspect_coils(first_line, A=DEFECTIVE_STRIP) == {"A": "hold"}
    line = open_line(model, tmp_path, size_mm, mode)
    inspect_coils(line, B=DEFECTIVE_STRIP)
    line = open_line(model, tmp_path, size_mm, mode)
    verdicts = inspect_coils(line, C=CLEAN_STRIP)
    assert verdicts == {"A": "hold", "B": "hold", "C": "pass"}, get_reasons(line)
    expected, event = line.events
    for key, tolerance in [("start_m", 0.01), ("end_m", 0.01), ("left_mm", 3), ("right_mm", 3)]:
        assert event[key] == pytest.approx(expected[key], abs=tolerance)
    assert [coil["length_m"] for coil in line.coils] == [0.36] * 3
    assert {tile.pixel_size_mm for tile in line.clean_tiles} == {(0.5, 0.5)}


def test_too_coarse_pixels_prevent_a_pass_until_accepted(model, tmp_path):
    inspect_coils(open_line(model, tmp_path, 0.2), A=CLEAN_STRIP[:100])
    line = open_line(model, tmp_path, 0.5)
    assert inspect_coils(line, B=CLEAN_STRIP)["B"] == "ungraded"
    command = ["models", "accept", model.bundle.digest, "--camera", "c0"]
    assert " ".join(command) in get_reasons(line)
    run_successful_command("edge-inspect", *command, "--data-dir", tmp_path)
    with open_read_only(tmp_path) as db:
        assert get_journal_entries(db, 1)[0]["action"] == "accept"
    assert inspect_coils(open_line(model, tmp_path, 0.5), C=CLEAN_STRIP)["C"] == "pass"


def test_activation_of_another_size_waits_for_next_coil(tmp_path):
    line = open_line(open_sized_model(0.5), tmp_path, 0.5)
    line.send_signal(coil="A")
    push_strip(line, CLEAN_STRIP[:300])
    replace_detectors(line, {None: Detector(open_sized_model(0.4))})
    push_strip(line, CLEAN_STRIP[300:])
    assert line.cameras[0].pipeline._processor.detector is line.detector
    assert inspect_coils(line, B=CLEAN_STRIP) == {"A": "pass", "B": "pass"}
    assert line.cameras[0].status.calibration.pixel_size == (0.4, 0.4)
    assert [coil["length_m"] for coil in line.coils] == [0.36] * 2


def test_product_change_to_another_size_within_a_coil_prevents_a_pass(tmp_path):
    line = open_line(open_sized_model(0.5), tmp_path, 0.5)
    replace_detectors(line, {None: line.detector, "other": Detector(open_sized_model(0.4))})
    line.send_signal(coil="A")
    push_strip(line, CLEAN_STRIP[:300])
    line.send_signal(product="other")
    push_strip(line, CLEAN_STRIP[300:])
    assert get_verdicts(line) == {"A": "ungraded"}
    assert "after a change of product" in get_reasons(line)


def test_recordings_receive_the_cameras_own_pixels(tmp_path):
    line = open_line(open_sized_model(0.4), tmp_path, 0.5)
    with line.application.subscribe_to_frames("c0") as subscription:
        inspect_coils(line, A=CLEAN_STRIP)
        subscription.queue.close()
        frames = [item for item in subscription if isinstance(item, np.ndarray)]
    assert np.array_equal(np.concatenate(frames), CLEAN_STRIP)


@pytest.mark.parametrize(
    ("second_size_mm", "expected_verdict"), [(0.7, "incomplete"), (0.4, "ungraded")]
)
def test_resumed_coil_keeps_its_position(tmp_path, second_size_mm, expected_verdict):
    for size_mm, counter_m in [(0.7, 0), (second_size_mm, 10)]:
        line = open_line(open_sized_model(size_mm), tmp_path, 0.5)
        line.send_signal(is_initial_state=bool(counter_m), coil="A", length_m=counter_m)
        for frame in split_into_frames(CLEAN_STRIP, 120):
            line.now += 0.1
            counter_m += 0.06
            line.send_signal(length_m=counter_m, speed_m_min=36)
            line.push_frame(frame)
        line.finish_run(resumable=counter_m < 10)
    [coil], [gap] = line.coils, line.gaps
    assert coil["verdict"] == expected_verdict
    assert (gap["start_m"], gap["end_m"]) == pytest.approx((0.36, 10), abs=0.01)


@pytest.mark.parametrize("mode", ["line", "area"])
@pytest.mark.parametrize("model_size_mm", [0.4, 0.625])
def test_resampled_sensor_noise_does_not_hide_a_blur(tmp_path, mode, model_size_mm):
    noise = np.random.default_rng(0).normal(0, 2, CLEAN_STRIP.shape)
    blurred_strip = (cv2.GaussianBlur(CLEAN_STRIP, (0, 0), 8) + noise).clip(0, 255)
    line = open_line(open_sized_model(model_size_mm), tmp_path, 0.5, mode)
    verdicts = inspect_coils(line, A=blurred_strip.astype(np.uint8))
    assert verdicts == {"A": "incomplete"}
    assert [(gap["coil"], gap["cause"]) for gap in line.gaps] == [("A", "out_of_focus")]


@pytest.mark.parametrize(("product", "expected"), [("default", "pass"), ("other", "incomplete")])
def test_late_signal_moves_rows_only_between_equal_sizes(tmp_path, product, expected):
    bundle = load_shipped_bundle().replace_manifest_fields(pixel_size_mm=(0.5, 3))
    other_bundle = bundle.replace_manifest_fields(pixel_size_mm=(0.5, 2))
    model, other_model = (
        InferenceSession(source, ["onnxruntime"]) for source in (bundle, other_bundle)
    )
    line = FakeLine(model, tmp_path, ENCODER_CAMERA, **CONFIG)
    replace_detectors(line, {None: line.detector, "other": Detector(other_model)})
    for step in range(20):
        if step < 8:
            line.send_signal(coil="A", length_m=0.2 * step, speed_m_min=120)
        elif step > 12:  # The head of B passed at step 10.
            line.send_signal(coil="B", product=product, length_m=0.2 * (step - 10), speed_m_min=120)
        line.now += 0.1
        line.push_frame(make_clean_frame(step * FRAME_ROWS))
    assert get_verdicts(line) == {"A": expected, "B": expected}
    assert line.coils[1]["length_m"] == pytest.approx(2, abs=0.02)
