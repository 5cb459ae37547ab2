"""The TensorRT runtime, which computes one window at a time while others are being copied."""

import math
import threading
import weakref
from collections.abc import Sequence
from queue import Queue
from typing import Any, NamedTuple

import numpy as np
import tensorrt as trt

from edge.common.types import FloatArray, GrayImage
from edge.inference.bundle import Bundle
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.runtimes.buffer_pool import GPU_THREAD_COUNT, SLOT_COUNT, acquire_slot
from edge.inference.runtimes.cuda import CudaBuffer, CudaDevice, CudaStream
from edge.inference.runtimes.tensorrt_engine import (
    MAX_INPUT_SHAPE,
    load_or_build_engine,
    tensorrt_logger,
)
from edge.inference.yolo_head import INPUT_NAME, OUTPUT_NAMES


class _Slot(NamedTuple):
    stream: CudaStream
    buffers: dict[str, CudaBuffer]
    """By tensor name. Each is large enough for `MAX_INPUT_SHAPE`."""


class TensorRtRuntime:
    """A `Runtime` on an NVIDIA GPU. Construction builds the engine unless it is cached."""

    concurrency = GPU_THREAD_COUNT

    def __init__(self, bundle: Bundle) -> None:
        self._device = CudaDevice()
        self._free_slots: Queue[_Slot] = Queue()
        # All slots share one execution context, because each context has its own working memory
        # for the layers, and a Jetson has little to spare.
        self._context_lock = threading.Lock()
        weakref.finalize(self, _free_slot_memory, self._device, self._free_slots)
        with self._device.make_current():
            self._runtime = trt.Runtime(tensorrt_logger)
            self._engine = load_or_build_engine(self._runtime, bundle, self._device.name)
            self._context = _check_result(self._engine.create_execution_context())
            self._output_dtypes = {
                name: np.dtype(trt.nptype(self._engine.get_tensor_dtype(name)))
                for name in OUTPUT_NAMES
            }
            byte_counts = {INPUT_NAME: math.prod(MAX_INPUT_SHAPE)}
            for name, shape in self._set_input_shape(MAX_INPUT_SHAPE).items():
                byte_counts[name] = math.prod(shape) * self._output_dtypes[name].itemsize
            for _ in range(SLOT_COUNT):
                self._free_slots.put(_create_slot(byte_counts))

    def compile_for_shape(self, shape: WindowShape) -> None:
        """Do nothing: one engine accepts every shape."""

    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        with acquire_slot(self._free_slots) as (stream, buffers), self._device.make_current():
            buffers[INPUT_NAME].host[: window.size].reshape(window.shape)[:] = window
            stream.upload_buffer(buffers[INPUT_NAME], window.size)
            with self._context_lock:
                output_shapes = self._set_input_shape((1, 1, *window.shape))
                for name, buffer in buffers.items():
                    _check_result(self._context.set_tensor_address(name, buffer.address))
                _check_result(self._context.execute_async_v3(stream.handle))
                stream.synchronize()
            pinned_outputs = []
            for name, shape in output_shapes.items():
                output = np.ndarray(shape[1:], self._output_dtypes[name], buffers[name].host)
                stream.download_buffer(buffers[name], output.nbytes)
                pinned_outputs.append(output)
            stream.synchronize()
            return [output.copy() for output in pinned_outputs]

    def _set_input_shape(self, shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        """Set the input shape, and return the resulting shape of each output."""
        _check_result(self._context.set_input_shape(INPUT_NAME, shape))
        return {name: tuple(self._context.get_tensor_shape(name)) for name in OUTPUT_NAMES}


def _check_result(result: Any) -> Any:
    if not result:
        raise RuntimeError(tensorrt_logger.last_error)
    return result


def _create_slot(byte_counts: dict[str, int]) -> _Slot:
    return _Slot(CudaStream(), {name: CudaBuffer(count) for name, count in byte_counts.items()})


def _free_slot_memory(device: CudaDevice, slots: Queue[_Slot]) -> None:
    with device.make_current():
        slots.queue.clear()


def create_runtime(bundle: Bundle) -> Runtime:
    """Load a bundle's network into TensorRT."""
    return TensorRtRuntime(bundle)
