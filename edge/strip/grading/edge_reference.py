"""Distinguishing a narrower strip from a failed lamp by where the strip ran before.

A strip changes width about its center, and its edges move laterally together. A failed lamp moves
the visible edge on one side only, and that edge then stays in the same column.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from edge.strip.grading.face_span import FaceSpan

WIDTH_NOISE_PX = 8
"""Two widths that differ by no more than this are the same."""
_MIN_WANDER_PX = 8
_MIN_WANDER_SPAN_COUNT = 3
_MIN_WANDER_TO_WIDTH_RATIO = 1.5
"""With one stationary edge, the center moves only half as far as the width changes."""
_MIN_CENTER_SHIFT_PX = 24
_MIN_CENTER_SHIFT_FRACTION = 0.02
"""As a fraction of the cameras' combined view."""
_WANDER_ALLOWANCE_RATIO = 4
"""The least center shift grows by this multiple of the observed wander, to at most double."""
_MIN_NARROWING_PX = 40
_MAX_OPPOSITE_MOVEMENT_FRACTION = 0.15
"""A narrowing is one-sided if either edge contributes less than this fraction of it."""
_MAX_CENTER_RANGE_COUNT = 16


class EdgeReference(NamedTuple):
    """Where the strip ran on one face, in the unit of its `FaceSpan`. It is stored as JSON.

    Attributes:
        view_range: The cameras' outermost image borders. Other values mean a new camera setup.
        near: The last accepted position of the drive-side edge.
        far: The same for the opposite edge.
        center_ranges: The least and greatest center of the latest sections whose edges were
            confirmed. Other sections are left out, so that small shifts cannot accumulate.
    """

    view_range: Sequence[float]
    near: float
    far: float
    center_ranges: Sequence[Sequence[float]]


class EdgeReferenceTracker:
    """Compares each section of constant width in a coil with the sections and coils before it.

    Attributes:
        reference: The reference after the sections checked so far. A section that fails does not
            change it, so a lamp that stays failed keeps later coils from passing.
    """

    def __init__(self, reference: EdgeReference | None) -> None:
        self.reference = reference
        self._widest_span: FaceSpan | None = None

    def check_section(self, spans: Sequence[FaceSpan], *, is_width_confirmed: bool) -> str | None:
        """Return why an edge of this section may be a lamp's border, or None if it is accepted."""
        first_span, last_span = spans[0], spans[-1]
        view_range = first_span.view_range
        reference = self.reference
        max_view_change = WIDTH_NOISE_PX * first_span.pixel_size
        if reference and math.dist(reference.view_range, view_range) > max_view_change:
            reference = self._widest_span = None

        is_confirmed = is_width_confirmed or _has_parallel_movement(spans)
        if not is_confirmed:
            if any(span.has_unconfirmed_edge for span in spans):
                return "an edge may be the border of a failed lamp"
            if symptom := self._check_narrowing(first_span) or _check_center(spans, reference):
                return f"{symptom}, which cannot be distinguished from a failed lamp"

        center_ranges = list(reference.center_ranges) if reference else []
        centers = [span.center for span in spans]
        if is_confirmed or not reference or _is_view_restored(first_span, reference):
            center_ranges.append([min(centers), max(centers)])
        self.reference = EdgeReference(
            view_range, last_span.near, last_span.far, center_ranges[-_MAX_CENTER_RANGE_COUNT:]
        )
        if is_confirmed or not self._widest_span or last_span.width > self._widest_span.width:
            self._widest_span = last_span
        return None

    def _check_narrowing(self, span: FaceSpan) -> str | None:
        """Compare with the widest accepted span of this coil, so that a slow change counts too."""
        widest_span = self._widest_span
        if not (widest_span and widest_span.is_edge_to_edge and span.is_edge_to_edge):
            return None
        narrowing = widest_span.width - span.width
        opposite_movement = min(abs(span.near - widest_span.near), abs(span.far - widest_span.far))
        if (
            narrowing < _MIN_NARROWING_PX * span.pixel_size
            or opposite_movement > _MAX_OPPOSITE_MOVEMENT_FRACTION * narrowing
        ):
            return None
        return (
            f"the visible width fell from {span.format_length(widest_span.width)} to "
            f"{span.format_length(span.width)} on one side"
        )


def _has_parallel_movement(spans: Sequence[FaceSpan]) -> bool:
    """Return whether both edges moved laterally together, which a lamp's border cannot do."""
    if len(spans) < _MIN_WANDER_SPAN_COUNT:
        return False
    centers, widths = [span.center for span in spans], [span.width for span in spans]
    return max(centers) - min(centers) >= max(
        _MIN_WANDER_PX * spans[0].pixel_size,
        _MIN_WANDER_TO_WIDTH_RATIO * (max(widths) - min(widths)),
    )


def _check_center(spans: Sequence[FaceSpan], reference: EdgeReference | None) -> str | None:
    span = spans[0]
    if reference is None or _is_view_restored(span, reference):
        return None
    reference_width = reference.far - reference.near
    if abs(span.width - reference_width) <= WIDTH_NOISE_PX * span.pixel_size:
        return None
    shift = min(
        max(min_center - span.center, span.center - max_center)
        for min_center, max_center in reference.center_ranges
    )
    # A short section samples only part of the strip's wander, so allow for the rest of it.
    centers = [section_span.center for section_span in spans]
    center_ranges = [*reference.center_ranges, (min(centers), max(centers))]
    wander = max(max_center - min_center for min_center, max_center in center_ranges)
    max_shift = _compute_max_center_shift(span)
    if shift <= max_shift + min(max_shift, _WANDER_ALLOWANCE_RATIO * wander):
        return None
    return (
        f"the visible width changed from {span.format_length(reference_width)} to "
        f"{span.format_length(span.width)} and its center moved {span.format_length(shift)} "
        "to one side"
    )


def _is_view_restored(span: FaceSpan, reference: EdgeReference) -> bool:
    """Return whether an off-center strip widened toward the view's center, as after a repair."""
    view_center = sum(span.view_range) / 2
    max_shift = _compute_max_center_shift(span)
    reference_offset = abs((reference.near + reference.far) / 2 - view_center)
    return (
        span.near <= reference.near + max_shift
        and span.far >= reference.far - max_shift
        and abs(span.center - view_center) < reference_offset - max_shift
    )


def _compute_max_center_shift(span: FaceSpan) -> float:
    view_start, view_end = span.view_range
    return max(
        _MIN_CENTER_SHIFT_PX * span.pixel_size, _MIN_CENTER_SHIFT_FRACTION * (view_end - view_start)
    )
