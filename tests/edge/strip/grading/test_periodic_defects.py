"""Tests for the detection of roll marks."""

import numpy as np
import pytest

from edge.strip.grading.periodic_defects import find_periodic_defects
from tests.edge.strip.grading.factories import make_defect


def make_random_defects(rng, defect_count, coil_length_m):
    """Return uniformly scattered defects. Their IDs are not positive, unlike those of marks."""
    starts_m = rng.uniform(0, coil_length_m, defect_count)
    lefts_mm = rng.uniform(0, 1250, defect_count)
    return [
        make_defect(start_m, 0.02, left_mm)._replace(id=-index)
        for index, (start_m, left_mm) in enumerate(zip(starts_m, lefts_mm, strict=True))
    ]


@pytest.mark.parametrize("seed", range(5))
def test_find_periodic_defects_tolerates_clutter_and_missed_marks(seed):
    rng = np.random.default_rng(seed)
    detected_revolutions = [revolution for revolution in range(60) if rng.random() < 0.8]
    marks = [
        make_defect(50 + 1.948 * revolution + rng.normal(0, 0.003), 0.02, rng.normal(600, 2))
        for revolution in detected_revolutions
    ]
    defects = marks + make_random_defects(rng, 1000, coil_length_m=500)

    periodic_defects = find_periodic_defects(defects, {"F6": 700, "F7": 620})

    assert {series.roll_name for series in periodic_defects} == {"F7"}
    assert periodic_defects[0].pitch_mm == pytest.approx(1948, abs=3)
    event_ids = [event_id for series in periodic_defects for event_id in series.event_ids]
    assert sum(event_id > 0 for event_id in event_ids) >= 0.9 * len(marks)


@pytest.mark.parametrize("defect_count", [10, 1000, 50_000])
def test_find_periodic_defects_ignores_random_defects(defect_count):
    defects = make_random_defects(np.random.default_rng(0), defect_count, coil_length_m=2000)
    assert not find_periodic_defects(defects, {})
