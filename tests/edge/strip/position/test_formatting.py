"""Tests for the text form of a position on a coil."""

import pytest

from edge.strip.position.calibration import CoilRegion
from edge.strip.position.formatting import format_coil_position


@pytest.mark.parametrize(
    ("face", "region", "abbreviate", "expected_text"),
    [
        (None, CoilRegion(), False, ""),
        ("top", CoilRegion(), True, "top face"),
        (None, CoilRegion(4, 4.5), False, "from 4.0 m to 4.5 m"),
        (None, CoilRegion(4, 4.5), True, "at 4.0 m"),
        (None, CoilRegion(4, 5), True, "from 4.0 m to 5.0 m"),
        ("top", CoilRegion(left_mm=10, right_mm=30), False, "top face, 20 mm from the drive side"),
    ],
)
def test_format_coil_position_includes_only_known_parts(face, region, abbreviate, expected_text):
    assert format_coil_position(face, region, abbreviate_short_range=abbreviate) == expected_text
