import cv2
import pytest

from edge.capture.simulator import Simulator
from edge.config import CameraConfig
from edge.diagnostics.image_quality import check_image_quality, check_scale
from tests.support.image_faults import dim_columns

STRIP_IMAGE = Simulator(width_px=640, margin_px=70).rows(0, 1024)


@pytest.mark.parametrize(
    ("image", "expected_fault"),
    [
        (STRIP_IMAGE // 8, "dark"),
        (dim_columns(STRIP_IMAGE, (320, 640), 0.08), "partly dark"),
        (cv2.multiply(STRIP_IMAGE, 3), "saturated"),
        (cv2.GaussianBlur(STRIP_IMAGE, (0, 0), 4), "blurred"),
    ],
    ids=["dark", "partly dark", "saturated", "blurred"],
)
def test_check_image_quality_fails_unusable_image(image, expected_fault):
    [result] = check_image_quality(image, CameraConfig(), None)
    assert result.outcome == "FAIL"
    assert f"the image is {expected_fault}" in result.detail


@pytest.mark.parametrize(
    ("mm_per_px", "width_px", "width_mm", "expected_outcome", "expected_detail"),
    [
        (0.5, 2000, 1010, "ok", "as in the config"),
        (0.5, 2000, 1250, "FAIL", "set mm_per_px = 0.625, not 0.5"),
        (0.5, 2000, None, "ok", "1000 mm wide"),
        (None, None, 1250, "FAIL", "edges are not in view"),
        (None, 2000, None, "note", "--strip-width-mm"),
    ],
)
def test_check_scale_compares_configured_and_measured_scale(
    mm_per_px, width_px, width_mm, expected_outcome, expected_detail
):
    result = check_scale(CameraConfig(mm_per_px=mm_per_px), width_px, width_mm)
    assert result.outcome == expected_outcome
    assert expected_detail in result.detail
