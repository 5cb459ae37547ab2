"""Evaluation of a product's rules against measured defects."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from edge.common.types import FloatArray
from edge.config.products import Product, Rule

_ROUNDING_TOLERANCE = 1e-9
_UNLIMITED_WINDOW_M = 1e12
"""The window of a rule without `per_m`. It is finite so that it can be interpolated."""
_MAX_EXCESS_DEFECTS = 1000
"""How many defects beyond a rule's `max_count` the incremental evaluator retains."""


class DefectMeasurement(NamedTuple):
    """The properties of an event that grading uses.

    `start_m` and `end_m` are measured from the coil's head, and `left_mm` and `right_mm` from the
    drive-side edge. A measurement is 0 if the camera lacks the calibration for it.
    """

    id: int
    class_name: str
    face: str
    score: float
    start_m: float
    end_m: float
    left_mm: float
    right_mm: float
    area_mm2: float


class RuleViolation(NamedTuple):
    """The amount by which a rule is exceeded, and the defects responsible, in coil order."""

    description: str
    defects: list[DefectMeasurement]


def filter_matching_defects(
    rule: Rule, defects: Iterable[DefectMeasurement]
) -> list[DefectMeasurement]:
    """Return the defects that meet the rule's class, face, score and size conditions."""
    class_names, face, min_score = rule.classes, rule.face, rule.min_score
    min_length_m = rule.min_length_mm / 1000 - _ROUNDING_TOLERANCE
    min_width_mm = rule.min_width_mm - _ROUNDING_TOLERANCE
    min_area_mm2 = rule.min_area_mm2
    return [
        defect
        for defect in defects
        if (class_names is None or defect.class_name in class_names)
        and face in (None, defect.face)
        and defect.score >= min_score
        and defect.end_m - defect.start_m >= min_length_m
        and defect.right_mm - defect.left_mm >= min_width_mm
        and defect.area_mm2 >= min_area_mm2
    ]


def find_rule_violation(rule: Rule, defects: Collection[DefectMeasurement]) -> RuleViolation | None:
    """Check a rule's length and count limits over a sliding window of `rule.per_m` meters.

    Args:
        rule: The rule. Without `per_m`, the window is the whole coil.
        defects: The output of `filter_matching_defects` for this rule.

    Returns:
        The violation in the worst window, or None if every window is within the limits.
    """
    if not defects:
        return None
    sorted_defects = sorted(defects, key=lambda defect: defect.start_m)
    starts_m, ends_m = np.array([(defect.start_m, defect.end_m) for defect in sorted_defects]).T
    window_m = rule.per_m or _UNLIMITED_WINDOW_M
    window_text = f" in {rule.per_m:g} m" if rule.per_m else ""
    # One window starts at each defect.
    window_end_indices = np.searchsorted(starts_m, starts_m + window_m)

    if rule.max_length_m is not None:
        lengths_m = _compute_defective_lengths_m(starts_m, ends_m, window_m)
        worst_index = int(lengths_m.argmax())
        if lengths_m[worst_index] > rule.max_length_m + _ROUNDING_TOLERANCE:
            limit_text = f", over the {rule.max_length_m:g} m allowed"
            return RuleViolation(
                f"{lengths_m[worst_index]:.1f} m{window_text}{limit_text}",
                sorted_defects[worst_index : window_end_indices[worst_index]],
            )
    if rule.max_count is not None or rule.max_length_m is None:
        defect_counts = window_end_indices - np.arange(len(sorted_defects))
        worst_index = int(defect_counts.argmax())
        max_count = rule.max_count or 0
        if defect_counts[worst_index] > max_count:
            limit_text = f", over the {max_count} allowed" if max_count else ""
            return RuleViolation(
                f"{defect_counts[worst_index]} found{window_text}{limit_text}",
                sorted_defects[worst_index : window_end_indices[worst_index]],
            )
    return None


def _compute_defective_lengths_m(
    starts_m: FloatArray, ends_m: FloatArray, window_m: float
) -> FloatArray:
    """Return the defective strip length in the window that starts at each defect.

    Strip that several defects overlap counts once. `starts_m` must be sorted.
    """
    disjoint_ends_m = np.maximum.accumulate(ends_m)
    disjoint_starts_m = np.maximum(starts_m, np.r_[-np.inf, disjoint_ends_m[:-1]])
    disjoint_lengths_m = disjoint_ends_m - disjoint_starts_m
    cumulative_lengths_m = np.cumsum(disjoint_lengths_m)
    # The cumulative defective length is piecewise linear in the position on the coil.
    knot_positions_m = np.c_[disjoint_starts_m, disjoint_ends_m].ravel()
    knot_lengths_m = np.c_[cumulative_lengths_m - disjoint_lengths_m, cumulative_lengths_m].ravel()
    lengths_at_start_m = np.interp(starts_m, knot_positions_m, knot_lengths_m)
    lengths_at_end_m = np.interp(starts_m + window_m, knot_positions_m, knot_lengths_m)
    return np.asarray(lengths_at_end_m - lengths_at_start_m)


def format_rule_title(rule: Rule) -> str:
    """Return the rule's name or, if it has none, a description of the defects that it matches."""
    if rule.name:
        return rule.name
    title = " or ".join(rule.classes or ["any defect"]).replace("_", " ")
    if rule.repeating:
        title = f"repeating {title}"
    size_limits = {
        "mm long": rule.min_length_mm,
        "mm wide": rule.min_width_mm,
        "mm²": rule.min_area_mm2,
    }
    size_texts = [f"{limit:g} {unit}" for unit, limit in size_limits.items() if limit]
    if size_texts:
        title += f" from {' and '.join(size_texts)}"
    if rule.face:
        title += f" on the {rule.face} face"
    return title


class IncrementalRuleEvaluator:
    """Evaluates a product's rules for one coil as its defects arrive, in order to raise alarms.

    The position of the tail is not known yet, so `tail_m` excludes no defect. Rules for periodic
    defects are skipped.
    """

    def __init__(self, product: Product) -> None:
        self.product = product
        self._matches_per_rule: list[dict[int, DefectMeasurement]] = [{} for _ in product.rules]

    def find_violating_defects(
        self, defects: list[DefectMeasurement], withdrawn_ids: Iterable[int] = ()
    ) -> list[DefectMeasurement]:
        """Add new or updated defects, and return those of them that match a violated rule.

        Args:
            defects: The defects that have appeared or changed since the previous call.
            withdrawn_ids: The IDs of earlier defects that no longer count.
        """
        head_m = self.product.head_m
        graded_defects = [defect for defect in defects if not head_m or defect.end_m > head_m]
        withdrawn_ids = list(withdrawn_ids)
        violating_defects: dict[int, DefectMeasurement] = {}
        for rule, matches in zip(self.product.rules, self._matches_per_rule, strict=True):
            for event_id in withdrawn_ids:
                matches.pop(event_id, None)
            if rule.repeating:
                continue
            new_matches = filter_matching_defects(rule, graded_defects)
            if not new_matches:
                continue
            if rule.per_m:
                window_start_m = min(defect.start_m for defect in new_matches) - rule.per_m
                for defect in list(matches.values()):
                    if defect.end_m < window_start_m:
                        del matches[defect.id]
            matches |= {defect.id: defect for defect in new_matches}
            if find_rule_violation(rule, matches.values()):
                violating_defects |= {defect.id: defect for defect in new_matches}
                if not rule.per_m:
                    # The limit is already exceeded, so further matches would only use memory.
                    for event_id in list(matches)[(rule.max_count or 0) + _MAX_EXCESS_DEFECTS :]:
                        del matches[event_id]
        return list(violating_defects.values())
