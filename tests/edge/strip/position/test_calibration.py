"""Tests for deriving a camera's calibration from the config."""

import pytest

from edge.common.errors import UserError
from edge.config import CameraConfig, LineConfig
from edge.strip.position.calibration import CameraCalibration, resolve_calibration

FIXED_SPEED_LINE = LineConfig(speed_m_min=120)


def test_resolve_calibration_derives_row_pitch_from_fixed_speed():
    camera = CameraConfig(mm_per_px=0.5, rows_per_s=8000)
    calibration = resolve_calibration(camera, FIXED_SPEED_LINE, "line", is_live=False)
    assert calibration == CameraCalibration(mm_per_px=0.5, row_pitch_mm=0.25, rows_per_s=None)


def test_resolve_calibration_rejects_fixed_speed_without_row_rate():
    with pytest.raises(UserError, match="needs rows_per_s"):
        resolve_calibration(CameraConfig(mm_per_px=0.5), FIXED_SPEED_LINE, "line", is_live=True)
