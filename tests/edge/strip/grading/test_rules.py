"""Tests for the evaluation of one rule."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.config import Rule
from edge.strip.grading.rules import find_rule_violation
from tests.edge.strip.grading.factories import make_defect


@given(
    spans_m=st.lists(st.tuples(st.integers(0, 60), st.integers(1, 15)), min_size=1),
    window_m=st.integers(1, 30),
)
def test_find_rule_violation_matches_brute_force_worst_window(spans_m, window_m):
    is_meter_defective = np.zeros(120)
    for start_m, length_m in spans_m:
        is_meter_defective[start_m : start_m + length_m] = 1
    worst_length_m = np.convolve(is_meter_defective, np.ones(window_m)).max()
    defects = [make_defect(start_m, length_m) for start_m, length_m in spans_m]
    assert find_rule_violation(Rule(max_length_m=worst_length_m - 0.5, per_m=window_m), defects)
    assert not find_rule_violation(Rule(max_length_m=worst_length_m, per_m=window_m), defects)
