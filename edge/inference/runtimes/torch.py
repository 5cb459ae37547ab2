"""The torch runtime, which runs a bundle's program on CUDA and replays recurring shapes."""

import io
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from queue import Queue
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.export.passes import move_to_device_pass

from edge.common.types import FloatArray, GrayImage
from edge.inference.bundle import TORCH_PROGRAM_FILENAME, Bundle
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.runtimes.buffer_pool import GPU_THREAD_COUNT, SLOT_COUNT, acquire_slot
from edge.inference.yolo_head import OUTPUT_NAMES

_MAX_CAPTURED_SHAPES = 4
_ForwardPass = Callable[[], list[Tensor]]


class TorchStream:
    """A queue of GPU work that runs in order. All of this runtime's CUDA calls are made here."""

    device = "cuda"

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise RuntimeError(f"torch {torch.__version__} finds no CUDA GPU")
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        # Capture needs a stream of its own. Other threads free pinned memory at any time, and that
        # records an event on the stream that last used the memory.
        self._capture_stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._completion_event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]

    @staticmethod
    def synchronize_device() -> None:
        """Block until the work of every stream is complete."""
        torch.cuda.synchronize()

    def make_current(self) -> AbstractContextManager[Any]:
        """Return a context in which torch queues this thread's work on this stream."""
        return torch.cuda.stream(self._stream)

    def allocate_pinned(self, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Allocate pinned host memory. Torch reuses it only after its pending copies complete."""
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def capture_graph(self, forward: _ForwardPass) -> _ForwardPass:
        """Return a function that replays `forward` in one launch, on its input's new content."""
        graph = torch.cuda.CUDAGraph()
        torch.backends.cudnn.benchmark = True
        try:
            with torch.cuda.stream(self._capture_stream):
                forward()  # cuDNN benchmarks its kernels here, which it cannot do during capture.
            with torch.cuda.graph(
                graph, stream=self._capture_stream, capture_error_mode="thread_local"
            ):
                outputs = forward()
        finally:
            torch.backends.cudnn.benchmark = False

        def replay_graph() -> list[Tensor]:
            graph.replay()
            return outputs

        return replay_graph

    def synchronize(self) -> None:
        """Block until all queued work is complete."""
        self._completion_event.record(self._stream)
        self._completion_event.synchronize()


def load_program(program: bytes, device: str) -> Callable[[Tensor], Sequence[Tensor]]:
    """Load a `torch.export` archive as a network that takes [1, 1, rows, columns] bytes."""
    module: Any = move_to_device_pass(torch.export.load(io.BytesIO(program)), device).module()
    network: Callable[[Tensor], Sequence[Tensor]] = module.to(memory_format=torch.channels_last)
    return network


class _CapturedGraph(NamedTuple):
    input_pixels: Tensor
    replay: _ForwardPass


class _Slot(NamedTuple):
    stream: TorchStream
    graphs: dict[tuple[int, ...], _CapturedGraph]
    """By window shape."""


class TorchRuntime:
    """A `Runtime` on an NVIDIA GPU, for the `torch.export` archive `program`."""

    concurrency = GPU_THREAD_COUNT

    def __init__(self, program: bytes) -> None:
        self._free_slots: Queue[_Slot] = Queue()
        for _ in range(SLOT_COUNT):
            self._free_slots.put(_Slot(TorchStream(), {}))
        self._network = load_program(program, TorchStream.device)
        TorchStream.synchronize_device()  # The weights were converted on torch's default stream.

    @torch.no_grad()
    def compile_for_shape(self, shape: WindowShape) -> None:
        with ExitStack() as stack:
            # Holding every slot ensures that nothing else runs while a graph is captured.
            slots = [stack.enter_context(acquire_slot(self._free_slots)) for _ in range(SLOT_COUNT)]
            for stream, graphs in slots:
                if shape in graphs or len(graphs) >= _MAX_CAPTURED_SHAPES:
                    continue
                with stream.make_current():
                    pixels = torch.zeros(shape, dtype=torch.uint8, device=stream.device)
                    replay = stream.capture_graph(partial(self._run_network, pixels))
                    graphs[shape] = _CapturedGraph(pixels, replay)

    @torch.no_grad()
    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        with acquire_slot(self._free_slots) as (stream, graphs), stream.make_current():
            host_pixels = stream.allocate_pinned(window.shape, torch.uint8)
            host_pixels.numpy()[:] = window
            if graph := graphs.get(window.shape):
                graph.input_pixels.copy_(host_pixels, non_blocking=True)
                outputs = graph.replay()
            else:
                outputs = self._run_network(host_pixels.to(stream.device, non_blocking=True))
            host_outputs = [
                stream.allocate_pinned(output.shape, output.dtype).copy_(output, non_blocking=True)
                for output in outputs
            ]
            stream.synchronize()
        return [output.numpy() for output in host_outputs]

    def _run_network(self, pixels: Tensor) -> list[Tensor]:
        # The logits stay in FP16, which halves the download.
        outputs = self._network(pixels[None, None])[: len(OUTPUT_NAMES)]
        return [output[0].contiguous() for output in outputs]


def create_runtime(bundle: Bundle) -> Runtime:
    """Load a bundle's program into torch."""
    return TorchRuntime(bundle.extra_files[TORCH_PROGRAM_FILENAME])
