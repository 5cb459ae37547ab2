import numpy as np
import pytest

from edge.config import CameraConfig, Config
from edge.diagnostics.cameras import CameraSample
from edge.diagnostics.throughput import check_throughput, evaluate_throughput


@pytest.mark.parametrize(
    ("required_mpx_s", "clean_mpx_s", "expected_outcome", "expected_detail"),
    [
        (70, 100, "ok", "inspects 100.0"),
        (90, 100, "note", "leaves little headroom"),
        (101, 100, "FAIL", "faster appliance"),
        (101, 300, "note", "will have gaps"),
        (250, 300, "FAIL", "faster appliance"),
    ],
)
def test_evaluate_throughput_requires_headroom(
    required_mpx_s, clean_mpx_s, expected_outcome, expected_detail
):
    result = evaluate_throughput(
        required_mpx_s, worst_case_mpx_s=100, clean_mpx_s=clean_mpx_s, top_speed_m_min=300
    )
    assert result.outcome == expected_outcome
    assert expected_detail in result.detail


@pytest.mark.parametrize(
    ("camera_settings", "mode", "expected_detail"),
    [
        ({"mm_per_px": 0.5}, "area", "only up to 150 m/min"),
        ({"mm_per_px": 0.5, "rows_per_s": 4000}, "line", "only up to 120 m/min"),
        ({}, "line", "not checked"),
    ],
)
def test_check_throughput_fails_slow_or_uncalibrated_camera(camera_settings, mode, expected_detail):
    sample = CameraSample(
        camera=CameraConfig(**camera_settings),
        source_name="a camera",
        mode=mode,
        is_live=True,
        image=np.zeros((1024, 640), np.uint8),
        losses=[],
        mpx_s=640 * 5000 / 1e6,
    )
    config = Config.model_validate({"line": {"top_speed_m_min": 300}})
    result = next(check_throughput(config, [sample]))
    assert result.outcome == "FAIL"
    assert expected_detail in result.detail
