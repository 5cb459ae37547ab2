"""Computation of a coil's verdict.

A coil passes only if it was inspected completely, by approved models, and violates no rule.

The text of each reason is stored. Regrading compares it with the stored text to decide whether to
record and publish a new verdict, so a change of wording republishes old coils.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from edge.config.products import Product, Rule
from edge.domain.camera_coverage import CameraCoverage
from edge.strip.grading.context import GradingContext
from edge.strip.grading.coverage import (
    check_coverage,
    compute_inspected_fraction,
    compute_strip_width_mm,
)
from edge.strip.grading.model_approval import check_model_approvals
from edge.strip.grading.periodic_defects import PeriodicDefect, find_periodic_defects
from edge.strip.grading.reason import Verdict, VerdictReason
from edge.strip.grading.rules import (
    DefectMeasurement,
    filter_matching_defects,
    find_rule_violation,
    format_rule_title,
)
from edge.strip.position.calibration import CoilRegion
from edge.strip.position.formatting import format_coil_position
from edge.strip.quality.row_coverage import Gap

_VERDICTS_BY_PRIORITY: tuple[Verdict, ...] = ("reject", "hold", "ungraded", "incomplete", "pass")
_MAX_EVENTS_PER_REASON = 20
_MIN_PASS_LENGTH_FRACTION = 0.8
"""A pass shorter than this fraction of an earlier one is a fragment. Trimming removes less."""


class CoilGrade(NamedTuple):
    """The result of grading a coil.

    Attributes:
        verdict: The verdict of the first reason, or "pass" if there is none.
        reasons: All reasons, in descending order of priority.
        periodic_defects: The series of roll marks on the coil.
        length_m: The greatest length that a camera measured, or None without calibration.
        width_mm: The strip width, or None if the cameras do not see both edges.
        inspected_fraction: The fraction of non-idle rows that were inspected, or None if the
            length of any gap is unknown.
    """

    verdict: Verdict
    reasons: list[VerdictReason]
    periodic_defects: list[PeriodicDefect]
    length_m: float | None
    width_mm: float | None
    inspected_fraction: float | None


def grade_coil(
    context: GradingContext,
    coverages: Sequence[CameraCoverage],
    gaps: Sequence[tuple[str, Gap]],
    defects: Sequence[DefectMeasurement],
    *,
    is_complete: bool = True,
    earlier_length_m: float | None = None,
) -> CoilGrade:
    """Grade a coil from its records.

    Args:
        context: The rules and models that apply to the coil.
        coverages: One entry for each camera that has reported rows of the coil.
        gaps: Each gap, preceded by the name of its camera.
        defects: The defects that count against the coil.
        is_complete: Whether the coil has passed all cameras. Until then, a camera that lags
            behind the others does not make the coil incomplete.
        earlier_length_m: The greatest length that an earlier pass of the same coil id measured.
    """
    product = context.rules or Product()
    length_m = max(
        (coverage.length_m for coverage in coverages if coverage.length_m is not None), default=None
    )
    is_calibrated = all(coverage.mm_per_px and coverage.row_pitch_mm for coverage in coverages)
    periodic_defects = find_periodic_defects(defects, context.rolls_mm) if is_calibrated else []

    reasons = list(_check_gradability(context, coverages))
    reasons += _check_rules(product, defects, periodic_defects, length_m)
    reasons += check_coverage(context, coverages, gaps, length_m, is_complete=is_complete)
    if is_complete and context.version > 1:
        reasons += _check_fragment(length_m, earlier_length_m)
    reasons.sort(key=lambda reason: _VERDICTS_BY_PRIORITY.index(reason.verdict))

    are_gaps_measured = all(gap.end_row is not None for _, gap in gaps)
    return CoilGrade(
        verdict=reasons[0].verdict if reasons else "pass",
        reasons=reasons,
        periodic_defects=periodic_defects,
        length_m=None if length_m is None else round(length_m, 3),
        width_mm=compute_strip_width_mm(coverages),
        inspected_fraction=compute_inspected_fraction(coverages) if are_gaps_measured else None,
    )


def _check_gradability(
    context: GradingContext, coverages: Sequence[CameraCoverage]
) -> Iterator[VerdictReason]:
    """Yield an `ungraded` reason for each missing precondition of grading."""
    product = context.rules or Product()
    if not product.rules:
        yield VerdictReason("ungraded", f"product {context.product} has no rules")
    yield from check_model_approvals(context)
    yield from (VerdictReason("ungraded", fault) for fault in context.scale_faults)
    for rule in product.rules:
        title = format_rule_title(rule)
        face_coverages = [coverage for coverage in coverages if rule.face in (None, coverage.face)]
        if coverages and not face_coverages:
            yield VerdictReason("ungraded", f"{title}: no camera sees that face")
        for coverage in face_coverages:
            if not _has_required_calibration(coverage, rule, product):
                yield VerdictReason(
                    "ungraded", f"{title}: camera {coverage.camera} lacks the scale"
                )


def _check_fragment(
    length_m: float | None, earlier_length_m: float | None
) -> Iterator[VerdictReason]:
    """Yield a reason if this pass covers only part of the coil, so that it cannot clear it."""
    if length_m and earlier_length_m and length_m < _MIN_PASS_LENGTH_FRACTION * earlier_length_m:
        yield VerdictReason(
            "incomplete",
            f"this pass covers only {length_m:.1f} m of a coil that measured "
            f"{earlier_length_m:.1f} m: inspect the whole coil, or give the piece its own id",
        )


def _has_required_calibration(coverage: CameraCoverage, rule: Rule, product: Product) -> bool:
    needs_both_axes = rule.min_area_mm2 or rule.repeating
    needs_row_pitch = (
        needs_both_axes
        or rule.min_length_mm
        or rule.per_m
        or rule.max_length_m is not None
        or product.head_m
        or product.tail_m
    )
    if needs_row_pitch and not coverage.row_pitch_mm:
        return False
    needs_pixel_size = needs_both_axes or rule.min_width_mm
    return not needs_pixel_size or bool(coverage.mm_per_px)


def _check_rules(
    product: Product,
    defects: Sequence[DefectMeasurement],
    periodic_defects: list[PeriodicDefect],
    length_m: float | None,
) -> Iterator[VerdictReason]:
    """Yield a reason for each rule that the defects between the head and tail zones violate."""
    if length_m is not None and (product.head_m or product.tail_m):
        tail_start_m = length_m - product.tail_m if product.tail_m else math.inf
        defects = [
            defect
            for defect in defects
            if defect.end_m > product.head_m and defect.start_m < tail_start_m
        ]
    periodic_ids = {event_id for series in periodic_defects for event_id in series.event_ids}
    for rule in product.rules:
        candidates = defects
        if rule.repeating:
            candidates = [defect for defect in defects if defect.id in periodic_ids]
        if violation := find_rule_violation(rule, filter_matching_defects(rule, candidates)):
            text = f"{format_rule_title(rule)}: {violation.description}"
            if position := _format_group_position(violation.defects):
                text += f" ({position})"
            event_ids = [defect.id for defect in violation.defects[:_MAX_EVENTS_PER_REASON]]
            yield VerdictReason(rule.verdict, text, event_ids, rule.repeating)


def _format_group_position(defects: list[DefectMeasurement]) -> str:
    """Format the extent of defects sorted by `start_m`. An end coordinate of 0 is uncalibrated."""
    first = defects[0]
    is_single_face = all(defect.face == first.face for defect in defects)
    region = CoilRegion(
        start_m=first.start_m,
        end_m=max(defect.end_m for defect in defects) or None,
        left_mm=first.left_mm,
        right_mm=first.right_mm if len(defects) == 1 and first.right_mm else None,
    )
    return format_coil_position(first.face if is_single_face else None, region)
