"""Non-maximum suppression (NMS) with box voting, and joining of the fragments of a line."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from edge.common.geometry import compute_iou
from edge.common.types import FloatArray, IntArray
from edge.domain.detections import Detections

NMS_IOU_THRESHOLD = 0.5
VOTE_IOU_THRESHOLD = 0.6
_MIN_LINE_ASPECT_RATIO = 5
_JOIN_IOU_THRESHOLD = 0.3
_MIN_JOIN_SCORE_FRACTION = 0.6
"""A much weaker box is more often a guess beyond the end of a line than a part of the line."""
_PAIRS_PER_CHUNK = 1 << 16
_VOTERS_PER_CHUNK = 256


def suppress_candidates(candidates: Detections) -> tuple[Detections, IntArray]:
    """Reduce the candidates to one box for each defect.

    Suppression is applied within each class. Each survivor then moves to the score-weighted mean
    of the candidates that agree with it, and narrow survivors that lie on one line are joined.

    Returns:
        The survivors, and for each candidate the index of the survivor that represents it.
    """
    if not len(candidates):
        return candidates, np.empty(0, np.intp)
    # Each class is shifted to columns of its own, so that boxes of two classes never overlap.
    class_offset = np.ptp(candidates.xyxy[:, ::2]) * np.array([2, 0, 2, 0])
    shifted_candidates = replace(
        candidates, xyxy=candidates.xyxy + candidates.class_ids[:, None] * class_offset
    )
    survivors = shifted_candidates[_find_survivor_indices(shifted_candidates)]
    survivors, survivor_indices = _apply_box_voting(survivors, shifted_candidates)
    survivors, joined_indices = _join_line_fragments(survivors)
    restored_xyxy = survivors.xyxy - survivors.class_ids[:, None] * class_offset
    return replace(survivors, xyxy=restored_xyxy), joined_indices[survivor_indices]


def _find_survivor_indices(candidates: Detections) -> IntArray:
    """Return the indices that NMS keeps, by class and then by descending score."""
    xyxy, scores = candidates.xyxy, candidates.scores
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    indices_by_class = []
    for class_id in np.unique(candidates.class_ids):
        class_indices = np.flatnonzero(candidates.class_ids == class_id)
        selected_indices = cv2.dnn.NMSBoxes(
            xywh[class_indices].tolist(), scores[class_indices].tolist(), 0, NMS_IOU_THRESHOLD
        )
        indices_by_class.append(class_indices.take(selected_indices))
    return np.concatenate(indices_by_class)


def _apply_box_voting(survivors: Detections, candidates: Detections) -> tuple[Detections, IntArray]:
    """Return the averaged survivors, and the index of the survivor of each candidate."""
    xyxy, scores = candidates.xyxy, candidates.scores
    weighted_sums, total_weights = np.zeros_like(survivors.xyxy), np.zeros(len(survivors))
    survivor_indices = np.empty(len(candidates), np.intp)
    # Going from left to right, each chunk is compared only with the survivors in its columns.
    left_to_right = np.argsort(xyxy[:, 0])
    for start in range(0, len(left_to_right), _VOTERS_PER_CHUNK):
        chunk = left_to_right[start : start + _VOTERS_PER_CHUNK]
        left, right = xyxy[chunk[0], 0], xyxy[chunk, 2].max()
        nearby_indices = np.flatnonzero(
            (survivors.xyxy[:, 2] > left) & (survivors.xyxy[:, 0] < right)
        )
        iou = compute_iou(survivors.xyxy[nearby_indices], xyxy[chunk])
        # The tolerance is needed because OpenCV compares in single precision.
        survivor_indices[chunk] = nearby_indices[(iou > NMS_IOU_THRESHOLD - 1e-6).argmax(axis=0)]
        iou_rows, voter_indices = np.nonzero(iou > VOTE_IOU_THRESHOLD)
        weights = scores[chunk][voter_indices]
        voted_indices = nearby_indices[iou_rows]
        np.add.at(weighted_sums, voted_indices, weights[:, None] * xyxy[chunk][voter_indices])
        np.add.at(total_weights, voted_indices, weights)
    return replace(survivors, xyxy=weighted_sums / total_weights[:, None]), survivor_indices


def _join_line_fragments(boxes: Detections) -> tuple[Detections, IntArray]:
    """Join narrow boxes that are parts of one line. Each class must be in descending score order.

    A line that is longer than the network's receptive field gets one box from each end, and the
    two overlap too little to suppress each other.

    Returns:
        The remaining boxes, and for each input box the index of the box that it is now part of.
    """
    xyxy, parent_indices = boxes.xyxy.copy(), np.arange(len(boxes))
    sizes = xyxy[:, 2:] - xyxy[:, :2]
    line_indices = np.flatnonzero(sizes.max(axis=1) > _MIN_LINE_ASPECT_RATIO * sizes.min(axis=1))
    if len(line_indices) < 2:
        return boxes, parent_indices
    for pair in _find_collinear_pairs(xyxy[line_indices]):
        stronger, weaker = line_indices[pair]
        are_unjoined = parent_indices[stronger] == stronger and parent_indices[weaker] == weaker
        min_score = _MIN_JOIN_SCORE_FRACTION * boxes.scores[stronger]
        if are_unjoined and boxes.scores[weaker] > min_score:
            parent_indices[weaker] = stronger
            long_axis = sizes[stronger].argmax()
            endpoints = xyxy[[stronger, weaker], long_axis::2]
            xyxy[stronger, long_axis::2] = endpoints.min(), endpoints.max()
    remaining_indices, joined_indices = np.unique(parent_indices, return_inverse=True)
    return replace(boxes, xyxy=xyxy)[remaining_indices], joined_indices


def _find_collinear_pairs(xyxy: FloatArray) -> Iterator[IntArray]:
    """Yield, in order, the index pairs of boxes that overlap and contain each other's centers."""
    centers, sizes = (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]
    chunk_size = 1 + _PAIRS_PER_CHUNK // (1 + len(xyxy))
    for start in range(0, len(xyxy) - 1, chunk_size):
        iou = compute_iou(xyxy[start : start + chunk_size], xyxy[start:])
        pairs = start + np.argwhere(np.triu(iou > _JOIN_IOU_THRESHOLD, 1))
        center_distances = np.ptp(centers[pairs], axis=1)
        yield from pairs[(center_distances < sizes[pairs].min(axis=1) / 2).all(axis=1)]
