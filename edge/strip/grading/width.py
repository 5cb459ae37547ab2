"""Finding the rows in which the cameras of a face did not cover the strip's whole width."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from edge.config.products import Product
from edge.domain.camera_coverage import CameraCoverage, WidthFinding, WidthFindingKind
from edge.domain.width_run import WidthRun
from edge.strip.grading.context import GradingContext
from edge.strip.grading.edge_reference import WIDTH_NOISE_PX, EdgeReference, EdgeReferenceTracker
from edge.strip.grading.face_span import (
    FaceSpan,
    combine_camera_runs,
    compute_width_tolerance_mm,
    format_layout_fault,
)


class _Segment(NamedTuple):
    """A length of coil with one span. `start` and `end` are in mm, or in rows without a pitch."""

    start: float
    end: float
    span: FaceSpan


_Finding = tuple[_Segment, WidthFindingKind, str]


def assess_width_coverage(
    context: GradingContext,
    coverages: Sequence[CameraCoverage],
    runs_by_camera: Mapping[str, Sequence[WidthRun]],
    references: Mapping[str, EdgeReference],
) -> tuple[list[CameraCoverage], dict[str, EdgeReference]]:
    """Check the width that each face's cameras covered along a coil.

    Args:
        runs_by_camera: Each camera's runs, in row order.
        references: By face, where the strip ran before this coil.

    Returns:
        `coverages` with their `width_findings`, and the references for the next coil.
    """
    product = context.rules or Product()
    ordered_width_mm = context.ordered_width_mm or product.width_mm
    next_references = dict(references)
    findings_by_camera = {}
    for face in {coverage.face for coverage in coverages}:
        face_coverages = [coverage for coverage in coverages if coverage.face == face]
        has_pitch = all(coverage.row_pitch_mm for coverage in face_coverages)
        row_lengths = {
            coverage.camera: (has_pitch and coverage.row_pitch_mm) or 1
            for coverage in face_coverages
        }
        tracker = EdgeReferenceTracker(references.get(face))
        segments = _align_runs(runs_by_camera, row_lengths)
        findings = list(_check_segments(segments, product, ordered_width_mm, tracker))
        if tracker.reference:
            next_references[face] = tracker.reference
        for camera, row_length in row_lengths.items():
            findings_by_camera[camera] = tuple(
                WidthFinding(kind, detail, round(start / row_length), round(end / row_length))
                for (start, end, _), kind, detail in findings
            )
    return [
        coverage._replace(width_findings=findings_by_camera[coverage.camera])
        for coverage in coverages
    ], next_references


def find_span_fault(
    span: FaceSpan, product: Product, ordered_width_mm: float | None
) -> tuple[WidthFindingKind, str] | None:
    """Return the kind and explanation of a fault that needs no comparison with earlier rows."""
    required_width_mm, requirement = _get_required_width(span, product, ordered_width_mm)
    measurement = f"{span.format_length(span.covered_width)} is covered"
    if required_width_mm:
        measurement += f", and {requirement} is {required_width_mm:g} mm"
    if not (span.is_edge_to_edge or product.partial_width):
        return "lane" if span.lanes else "edge", f"{measurement}; {format_layout_fault(span)}"
    if not required_width_mm:
        return None
    if span.unit != "mm":
        return "scale", f"{measurement}: set the camera's mm_per_px so that they can be compared"
    tolerance_mm = compute_width_tolerance_mm(span, product, required_width_mm)
    if span.covered_width < required_width_mm - tolerance_mm:
        return "shortfall", f"only {measurement}: check the lamp, mm_per_px and the order"
    return None


def _get_required_width(
    span: FaceSpan, product: Product, ordered_width_mm: float | None
) -> tuple[float | None, str]:
    """Return the width in mm that `span` must cover, if any, and its name in a reason."""
    if product.partial_width and not span.is_edge_to_edge:
        return product.min_inspected_width_mm, "the product's min_inspected_width_mm"
    return ordered_width_mm, "the ordered width"


def _align_runs(
    runs_by_camera: Mapping[str, Sequence[WidthRun]], row_lengths: Mapping[str, float]
) -> Iterator[_Segment]:
    """Yield the lengths that every camera inspected. The remainder lies in a camera's gap."""
    iterators = {camera: iter(runs_by_camera.get(camera, ())) for camera in row_lengths}
    runs: dict[str, WidthRun] = {}
    end = 0.0
    while True:
        for camera, row_length in row_lengths.items():
            if camera not in runs or runs[camera].end_row * row_length <= end:
                if (next_run := next(iterators[camera], None)) is None:
                    return
                runs[camera] = next_run
        start = max(run.start_row * row_lengths[camera] for camera, run in runs.items())
        end = min(run.end_row * row_lengths[camera] for camera, run in runs.items())
        if start < end:
            yield _Segment(start, end, combine_camera_runs(runs))


def _check_segments(
    segments: Iterator[_Segment],
    product: Product,
    ordered_width_mm: float | None,
    tracker: EdgeReferenceTracker,
) -> Iterator[_Finding]:
    section: list[_Segment] = []
    for segment in segments:
        span = segment.span
        if fault := find_span_fault(span, product, ordered_width_mm):
            yield segment, *fault
            continue
        if not span.is_edge_to_edge:
            detail = f"{span.format_length(span.covered_width)} is covered"
            if ordered_width_mm:
                detail += f", and the ordered width is {ordered_width_mm:g} mm"
            yield segment, "declared_partial", detail
        if section and not _is_same_width(section[0].span, span):
            yield from _check_section(section, product, ordered_width_mm, tracker)
            section = []
        section.append(segment)
    if section:
        yield from _check_section(section, product, ordered_width_mm, tracker)


def _is_same_width(first_span: FaceSpan, span: FaceSpan) -> bool:
    return (
        abs(span.width - first_span.width) <= WIDTH_NOISE_PX * span.pixel_size
        and span.is_edge_to_edge == first_span.is_edge_to_edge
    )


def _check_section(
    section: Sequence[_Segment],
    product: Product,
    ordered_width_mm: float | None,
    tracker: EdgeReferenceTracker,
) -> Iterator[_Finding]:
    """Check that the edges of consecutive segments of one width are those of the strip."""
    span = section[0].span
    required_width_mm, requirement = _get_required_width(span, product, ordered_width_mm)
    is_width_confirmed = bool(required_width_mm)
    advice = f"{requirement} would settle it"
    if span.is_edge_to_edge:
        advice += " (from the PLC, the coil signal or the product's width_mm)"
    if span.unit != "mm":
        advice += ", with the camera's mm_per_px"
    if required_width_mm and span.is_edge_to_edge:
        tolerance_mm = compute_width_tolerance_mm(span, product, required_width_mm)
        # An order that is narrower than the visible steel does not describe this strip.
        is_width_confirmed = span.width <= required_width_mm + tolerance_mm
        advice = (
            f"the ordered width would settle it, but {required_width_mm:g} mm does not match "
            f"the measured {span.format_length(span.width)}"
        )
    spans = [segment.span for segment in section]
    if symptom := tracker.check_section(spans, is_width_confirmed=is_width_confirmed):
        for segment in section:
            yield segment, "unconfirmed", f"{symptom}: check the lamp; {advice}"
