"""Factories for the inputs of grading."""

from edge.strip.grading.rules import DefectMeasurement


def make_defect(start_m, length_m=0.1, left_mm=300):
    """Return a scratch 20 mm wide on the top face. Its ID is its start position in millimeters."""
    return DefectMeasurement(
        id=round(start_m * 1000),
        class_name="scratches",
        face="top",
        score=0.8,
        start_m=start_m,
        end_m=start_m + length_m,
        left_mm=left_mm,
        right_mm=left_mm + 20,
        area_mm2=length_m * 20_000,
    )
