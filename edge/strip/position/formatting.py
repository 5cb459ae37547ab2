"""Text form of a position on a coil, for alarms and verdict reasons."""

from edge.strip.position.calibration import CoilRegion

_MIN_RANGE_LENGTH_M = 1


def format_coil_position(
    face: str | None, region: CoilRegion, *, abbreviate_short_range: bool = False
) -> str:
    """Format a position, such as `top face, from 4.0 m to 9.5 m, 310 mm from the drive side`.

    Args:
        face: The face of the strip, or None to omit it.
        region: The position. An axis whose coordinates are None is omitted.
        abbreviate_short_range: Whether to format a region shorter than 1 m as `at 4.0 m`.

    Returns:
        The known parts, separated by commas. The string is empty if no part is known.
    """
    parts = []
    if face is not None:
        parts.append(f"{face} face")
    if region.start_m is not None and region.end_m is not None:
        if abbreviate_short_range and region.end_m - region.start_m < _MIN_RANGE_LENGTH_M:
            parts.append(f"at {region.start_m:.1f} m")
        else:
            parts.append(f"from {region.start_m:.1f} m to {region.end_m:.1f} m")
    if region.left_mm is not None and region.right_mm is not None:
        parts.append(f"{(region.left_mm + region.right_mm) / 2:.0f} mm from the drive side")
    return ", ".join(parts)
