"""Detection of roll marks: short defects that recur at a constant pitch in one lane.

A damaged roll prints one mark per revolution, so the pitch identifies the roll.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge.common.types import FloatArray, IntArray
from edge.strip.grading.rules import DefectMeasurement

_MIN_MARK_COUNT = 5
_MAX_MARK_LENGTH_M = 0.5
_LANE_WIDTH_MM = 24
_MIN_PITCH_M = 0.1
_MAX_PITCH_M = 12
_MAX_MISSED_MARKS = 3
"""How many consecutive revolutions may lack a detected mark within one series."""
_MIN_VOTE_FRACTION = 0.7
"""A pitch is a candidate if it has this fraction of the votes of the most frequent one."""
_CIRCUMFERENCE_TOLERANCE = 0.04
"""The greatest relative difference between a pitch and the circumference of its roll."""
_MAX_FALSE_ALARM_PROBABILITY = 1e-3
"""The limit on the probability that randomly scattered defects align as well as a series does."""


class PeriodicDefect(NamedTuple):
    """One series of roll marks.

    Attributes:
        face: The face of the strip.
        pitch_mm: The distance between the marks of consecutive revolutions.
        across_mm: The median distance of the marks from the drive-side edge.
        start_m: The start of the first mark, from the coil's head.
        end_m: The end of the last mark, from the coil's head.
        roll_name: The name of the roll whose circumference matches the pitch, if there is one.
        event_ids: The event IDs of the marks, in coil order.
    """

    face: str
    pitch_mm: float
    across_mm: float
    start_m: float
    end_m: float
    roll_name: str | None
    event_ids: list[int]


def find_periodic_defects(
    defects: Sequence[DefectMeasurement], roll_diameters_mm: Mapping[str, float]
) -> list[PeriodicDefect]:
    """Return every series of roll marks among calibrated defects, sorted by `start_m`."""
    periodic_defects = []
    for face in sorted({defect.face for defect in defects}):
        marks = [
            (defect.id, defect.start_m, defect.end_m, defect.left_mm, defect.right_mm)
            for defect in defects
            if defect.face == face and defect.end_m - defect.start_m < _MAX_MARK_LENGTH_M
        ]
        mark_columns = np.array(marks, np.float64).reshape(-1, 5).T
        event_ids, starts_m, ends_m, lefts_mm, rights_mm = mark_columns
        along_m = (starts_m + ends_m) / 2
        across_mm = (lefts_mm + rights_mm) / 2
        is_unassigned = np.ones(len(marks), bool)
        for lane_indices in _group_into_lanes(across_mm):
            lane_indices = lane_indices[is_unassigned[lane_indices]]
            lane_indices = lane_indices[np.argsort(along_m[lane_indices])]
            for chain, pitch_m in _find_periodic_chains(along_m[lane_indices]):
                mark_indices = lane_indices[chain]
                is_unassigned[mark_indices] = False
                periodic_defects.append(
                    PeriodicDefect(
                        face,
                        round(1000 * pitch_m, 1),
                        round(float(np.median(across_mm[mark_indices])), 1),
                        float(starts_m[mark_indices[0]]),
                        float(ends_m[mark_indices[-1]]),
                        find_matching_roll(1000 * pitch_m, roll_diameters_mm),
                        event_ids[mark_indices].astype(int).tolist(),
                    )
                )
    return sorted(periodic_defects, key=lambda series: series.start_m)


def find_matching_roll(pitch_mm: float, roll_diameters_mm: Mapping[str, float]) -> str | None:
    """Return the name of the roll whose circumference best matches a pitch, if any does."""
    relative_errors = {
        roll_name: abs(pitch_mm / (math.pi * diameter_mm) - 1)
        for roll_name, diameter_mm in roll_diameters_mm.items()
    }
    candidates = [
        roll_name
        for roll_name, error in relative_errors.items()
        if error <= _CIRCUMFERENCE_TOLERANCE
    ]
    return min(candidates, key=relative_errors.__getitem__, default=None)


def _group_into_lanes(across_mm: FloatArray) -> list[IntArray]:
    """Return the mark indices of each lane that has enough marks, fullest lane first.

    Adjacent lanes overlap by half, so that one lane always contains a whole series.
    """
    half_lane_indices = (across_mm // (_LANE_WIDTH_MM / 2)).astype(np.intp)
    lanes = [
        np.flatnonzero((half_lane_indices == index) | (half_lane_indices == index + 1))
        for index in np.unique(half_lane_indices)
    ]
    return sorted((lane for lane in lanes if len(lane) >= _MIN_MARK_COUNT), key=len, reverse=True)


def _compute_tolerance_m(distance_m: FloatArray | float) -> FloatArray:
    """Return the permitted error in a distance between two marks."""
    return np.asarray(0.012 + 0.006 * distance_m)


def _estimate_pitch_m(along_m: FloatArray) -> float | None:
    """Return the most frequent distance between nearby marks, given their sorted positions."""
    distances_m = np.sort(np.concatenate([along_m[lag:] - along_m[:-lag] for lag in (1, 2, 3)]))
    distances_m = distances_m[(distances_m >= _MIN_PITCH_M) & (distances_m <= _MAX_PITCH_M)]
    if not len(distances_m):
        return None
    tolerances_m = _compute_tolerance_m(distances_m)
    upper_indices = np.searchsorted(distances_m, distances_m + tolerances_m)
    votes = upper_indices - np.searchsorted(distances_m, distances_m - tolerances_m)
    # Twice the pitch gets nearly as many votes as the pitch, so take the shortest candidate.
    candidate_m = distances_m[np.argmax(votes >= _MIN_VOTE_FRACTION * votes.max())]
    is_inlier = np.abs(distances_m - candidate_m) <= 2 * _compute_tolerance_m(candidate_m)
    return float(np.median(distances_m[is_inlier]))


def _find_successors(along_m: FloatArray, pitch_m: float) -> IntArray:
    """For each mark, return the index of the nearest mark a whole number of pitches on, or -1."""
    successors = np.full(len(along_m), -1)
    for revolutions in range(_MAX_MISSED_MARKS + 1, 0, -1):
        expected_m = along_m + revolutions * pitch_m
        tolerance_m = _compute_tolerance_m(revolutions * pitch_m)
        indices = np.searchsorted(along_m, expected_m - tolerance_m).clip(max=len(along_m) - 1)
        is_match = np.abs(along_m[indices] - expected_m) <= tolerance_m
        successors = np.where(is_match, indices, successors)
    return successors


def _find_periodic_chains(along_m: FloatArray) -> Iterator[tuple[list[int], float]]:
    """Yield the indices and the mean pitch in meters of each series in one lane.

    Args:
        along_m: The sorted positions of the lane's marks, from the coil's head.
    """
    if len(along_m) < _MIN_MARK_COUNT or (pitch_m := _estimate_pitch_m(along_m)) is None:
        return
    successors = _find_successors(along_m, pitch_m).tolist()
    # The strip length in which a random defect would be linked within 1, 2, ... revolutions.
    search_lengths_m = (
        2 * _compute_tolerance_m(pitch_m * np.arange(1, _MAX_MISSED_MARKS + 2)).cumsum()
    )
    visited_indices: set[int] = set()
    for first_index, successor in enumerate(successors):
        if successor < 0 or first_index in visited_indices:
            continue
        chain = [first_index]
        while successor >= 0 and successor not in visited_indices:
            chain.append(successor)
            successor = successors[successor]
        visited_indices.update(chain)
        if len(chain) < _MIN_MARK_COUNT:
            continue
        revolutions = (np.diff(along_m[chain]) / pitch_m).round().astype(np.intp)
        span_m = along_m[chain[-1]] - along_m[first_index]
        marks_per_m = (chain[-1] - first_index + 1) / span_m
        link_probabilities = np.minimum(1, marks_per_m * search_lengths_m[revolutions[1:] - 1])
        if len(along_m) * link_probabilities.prod() < _MAX_FALSE_ALARM_PROBABILITY:
            yield chain, float(span_m / revolutions.sum())
