"""The OpenVINO runtime, which runs one stream of asynchronous requests on each CPU core."""

import contextlib
import threading
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import openvino as ov

from edge.common.types import FloatArray, GrayImage
from edge.inference.bundle import Bundle
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.yolo_head import OUTPUT_NAMES

_CORE = ov.Core()
"""Never destroyed. A core installs a thread's signal stack, and frees it even if it is in use."""
_DYNAMIC_SHAPE = (-1, -1)
_MAX_STATIC_SHAPES = 5
"""A network that is compiled for one shape is 10 to 30% faster, but needs its own memory."""
_COMPILE_OPTIONS = {
    "PERFORMANCE_HINT": "THROUGHPUT",
    # By default, float layers run in bf16 on some CPUs, so scores would differ between machines.
    "INFERENCE_PRECISION_HINT": "f32",
    # A pinned stream waits for the capture and store threads even while another core is idle.
    "ENABLE_CPU_PINNING": False,
    "CPU_RUNTIME_CACHE_CAPACITY": 500,
}


class _BoundRequest(NamedTuple):
    request: Any
    output_arrays: list[FloatArray]
    """Where a static-shape request writes. OpenVINO does not keep this memory alive itself."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.requests: dict[WindowShape, _BoundRequest] = {}
        self.output_buffers: dict[int, FloatArray] = {}
        """By output index. A thread runs one request at a time, so its requests share these."""


class OpenVinoRuntime:
    """A `Runtime` on the CPU, for the serialized ONNX model `network`."""

    def __init__(self, network: bytes) -> None:
        model = _CORE.read_model(network)
        self._model = ov.Model(model.outputs[: len(OUTPUT_NAMES)], model.get_parameters())
        self._compiled_models: dict[WindowShape, Any] = {}
        self._thread_state = _ThreadState()
        self.compile_for_shape(_DYNAMIC_SHAPE)
        # With extra requests queued, a stream keeps working while Python reads the last result.
        stream_count = int(self._compiled_models[_DYNAMIC_SHAPE].get_property("NUM_STREAMS"))
        self.concurrency = stream_count + max(1, stream_count // 2)

    def compile_for_shape(self, shape: WindowShape) -> None:
        if shape in self._compiled_models or len(self._compiled_models) > _MAX_STATIC_SHAPES:
            return
        if _DYNAMIC_SHAPE in self._compiled_models:
            # This fails while the dynamic model is in use, in which case it needs its memory.
            with contextlib.suppress(RuntimeError):
                self._compiled_models[_DYNAMIC_SHAPE].release_memory()
        model = self._model.clone()
        model.reshape([1, 1, *shape])
        self._compiled_models[shape] = _CORE.compile_model(model, "CPU", _COMPILE_OPTIONS)

    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        shape = window.shape if window.shape in self._compiled_models else _DYNAMIC_SHAPE
        requests = self._thread_state.requests
        if shape not in requests:
            requests[shape] = self._create_request(shape)
        request, output_arrays = requests[shape]
        request.start_async(np.ascontiguousarray(window)[None, None], share_inputs=True)
        request.wait()
        if shape == _DYNAMIC_SHAPE:
            return [tensor.data[0] for tensor in request.output_tensors]
        return [output[0] for output in output_arrays]

    def _create_request(self, shape: WindowShape) -> _BoundRequest:
        compiled_model = self._compiled_models[shape]
        request = compiled_model.create_infer_request()
        if shape == _DYNAMIC_SHAPE:
            return _BoundRequest(request, [])
        buffers = self._thread_state.output_buffers
        output_arrays = []
        for index, port in enumerate(compiled_model.outputs):
            element_count = prod(port.shape)
            if len(buffers.get(index, ())) < element_count:
                # The keys are copied, because another thread may be compiling a new shape.
                max_pixel_count = max(map(prod, list(self._compiled_models)))
                buffer_size = element_count * max_pixel_count // prod(shape)
                buffers[index] = np.empty(buffer_size, np.float32)
            output = buffers[index][:element_count].reshape(port.shape)
            request.set_output_tensor(index, ov.Tensor(output, shared_memory=True))
            output_arrays.append(output)
        return _BoundRequest(request, output_arrays)


def create_runtime(bundle: Bundle) -> Runtime:
    """Load a bundle's network into OpenVINO."""
    return OpenVinoRuntime(bundle.network)
