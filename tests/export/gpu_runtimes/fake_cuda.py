"""Fakes for a GPU. As on a real one, a stream's work is not done until it is synchronized."""

import ctypes
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import torch

from edge.inference.runtimes.onnxruntime import OnnxRuntime
from edge.inference.yolo_head import INPUT_NAME


class FakeGpu:
    """Provides the modules `pycuda` and `tensorrt`, and runs engines in ONNX Runtime.

    Args:
        bindings: The TensorRT-RTX bindings, whose parser and builder work without a GPU.
    """

    def __init__(self, bindings):
        self.name = "Fake Orin"
        self.build_count = 0
        self.reject_next_engine = False
        self._networks_by_plan = {}
        self._memory_by_address = {}
        self._streams_by_handle = {}
        self._thread_state = threading.local()
        self.tensorrt = self._create_tensorrt_module(bindings)
        self.pycuda = SimpleNamespace(driver=self._create_driver_module())

    def _create_tensorrt_module(self, bindings):
        gpu = self

        class RecordingParser(bindings.OnnxParser):
            def parse(self, network):
                gpu._parsed_network = network
                return super().parse(network)

        class RecordingBuilder(bindings.Builder):
            def build_serialized_network(self, graph, config):
                gpu.build_count += 1
                plan = super().build_serialized_network(graph, config)
                output_names = [graph.get_output(index).name for index in range(graph.num_outputs)]
                runtime = OnnxRuntime(gpu._parsed_network, emulate_int8_in_float=True)
                gpu._networks_by_plan[bytes(plan)] = runtime, output_names
                return plan

        tensorrt_runtime = SimpleNamespace(deserialize_cuda_engine=self._deserialize_engine)
        overrides = {
            "OnnxParser": RecordingParser,
            "Builder": RecordingBuilder,
            "Runtime": lambda logger: tensorrt_runtime,
        }
        return SimpleNamespace(**vars(bindings) | overrides)

    def _create_driver_module(self):
        context = SimpleNamespace(
            push=lambda: self._change_context_depth(1), pop=lambda: self._change_context_depth(-1)
        )
        device = SimpleNamespace(
            name=lambda: self.name,
            compute_capability=lambda: (8, 7),
            retain_primary_context=lambda: context,
        )
        return SimpleNamespace(
            init=lambda: None,
            Device=lambda index: device,
            pagelocked_empty=np.empty,
            mem_alloc=self._allocate_memory,
            Stream=self._create_stream,
            Event=lambda flags: _FakeEvent(),
            event_flags=SimpleNamespace(BLOCKING_SYNC=1),
            memcpy_htod_async=self._queue_upload,
            memcpy_dtoh_async=self._queue_download,
        )

    def _change_context_depth(self, change):
        self._thread_state.depth = getattr(self._thread_state, "depth", 0) + change

    def _check_context(self):
        assert getattr(self._thread_state, "depth", 0) > 0, "no context is current on this thread"

    def _allocate_memory(self, byte_count):
        self._check_context()
        memory = np.empty(byte_count, np.uint8)
        self._memory_by_address[memory.ctypes.data] = memory
        return memory.ctypes.data

    def _create_stream(self):
        self._check_context()
        stream = SimpleNamespace(handle=len(self._streams_by_handle) + 1, pending_tasks=[])
        self._streams_by_handle[stream.handle] = stream
        return stream

    def _check_copy(self, address, host_array):
        self._check_context()
        assert host_array.nbytes <= self._memory_by_address[address].nbytes

    def _queue_upload(self, address, host_array, stream):
        self._check_copy(address, host_array)
        stream.pending_tasks.append(
            lambda: ctypes.memmove(address, host_array.ctypes.data, host_array.nbytes)
        )

    def _queue_download(self, host_array, address, stream):
        self._check_copy(address, host_array)
        stream.pending_tasks.append(
            lambda: ctypes.memmove(host_array.ctypes.data, address, host_array.nbytes)
        )

    def _deserialize_engine(self, plan):
        self._check_context()
        if self.reject_next_engine:
            self.reject_next_engine = False
            return None
        runtime, output_names = self._networks_by_plan[plan]
        return _FakeEngine(runtime, output_names, self._memory_by_address, self._streams_by_handle)


class _FakeEvent:
    def record(self, stream):
        self._pending_tasks = stream.pending_tasks

    def synchronize(self):
        while self._pending_tasks:
            self._pending_tasks.pop(0)()


class _FakeEngine:
    """An engine that is also its execution context. It reads its settings when the stream runs."""

    def __init__(self, runtime, output_names, memory_by_address, streams_by_handle):
        self._runtime = runtime
        self._output_names = output_names
        self._memory_by_address = memory_by_address
        self._streams_by_handle = streams_by_handle
        self._tensor_addresses = {}
        minimal_outputs = runtime.run_inference(np.zeros((32, 32), np.uint8))
        self._minimal_outputs = dict(zip(output_names, minimal_outputs, strict=True))

    def create_execution_context(self):
        return self

    def get_tensor_dtype(self, name):
        import tensorrt

        return getattr(tensorrt, self._minimal_outputs[name].dtype.name)

    def set_input_shape(self, name, shape):
        self._window_shape = shape[2:]
        return True

    def get_tensor_shape(self, name):
        height, width = self._window_shape
        row_count, column_count, channel_count = self._minimal_outputs[name].shape
        return 1, row_count * height // 32, column_count * width // 32, channel_count

    def set_tensor_address(self, name, address):
        self._tensor_addresses[name] = address
        return True

    def execute_async_v3(self, stream_handle):
        self._streams_by_handle[stream_handle].pending_tasks.append(self._run_network)
        return self._tensor_addresses.keys() == {INPUT_NAME, *self._output_names}

    def _view_tensor(self, name, shape, dtype):
        return np.ndarray(shape, dtype, self._memory_by_address[self._tensor_addresses[name]])

    def _run_network(self):
        window = self._view_tensor(INPUT_NAME, self._window_shape, np.uint8)
        outputs = self._runtime.run_inference(window)
        for name, output in zip(self._output_names, outputs, strict=True):
            self._view_tensor(name, output.shape, output.dtype)[:] = output


class FakeTorchStream:
    """A `TorchStream` on the CPU. As with a CUDA graph, a replay overwrites the last outputs."""

    device = "cpu"
    replay_count = 0
    make_current = staticmethod(nullcontext)
    synchronize = synchronize_device = staticmethod(lambda: None)

    def allocate_pinned(self, shape, dtype):
        return torch.empty(shape, dtype=dtype)

    def capture_graph(self, forward):
        buffers = forward()

        def replay_graph():
            FakeTorchStream.replay_count += 1
            return [buffer.copy_(output) for buffer, output in zip(buffers, forward(), strict=True)]

        return replay_graph
