import pytest

from export.evaluation.metrics import DEFAULT_THRESHOLD, compute_confusion_matrix, compute_metrics
from tests.support.detections import make_detections

BOX_A, BOX_B, UNLABELED_BOX = (0, 0, 10, 10), (20, 0, 30, 10), (50, 50, 60, 60)


def test_compute_metrics_matches_a_worked_example():
    labels = [
        make_detections((*BOX_A, 1, 0), (*BOX_B, 1, 0)),
        make_detections((*BOX_A, 1, 2)),
        make_detections(),
    ]
    detections = [
        make_detections((*BOX_A, 0.9, 0), (*BOX_B, 0.4, 0)),
        make_detections(),
        make_detections((*UNLABELED_BOX, 0.6, 0), (*BOX_A, 0.6, 1)),
    ]
    metrics = compute_metrics(detections, labels)
    assert list(metrics) == [0, 2]
    # Class 0 has precision 1 at 51 recall points and 2/3 at the other 50. Class 2 is missed.
    assert metrics.map50 == pytest.approx(((51 + 50 * 2 / 3) / 101 + 0) / 2)
    assert metrics[0].count_detections(0.5) == (1, 2)
    assert metrics[0].count_detections(0.4) == (2, 3)


@pytest.mark.parametrize(("higher_score_count", "expected_true_positives"), [(99, 1), (100, 0)])
def test_compute_metrics_counts_the_top_100_of_each_class(
    higher_score_count, expected_true_positives
):
    other_class_rows = [(*UNLABELED_BOX, 0.9, 0)] * 300
    higher_score_rows = [(*UNLABELED_BOX, 0.6, 1)] * higher_score_count
    detections = make_detections((*BOX_A, 0.5, 1), *other_class_rows, *higher_score_rows)
    metrics = compute_metrics([detections], [make_detections((*BOX_A, 1, 1))])
    assert metrics[1].count_detections(0) == (expected_true_positives, 100)


def test_compute_metrics_gives_zero_without_detections():
    assert compute_metrics([make_detections()], [make_detections((*BOX_A, 1, 0))]).map50 == 0


@pytest.mark.parametrize(("image_count", "expected"), [(12, 0.45), (3, DEFAULT_THRESHOLD)])
def test_select_threshold_picks_the_lowest_above_the_false_alarms(image_count, expected):
    detections = [make_detections((*BOX_A, 0.9, 0), (*UNLABELED_BOX, 0.42, 0))] * image_count
    labels = [make_detections((*BOX_A, 1, 0))] * image_count
    assert compute_metrics(detections, labels)[0].select_threshold() == expected


def test_confusion_matrix_counts_wrong_classes_misses_and_false_alarms():
    detections = [
        make_detections((*BOX_A, 0.9, 1), (*UNLABELED_BOX, 0.9, 0)),
        make_detections((*BOX_A, 0.9, 1)),
    ]
    labels = [make_detections((*BOX_A, 1, 0), (*BOX_B, 1, 1)), make_detections()]
    matrix = compute_confusion_matrix(detections, labels, class_count=2)
    assert matrix.tolist() == [[0, 1, 0], [0, 0, 1], [1, 1, 0]]
