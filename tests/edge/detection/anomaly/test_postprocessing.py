"""Boxes and segmentation maps of the class `unknown`."""

import numpy as np
import pytest

from edge.capture.simulator import Simulator
from edge.common.errors import UserError
from edge.detection.detector import Detector
from edge.detection.image_job import ImageInput
from edge.inference.yolo_head import STREAK_LOGIT_THRESHOLD
from edge.strip.quality.image_analysis import analyze_image
from tests.edge.detection.anomaly.helpers import (
    ANOMALY_CLASS_ID,
    detect_bands,
    get_disabling_thresholds,
    track_defects,
)
from tests.support.images import split_into_frames
from tests.support.learning_cases import (
    apply_gain,
    make_clean_strip,
    make_crease_gain,
    make_glare_gain,
    make_speck_gain,
    make_weave_gain,
)


def detect_within_strip_edges(detector, image):
    [result] = detector.detect_images([ImageInput(image, analyze_image(image).strip_edges)])
    return result.detections


def test_anomaly_class_exists_only_with_anomaly_model(model, learned_session):
    detector = Detector(learned_session)
    assert detector.classes == [*model.metadata.classes, "unknown", "hole", "edge_defect"]
    assert detector.anomaly_class_id == ANOMALY_CLASS_ID
    assert detector.thresholds[ANOMALY_CLASS_ID] == 0.5
    assert Detector(model).anomaly_class_id is None
    with pytest.raises(UserError, match="run edge-inspect learn first"):
        Detector(model, {"unknown": 0.5})


@pytest.mark.parametrize("gain", [0.6, 1, 1.4])
def test_clean_strip_has_no_anomalies_at_other_brightness(learned_session, gain):
    strip = make_clean_strip(2400, seed=3, width=1536, margin_px=96, first_row=9000)
    strip = (strip * gain).clip(0, 255).astype(np.uint8)
    detections = detect_within_strip_edges(Detector(learned_session), strip)
    assert ANOMALY_CLASS_ID not in detections.class_ids


@pytest.mark.parametrize(
    "make_gain", [make_speck_gain, make_weave_gain, make_crease_gain, make_glare_gain]
)
@pytest.mark.parametrize("is_in_corner", [False, True])
def test_anomaly_box_locates_defect(anomaly_detector, make_gain, is_in_corner):
    gain = make_gain()
    height, width = gain.shape
    x, y = (501 - width, 333 - height) if is_in_corner else (45, 101)
    strip = apply_gain(make_clean_strip(333, seed=1, width=501), gain, x, y)
    [(box, score, class_id)] = anomaly_detector.detect_image(strip)
    assert class_id == ANOMALY_CLASS_ID
    assert 0.5 <= score < 1
    assert np.abs(np.subtract(box, (x, y, x + width, y + height))).max() <= 20


def test_threshold_keeps_exactly_the_boxes_that_reach_it(learned_session, anomaly_detector):
    strip = apply_gain(make_clean_strip(300), make_speck_gain(), 100, 100)
    strip = apply_gain(strip, np.full((12, 12), 0.1), 400, 100)
    high_score, low_score = anomaly_detector.detect_image(strip).scores
    for threshold, expected_scores in [
        (low_score - 0.01, [high_score, low_score]),
        (low_score + 0.01, [high_score]),
        (1, []),
    ]:
        thresholds = get_disabling_thresholds(learned_session) | {"unknown": threshold}
        detections = Detector(learned_session, thresholds).detect_image(strip)
        assert detections.scores.tolist() == expected_scores


@pytest.mark.parametrize("defect_width", [12, 300])
def test_anomaly_across_bands_is_one_event_and_one_box(anomaly_detector, defect_width):
    strip = make_clean_strip(4800, seed=2, width=512)
    strip = apply_gain(strip, make_weave_gain(4500, defect_width), 100, 300)
    [(_, event_box, _)] = track_defects(anomaly_detector, [strip])
    [(image_box, _, _)] = anomaly_detector.detect_image(strip)
    assert event_box[1::2] == pytest.approx((300, 4800), abs=16)
    assert image_box[1::2] == pytest.approx((300, 4800), abs=16)


def test_anomalies_are_independent_of_frame_height_and_partial_bands(anomaly_detector):
    strip = make_clean_strip(2600, seed=2, width=512)
    for x, y in (40, 0), (200, 1950), (360, 2020), (100, 2504):
        strip = apply_gain(strip, make_weave_gain(), x, y)
    expected = track_defects(anomaly_detector, [strip], first_row=13)
    assert len(expected) == 4
    assert track_defects(anomaly_detector, split_into_frames(strip, 37), first_row=13) == expected
    frames = split_into_frames(strip, 700)
    actual = track_defects(anomaly_detector, frames, first_row=13, with_partial_bands=True)
    assert actual == expected


def test_anomaly_across_window_boundary_is_one_box(anomaly_detector):
    strip = apply_gain(make_clean_strip(128, width=4000), make_weave_gain(64, 600), 1700, 30)
    assert len(anomaly_detector.detect_image(strip)) == 1


def test_segmentation_map_is_positive_only_on_anomaly(anomaly_detector):
    strip = apply_gain(make_clean_strip(512), make_weave_gain(), 320, 160)
    [band_result] = detect_bands(anomaly_detector, [strip])
    logits = band_result.segmentation_map[2:, 2:, ANOMALY_CLASS_ID]
    assert (logits[10:16, 20:26] > STREAK_LOGIT_THRESHOLD).all()
    assert np.median(logits) < -10
    logits[9:17, 19:27] = -np.inf
    assert np.mean(logits > STREAK_LOGIT_THRESHOLD) < 0.002


def test_strip_edges_are_anomalies_unless_given(anomaly_detector):
    strip = Simulator(0, 1024, defect_chance=0).rows(0, 512)
    assert len(anomaly_detector.detect_image(strip)) >= 2
    assert not detect_within_strip_edges(anomaly_detector, strip)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1), (31, 33), (2113, 3)])
@pytest.mark.parametrize("first_row", [0, 31])
def test_anomaly_detection_accepts_any_image_shape(anomaly_detector, shape, first_row):
    assert not track_defects(anomaly_detector, [np.full(shape, 90, np.uint8)], first_row=first_row)


def test_too_many_anomalies_are_reported_as_flood(learned_session):
    strip = make_clean_strip(512)
    strip[8::48, 8::48] = strip[9::48, 8::48] = strip[8::48, 9::48] = strip[9::48, 9::48] = 0
    thresholds = get_disabling_thresholds(learned_session)
    detector = Detector(learned_session, thresholds, max_candidates=120)
    [result] = detector.detect_images([ImageInput(strip)])
    assert result.is_flooded
    assert len(result.detections) == 10
