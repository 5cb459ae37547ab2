import json

import pytest

from tests.support.commands import run_successful_command

TWO_CAMERA_CONFIG = """
data_dir = "data"
console.listen = "127.0.0.1:0"
cameras = [{ name = "a", row_pitch_mm = 0.25 }, { name = "b", row_pitch_mm = 0.25 }]
"""


def test_bench_converts_pixel_rate_to_line_speed(tmp_path):
    config_path = tmp_path / "site.toml"
    config_path.write_text(TWO_CAMERA_CONFIG)
    options = "--config", config_path, "--width-px", 250, "--seconds", 1, "--format", "json"
    report = json.loads(run_successful_command("edge-inspect", "bench", *options).stdout)
    assert min(report["mpx_s"], report["clean_mpx_s"]) > 0
    [top_speed] = report["top_speeds"]
    assert top_speed["m_min"] == pytest.approx(report["mpx_s"] * 30, abs=0.3)
    assert not (tmp_path / "data").exists()
