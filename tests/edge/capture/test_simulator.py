from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from edge.capture.simulator import DEFECT_GENERATORS, SHEET_ROWS, Simulator
from edge.common.geometry import compute_iou
from tests.support.frame_processing import collect_final_events, process_frames

SHEET_COUNT = 32
MIN_MATCH_IOU = 0.3


class Evaluation(NamedTuple):
    match_counts: dict[str, list[int]]
    """By class name, the number of events that match each planted defect."""
    false_events_per_pixel: float


def test_rows_depend_on_seed_but_not_on_read_boundaries():
    chunks = [Simulator(5).rows(first_row, 700) for first_row in (0, 700, 1400)]
    assert np.array_equal(np.vstack(chunks), Simulator(5).rows(0, 2100))
    assert not np.array_equal(chunks[0], Simulator(6).rows(0, 700))


def test_rows_have_dark_background_and_uneven_illumination():
    column_means = Simulator(defect_chance=0).rows(0, 512).mean(axis=0)
    assert max(column_means[20], column_means[-20]) < 30
    assert 90 < column_means[130] < column_means[850] - 10


@pytest.fixture(name="evaluation", scope="module")
def run_evaluation(detector):
    """The shipped model's results on three simulated strips."""
    match_counts = defaultdict(list)
    false_event_count = pixel_count = 0
    for seed in (1, 2, 3):
        simulator = Simulator(seed)
        sheets = (simulator.rows(index * SHEET_ROWS, SHEET_ROWS) for index in range(SHEET_COUNT))
        events = collect_final_events(process_frames(detector, sheets))
        defects = [defect for index in range(SHEET_COUNT) for defect in simulator.planted(index)]

        defect_boxes = np.array([defect.box for defect in defects])
        event_boxes = np.array([event.box_px for event in events])
        defect_classes = np.array([defect.class_name for defect in defects])
        event_classes = np.array([detector.classes[event.class_id] for event in events])
        is_match = compute_iou(defect_boxes, event_boxes) > MIN_MATCH_IOU
        is_match &= defect_classes[:, None] == event_classes

        for defect, match_count in zip(defects, is_match.sum(axis=1), strict=True):
            match_counts[defect.class_name].append(match_count)
        false_event_count += (~is_match.any(axis=0)).sum()
        pixel_count += SHEET_COUNT * SHEET_ROWS * simulator.width_px
    return Evaluation(match_counts, false_event_count / pixel_count)


@pytest.mark.parametrize("class_name", DEFECT_GENERATORS)
def test_shipped_model_reports_one_event_per_planted_defect(evaluation, class_name):
    match_counts = np.array(evaluation.match_counts[class_name])
    assert len(match_counts) >= 15
    assert np.mean(match_counts == 1) >= 0.95


def test_shipped_model_reports_at_most_one_false_event_per_ten_megapixels(evaluation):
    assert evaluation.false_events_per_pixel <= 1e-7
