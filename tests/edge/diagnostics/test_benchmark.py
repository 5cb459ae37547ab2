from edge.capture.simulator import Simulator
from edge.config import Config
from edge.diagnostics.benchmark import _load_worst_case_models


def test_worst_case_models_run_inference_on_every_pixel(tmp_path, monkeypatch):
    detector = _load_worst_case_models(Config(data_dir=tmp_path)).get_detector(None)
    runtime = detector.session.runtime
    run_inference, input_sizes = runtime.run_inference, []

    def record_input_size(window):
        input_sizes.append(window.size)
        return run_inference(window)

    monkeypatch.setattr(runtime, "run_inference", record_input_size)
    clean_image = Simulator(0, 2048, margin_px=0, defect_chance=0).rows(0, 2048)
    detector.detect_image(clean_image)
    assert sum(input_sizes) > clean_image.size
