"""Detection metrics. Box matching and average precision are computed by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from edge.common.geometry import compute_iou
from edge.common.types import BoolArray, FloatArray, IntArray
from edge.domain.detections import Detections

SCORING_THRESHOLD = 0.001
"""Average precision needs the whole precision-recall curve, so detect down to this score."""
DEFAULT_THRESHOLD = 0.35
RECALL_POINTS = np.linspace(0, 1, 101)
_CANDIDATE_THRESHOLDS = [step / 20 for step in range(5, 13)]
_MIN_LABELS_TO_TUNE_THRESHOLD = 10
_F1_TOLERANCE = 0.02
_CONFUSION_MATCH_IOU = 0.5


@dataclass(frozen=True)
class ClassMetrics:
    """The matching of one class's detections to its labels."""

    label_count: int
    precisions: FloatArray
    """[10, 101]: the precision at IoU 0.5 to 0.95 and at each of the `RECALL_POINTS`."""
    scores: FloatArray
    """The score of each detection."""
    is_true_positive: BoolArray
    """Whether each detection matches a label at IoU 0.5."""

    @property
    def ap50(self) -> float:
        return float(self.precisions[0].mean())

    @property
    def ap50_95(self) -> float:
        return float(self.precisions.mean())

    def count_detections(self, threshold: float) -> tuple[int, int]:
        """Return the number of true positives and of all detections that reach `threshold`."""
        is_true_positive = self.is_true_positive[self.scores >= threshold]
        return int(is_true_positive.sum()), len(is_true_positive)

    def select_threshold(self, default: float = DEFAULT_THRESHOLD) -> float:
        """Return the lowest threshold whose F1 score is within 0.02 of the best.

        A lower threshold is preferred because a missed defect costs more than a false alarm.
        `default` is returned if there are too few labels, or no true positives.
        """
        f1_scores = {}
        for threshold in _CANDIDATE_THRESHOLDS:
            true_positives, detection_count = self.count_detections(threshold)
            f1_scores[threshold] = 2 * true_positives / (detection_count + self.label_count)
        best_f1 = max(f1_scores.values())
        if self.label_count < _MIN_LABELS_TO_TUNE_THRESHOLD or best_f1 == 0:
            return default
        min_f1 = best_f1 - _F1_TOLERANCE
        return min(threshold for threshold, f1 in f1_scores.items() if f1 >= min_f1)


class DetectionMetrics(dict[int, ClassMetrics]):
    """The metrics of every class that has labels, by class id."""

    @property
    def map50(self) -> float:
        return float(np.mean([metrics.precisions[0] for metrics in self.values()]))

    @property
    def map50_95(self) -> float:
        return float(np.mean([metrics.precisions for metrics in self.values()]))


def compute_metrics(
    detections: Sequence[Detections], labels: Sequence[Detections]
) -> DetectionMetrics:
    """Match detections to labels. Both sequences have one item for each image."""
    max_detections = max(100, 2 * max(map(len, labels)))
    with contextlib.redirect_stdout(io.StringIO()):
        top_detections = [_keep_top_per_class(boxes, max_detections) for boxes in detections]
        evaluation = COCOeval(_convert_to_coco(labels), _convert_to_coco(top_detections), "bbox")
        evaluation.params.areaRng = [[0, float("inf")]]
        evaluation.params.maxDets = [max_detections]
        evaluation.evaluate()
        evaluation.accumulate()
    metrics = DetectionMetrics()
    for class_index, class_id in enumerate(evaluation.params.catIds):
        image_results = [
            result for result in evaluation.evalImgs if result and result["category_id"] == class_id
        ]
        is_matched = [result["dtMatches"][0] > 0 for result in image_results]
        metrics[int(class_id)] = ClassMetrics(
            label_count=sum(len(result["gtIds"]) for result in image_results),
            precisions=evaluation.eval["precision"][:, :, class_index, 0, 0],
            scores=np.concatenate([result["dtScores"] for result in image_results]),
            is_true_positive=np.concatenate(is_matched),
        )
    return metrics


def compute_confusion_matrix(
    detections: Sequence[Detections], labels: Sequence[Detections], class_count: int
) -> IntArray:
    """Count boxes by [labeled class, detected class], matching them greedily at IoU 0.5.

    The matrix has an extra last row for false alarms and an extra last column for missed labels.
    """
    background_id = class_count
    matrix = np.zeros((class_count + 1, class_count + 1), np.intp)
    for image_detections, image_labels in zip(detections, labels, strict=True):
        boxes = image_detections.sort_by_score()
        iou_matrix = compute_iou(boxes.xyxy, image_labels.xyxy)
        is_unmatched = np.ones(len(image_labels), bool)
        for class_id, ious in zip(boxes.class_ids, iou_matrix, strict=True):
            unmatched_ious = ious * is_unmatched
            if unmatched_ious.max(initial=0) >= _CONFUSION_MATCH_IOU:
                label_index = unmatched_ious.argmax()
                is_unmatched[label_index] = False
                matrix[image_labels.class_ids[label_index], class_id] += 1
            else:
                matrix[background_id, class_id] += 1
        np.add.at(matrix[:, background_id], image_labels.class_ids[is_unmatched], 1)
    return matrix


def _keep_top_per_class(detections: Detections, max_count: int) -> Detections:
    """Keep the `max_count` highest scores of each class.

    pycocotools ignores the rest anyway, and a camera frame or an undertrained network produces
    thousands.
    """
    order = np.lexsort((-detections.scores, detections.class_ids))
    class_ids = detections.class_ids[order]
    rank_in_class = np.arange(len(order)) - np.searchsorted(class_ids, class_ids)
    return detections[order[rank_in_class < max_count]]


def _convert_to_coco(detections: Sequence[Detections]) -> Any:
    annotations: list[dict[str, Any]] = []
    for image_id, boxes in enumerate(detections):
        rows = zip(
            boxes.xyxy.tolist(), boxes.scores.tolist(), boxes.class_ids.tolist(), strict=True
        )
        for (x0, y0, x1, y1), score, class_id in rows:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_id,
                    "score": score,
                    "iscrowd": 0,
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": (x1 - x0) * (y1 - y0),
                }
            )
    class_ids = {annotation["category_id"] for annotation in annotations}
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(detections))],
        "categories": [{"id": class_id} for class_id in class_ids],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
