"""Runtime selection by the probe."""

from dataclasses import replace

import numpy as np
import pytest

from edge.common.errors import UserError
from edge.inference.bundle import SCREEN_FILENAME
from edge.inference.runtimes import load_runtime
from edge.inference.session import InferenceSession


def corrupt_inputs(runtime, transform):
    """Simulate a faulty kernel, by passing every input of a runtime through `transform`."""
    run_inference = runtime.run_inference
    runtime.run_inference = lambda window: run_inference(transform(window))


def test_session_rejects_damaged_weights_that_still_run(model):
    network = bytearray(model.bundle.network)
    values = np.frombuffer(network, np.int8)
    # The longest run of 7-bit values is the weights of one layer.
    run_boundaries = np.flatnonzero(np.abs(values.astype(int)) > 64)
    start = run_boundaries[np.diff(run_boundaries).argmax()] + 1000
    values[start : start + 300_000] = 30
    with pytest.raises(UserError, match=r"openvino fails the probe.*onnxruntime fails the probe"):
        InferenceSession(replace(model.bundle, network=bytes(network)))


def test_session_reports_unloadable_network_in_one_line(model):
    with pytest.raises(UserError, match="cannot run the network") as error_info:
        InferenceSession(replace(model.bundle, network=b"nonsense"))
    assert "\n" not in str(error_info.value)


def test_session_switches_runtime_when_one_shape_fails(model, monkeypatch, caplog):
    def load_faulty_runtime(name, bundle):
        runtime = load_runtime(name, bundle)
        if name == "openvino":
            corrupt_inputs(runtime, lambda window: window // 2 if len(window) == 1024 else window)
        return runtime

    monkeypatch.setattr("edge.inference.session.load_runtime", load_faulty_runtime)
    session = InferenceSession(model.bundle)
    assert session.runtime_name == session.model_info.runtime_name == "openvino"
    session.prepare_runtime((1024, 640))
    assert session.runtime_name == session.model_info.runtime_name == "onnxruntime"
    assert "openvino fails the probe" in caplog.text


def test_session_rejects_runtime_with_faulty_screening_network(model, monkeypatch):
    def load_faulty_runtime(name, bundle):
        runtime = load_runtime(name, bundle)
        if name == "openvino" and bundle.network == bundle.extra_files[SCREEN_FILENAME]:
            corrupt_inputs(runtime, lambda window: np.full_like(window, 128))
        return runtime

    monkeypatch.setattr("edge.inference.session.load_runtime", load_faulty_runtime)
    session = InferenceSession(model.bundle)
    assert session.runtime_name == "onnxruntime"
    assert "screening network error" in session.rejected_runtimes[0]
