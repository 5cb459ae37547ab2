"""Whether the cameras inspected all of a coil."""

from collections.abc import Iterator, Sequence

from edge.config.products import Product
from edge.domain.camera_coverage import CameraCoverage, WidthFinding
from edge.strip.grading.context import GradingContext
from edge.strip.grading.reason import VerdictReason
from edge.strip.position.calibration import CoilRegion
from edge.strip.position.formatting import format_coil_position
from edge.strip.quality.row_coverage import Gap

_MIN_LENGTH_FRACTION = 0.97
"""The fraction of the coil's length that each camera must account for."""
_LENGTH_TOLERANCE_M = 1
"""A further allowance on that length, which matters for short coils."""


def check_coverage(
    context: GradingContext,
    coverages: Sequence[CameraCoverage],
    gaps: Sequence[tuple[str, Gap]],
    length_m: float | None,
    *,
    is_complete: bool,
) -> Iterator[VerdictReason]:
    """Yield an `incomplete` reason for each part of the coil that was not inspected.

    Where the product declares a partial width, a `pass` reason records that limit.
    """
    if is_complete and coverages:
        yield from _check_missing_cameras(context.cameras, coverages)
    product = context.rules or Product()
    yield from _check_rows(product, coverages, gaps, length_m if is_complete else None)
    for face in dict.fromkeys(coverage.face for coverage in coverages):
        face_coverages = [coverage for coverage in coverages if coverage.face == face]
        yield from _check_face_width(product, face_coverages, gaps)


def compute_strip_width_mm(coverages: Sequence[CameraCoverage]) -> float | None:
    """Return the strip width, or None if no face has both edges in view.

    One camera that sees both edges is preferred to two cameras that each see one.
    """
    pairs = [(near, far) for near in coverages for far in coverages if near.face == far.face]
    for near, far in sorted(pairs, key=lambda pair: pair[0] is not pair[1]):
        if near.near_edge_mm is not None and far.far_edge_mm is not None:
            return round(far.far_edge_mm - near.near_edge_mm, 1)
    return None


def compute_inspected_fraction(coverages: Sequence[CameraCoverage]) -> float:
    strip_rows = sum(coverage.end_row - coverage.idle_rows for coverage in coverages)
    inspected_rows = 0
    for coverage in coverages:
        uncovered_rows = sum(fault.end_row - fault.start_row for fault in _get_faults(coverage))
        inspected_rows += max(0, coverage.inspected_rows - uncovered_rows)
    return round(inspected_rows / strip_rows, 6) if strip_rows else 0


def _check_missing_cameras(
    camera_names: Sequence[str], coverages: Sequence[CameraCoverage]
) -> Iterator[VerdictReason]:
    reporting_cameras = {coverage.camera for coverage in coverages}
    for camera_name in camera_names:
        if camera_name not in reporting_cameras:
            yield VerdictReason("incomplete", f"camera {camera_name} saw none of it")


def _check_rows(
    product: Product,
    coverages: Sequence[CameraCoverage],
    gaps: Sequence[tuple[str, Gap]],
    length_m: float | None,
) -> Iterator[VerdictReason]:
    """Yield an `incomplete` reason for each camera that missed too much of the coil."""
    if not any(coverage.inspected_rows for coverage in coverages):
        yield VerdictReason("incomplete", "none of the coil was inspected")
    for coverage in coverages:
        pitch_m = (coverage.row_pitch_mm or 0) / 1000
        missed_rows, causes = _count_missed_rows(product, coverage, gaps)
        camera_label = f"camera {coverage.camera}" if len(coverages) > 1 else "the camera"
        if missed_rows is None:
            yield VerdictReason("incomplete", f"{camera_label} missed an unknown length ({causes})")
        elif missed_rows and (not pitch_m or missed_rows * pitch_m > product.max_gap_m):
            amount = f"{missed_rows * pitch_m:.2f} m" if pitch_m else f"{missed_rows:.0f} rows"
            yield VerdictReason("incomplete", f"{camera_label} missed {amount} ({causes})")
        elif (
            length_m
            and coverage.length_m is not None
            and coverage.length_m < _MIN_LENGTH_FRACTION * length_m - _LENGTH_TOLERANCE_M
        ):
            shortfall = f"accounts for only {coverage.length_m:.1f} m of {length_m:.1f} m"
            yield VerdictReason("incomplete", f"camera {coverage.camera} {shortfall}")


def _check_face_width(
    product: Product, coverages: Sequence[CameraCoverage], gaps: Sequence[tuple[str, Gap]]
) -> Iterator[VerdictReason]:
    """Yield one reason for each kind of width finding. All cameras of a face share them."""
    coverage = coverages[0]
    findings_by_kind: dict[str, list[WidthFinding]] = {}
    for finding in coverage.width_findings:
        if _count_graded_rows(product, coverage, finding.start_row, finding.end_row):
            findings_by_kind.setdefault(finding.kind, []).append(finding)
    if findings := findings_by_kind.pop("declared_partial", None):
        yield VerdictReason(
            "pass",
            "only part of the width was inspected, as the product's partial_width declares "
            f"({_format_findings_position(coverage, findings)}): {findings[0].detail}",
        )
    if all(_is_within_gap_allowance(product, face_coverage, gaps) for face_coverage in coverages):
        return
    for findings in findings_by_kind.values():
        position = _format_findings_position(coverage, findings)
        yield VerdictReason(
            "incomplete", f"the full width was not inspected ({position}): {findings[0].detail}"
        )


def _get_faults(coverage: CameraCoverage) -> list[WidthFinding]:
    return [finding for finding in coverage.width_findings if finding.kind != "declared_partial"]


def _is_within_gap_allowance(
    product: Product, coverage: CameraCoverage, gaps: Sequence[tuple[str, Gap]]
) -> bool:
    """Return whether a camera's gaps and width faults together are within `max_gap_m`."""
    gap_rows, _ = _count_missed_rows(product, coverage, gaps)
    if gap_rows is None or not coverage.row_pitch_mm:
        return False
    fault_rows = sum(
        _count_graded_rows(product, coverage, fault.start_row, fault.end_row)
        for fault in _get_faults(coverage)
    )
    return (gap_rows + fault_rows) * coverage.row_pitch_mm / 1000 <= product.max_gap_m


def _format_findings_position(coverage: CameraCoverage, findings: Sequence[WidthFinding]) -> str:
    start_row, end_row = findings[0].start_row, findings[-1].end_row
    if not coverage.row_pitch_mm:
        return f"{coverage.face} face, rows {start_row} to {end_row}"
    pitch_m = coverage.row_pitch_mm / 1000
    return format_coil_position(coverage.face, CoilRegion(start_row * pitch_m, end_row * pitch_m))


def _count_graded_rows(
    product: Product, coverage: CameraCoverage, start_row: float, end_row: float
) -> float:
    """Count the rows of a range that lie between the product's head and tail zones."""
    if pitch_m := (coverage.row_pitch_mm or 0) / 1000:
        start_row = max(start_row, product.head_m / pitch_m)
        if product.tail_m:
            end_row = min(end_row, coverage.last_row - product.tail_m / pitch_m)
    return max(0, end_row - start_row)


def _count_missed_rows(
    product: Product, coverage: CameraCoverage, gaps: Sequence[tuple[str, Gap]]
) -> tuple[float | None, str]:
    """Count one camera's gap rows between the product's head and tail zones.

    Returns:
        The row count, or None if any gap has an unknown length, and the causes as text.
    """
    missed_rows = 0.0
    has_unknown_length = False
    causes = []
    for camera_name, gap in gaps:
        if camera_name != coverage.camera:
            continue
        if gap.end_row is None:
            has_unknown_length = True
        elif overlap_rows := _count_graded_rows(product, coverage, gap.start_row, gap.end_row):
            missed_rows += overlap_rows
        else:
            continue
        causes.append(gap.cause.replace("_", " "))
    return None if has_unknown_length else missed_rows, ", ".join(dict.fromkeys(causes))
