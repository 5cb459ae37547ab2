"""Fixtures that make this machine appear to have an NVIDIA GPU."""

import importlib
import sys

import pytest

from edge.inference.runtimes import torch as torch_runtime
from tests.export.gpu_runtimes.fake_cuda import FakeGpu, FakeTorchStream

_TENSORRT_MODULES = [
    f"edge.inference.runtimes.{name}" for name in ("tensorrt", "tensorrt_engine", "cuda")
]


@pytest.fixture
def gpu_hardware_target(monkeypatch, tmp_path):
    """Report the hardware target `x86-gpu`, and start with an empty engine cache."""
    monkeypatch.setattr("edge.inference.session.detect_hardware_target", lambda: "x86-gpu")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def fake_gpu(gpu_hardware_target, monkeypatch):
    """Use NVIDIA's real ONNX parser and engine builder with a fake GPU."""
    bindings = pytest.importorskip("tensorrt_rtx_bindings", reason="needs the test-builder extra")
    gpu = FakeGpu(bindings)
    monkeypatch.setitem(sys.modules, "tensorrt", gpu.tensorrt)
    monkeypatch.setitem(sys.modules, "pycuda", gpu.pycuda)
    for name in _TENSORRT_MODULES:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield gpu
    for name in _TENSORRT_MODULES:
        sys.modules.pop(name, None)


@pytest.fixture
def tensorrt_engine(fake_gpu):
    """The module of this name, which can be imported only once TensorRT is available."""
    return importlib.import_module("edge.inference.runtimes.tensorrt_engine")


@pytest.fixture
def fake_torch_gpu(gpu_hardware_target, monkeypatch):
    """Run the torch runtime on the CPU, and make the TensorRT runtime unavailable."""
    monkeypatch.setattr(torch_runtime, "TorchStream", FakeTorchStream)
    monkeypatch.setitem(sys.modules, "pycuda", None)
