from edge.config import Config
from edge.diagnostics.system import check_models


def test_check_models_fails_when_gpu_appliance_falls_back_to_cpu(monkeypatch):
    monkeypatch.setattr("edge.inference.session.detect_hardware_target", lambda: "jetson")
    [result] = check_models(Config())
    assert result.outcome == "FAIL"
    assert "would run on the CPU" in result.detail
