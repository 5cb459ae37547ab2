"""Detection in whole images."""

import itertools

import numpy as np
import pytest

from edge.capture.simulator import Simulator, generate_patch
from edge.common.errors import UserError
from edge.common.geometry import compute_iou
from edge.detection.detector import Detector
from edge.detection.image_job import ImageInput
from edge.detection.nms import suppress_candidates
from edge.inference.session import open_session
from edge.inference.yolo_head import decode_heads
from tests.support.images import make_defective_strip, make_tiled_strip


def detect_without_tiling(session, strip):
    height, width = strip.shape
    window = np.pad(strip, [(32, -height % 32), (32, -width % 32)], constant_values=128)
    manifest = session.bundle.manifest
    thresholds = np.array([manifest.thresholds[name] for name in manifest.classes])
    heads = session.runtime.run_inference(window)[:3]
    candidates, _ = decode_heads(heads, np.array(manifest.anchors_px), thresholds)
    survivors, _ = suppress_candidates(candidates.shift_by(-32, -32).clip_to(0, 0, width, height))
    return survivors


def compute_matched_fraction(first, second):
    """Return the fraction of boxes that have a match, in whichever set has the lower one."""
    is_same_class = first.class_ids[:, None] == second.class_ids
    is_match = (compute_iou(first.xyxy, second.xyxy) > 0.8) & is_same_class
    return min(is_match.any(axis=0).mean(), is_match.any(axis=1).mean())


@pytest.mark.parametrize("tiles_per_row", [6, 18])
def test_tiling_matches_single_pass_on_real_steel(real_data, model, detector, tiles_per_row):
    strip = make_tiled_strip(real_data / "neu-det/val/images", tiles_per_row)
    expected = detect_without_tiling(model, strip)
    assert len(expected) > 300
    assert compute_matched_fraction(detector.detect_image(strip), expected) >= 0.99


def test_tiling_matches_single_pass_on_simulated_steel(model):
    strip = make_defective_strip(3400, 5400)
    expected = detect_without_tiling(model, strip)
    assert len(expected) > 80
    actual = Detector(model, use_screening=False).detect_image(strip)
    assert compute_matched_fraction(actual, expected) >= 0.97


@pytest.mark.parametrize(("height", "width"), [(150, 101), (200, 200), (333, 1001), (1700, 2601)])
def test_detect_image_locates_defect(detector, height, width):
    gain = generate_patch(np.random.default_rng(1))
    pixels = Simulator(0, width, 0, 0).rows(0, height).astype(float)
    y1, x1 = height - 6, width - 6
    y0, x0 = y1 - gain.shape[0], x1 - gain.shape[1]
    pixels[y0:y1, x0:x1] *= gain
    [(box, _, class_id)] = detector.detect_image(pixels.astype(np.uint8))
    assert detector.classes[class_id] == "patches"
    assert np.abs(np.subtract(box, (x0, y0, x1, y1))).max() <= 14


def test_detect_image_finds_nothing_in_one_pixel(detector):
    assert not detector.detect_image(np.zeros((1, 1), np.uint8))


def test_detect_image_agrees_between_cpu_runtimes(detector):
    strip = make_defective_strip(2048)
    onnxruntime_detections = Detector(open_session("strip-net", "onnxruntime")).detect_image(strip)
    assert len(onnxruntime_detections) >= 12
    assert compute_matched_fraction(onnxruntime_detections, detector.detect_image(strip)) >= 0.85


def test_candidate_limit_keeps_highest_scores_and_reports_flood(model, detector):
    inputs = [ImageInput(make_defective_strip(1024))]
    [limited_result] = Detector(model, max_candidates=10).detect_images(inputs)
    [default_result] = detector.detect_images(inputs)
    assert limited_result.is_flooded
    assert limited_result.detections.scores[0] == default_result.detections.scores[0]
    assert not default_result.is_flooded


def test_detect_images_keeps_order_with_bounded_look_ahead(detector):
    gray_levels = itertools.count()
    inputs = (ImageInput(np.full((8, 8), level, np.uint8)) for level in gray_levels)
    results = itertools.islice(detector.detect_images(inputs), 5)
    assert [result.pixels[0, 0] for result in results] == [0, 1, 2, 3, 4]
    assert next(gray_levels) == 5 + 2 * detector.queue_depth


def test_model_info_identifies_bundle_and_runtime(model, detector):
    model_info = detector.model_info
    assert (model_info.name, model_info.digest) == ("strip-net", model.bundle.digest)
    assert model_info.runtime_name == model.runtime_name
    assert not model_info.is_taught


def test_detector_rejects_threshold_for_nonexistent_class(model):
    with pytest.raises(UserError, match="did you mean 'scratches'"):
        Detector(model, {"scratch": 0.5})
