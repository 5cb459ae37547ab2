"""Fusion of anomaly boxes with the boxes of known classes."""

import numpy as np
import pytest

from edge.capture.simulator import Simulator
from edge.common.geometry import compute_iou
from edge.detection.anomaly.fusion import extend_known_boxes, find_known_overlaps
from edge.detection.detector import Detector
from edge.inference.yolo_head import STREAK_LOGIT_THRESHOLD
from tests.edge.detection.anomaly.helpers import ANOMALY_CLASS_ID, detect_bands, track_defects
from tests.support.detections import make_detections
from tests.support.frame_processing import collect_final_events, process_frames
from tests.support.images import make_defective_strip, make_scratched_strip
from tests.support.learning_cases import apply_gain, make_clean_strip, make_speck_gain


def test_low_scoring_known_boxes_do_not_override_anomaly(learned_session):
    thresholds = dict.fromkeys(Detector(learned_session).classes, 0.001)
    detector = Detector(learned_session, thresholds, max_candidates=None)
    strip = apply_gain(make_clean_strip(300), make_speck_gain(), 100, 100)
    detections = detector.detect_image(strip)
    anomalies = detections[detections.class_ids == ANOMALY_CLASS_ID]
    assert compute_iou(anomalies.xyxy, np.array([[96.0, 96, 112, 112]])).max() > 0.2


def test_known_defect_is_not_also_reported_as_anomaly(detector, learned_session, anomaly_detector):
    fused_detector = Detector(learned_session)
    scratched_strip = make_scratched_strip(4600, 300, 4000)
    for strip in make_defective_strip(2400), scratched_strip:
        assert len(anomaly_detector.detect_image(strip)) > 0
        assert track_defects(fused_detector, [strip]) == track_defects(detector, [strip])
    for band_result in detect_bands(fused_detector, [scratched_strip]):
        anomaly_logits = band_result.segmentation_map[..., ANOMALY_CLASS_ID]
        assert (anomaly_logits > STREAK_LOGIT_THRESHOLD).sum() < 10


@pytest.mark.parametrize("first_row", [5728, 9408])
def test_known_defect_starting_at_end_of_band_is_not_anomaly(learned_session, first_row):
    strip = Simulator().rows(first_row, 4500)
    events = collect_final_events(process_frames(Detector(learned_session), [strip]))
    assert len(events) > 5
    # The first rows hold only the end of a defect, for which either class is acceptable.
    assert ANOMALY_CLASS_ID not in {event.class_id for event in events if event.box_px[3] > 32}


@pytest.mark.parametrize(
    ("known_box", "is_overridden"),
    [([0, 0, 200, 200], True), ([0, 0, 90, 200], True), ([90, 90, 110, 110], False)],
)
def test_find_known_overlaps_ignores_small_known_box(known_box, is_overridden):
    anomaly_xyxy = np.array([[0.0, 0, 200, 200]])
    assert find_known_overlaps(anomaly_xyxy, np.array([known_box], float)) == [is_overridden]


@pytest.mark.parametrize(
    ("box_width", "logit", "marked_row_count", "expected_bottom"),
    [(16, -1, 320, 320), (16, -3, 320, 96), (96, 3, 800, 800), (96, 3, 320, 96), (96, -1, 800, 96)],
)
def test_extend_known_boxes_reaches_end_of_event(
    box_width, logit, marked_row_count, expected_bottom
):
    segmentation_map = np.full((128, 20, 1), -12.0)
    segmentation_map[: marked_row_count // 16] = logit
    known_boxes = make_detections((64, 0, 64 + box_width, 96, 0.9, 0))
    extended_boxes = extend_known_boxes(known_boxes, segmentation_map, 0, np.array([0.4]))
    assert extended_boxes.xyxy[0, 3] == expected_bottom
