"""GPU memory and streams for the TensorRT runtime. This is the only module that uses pycuda."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pycuda import driver


class CudaBuffer:
    """Device memory, with pinned host memory of the same size for asynchronous copies."""

    def __init__(self, byte_count: int) -> None:
        self.host: np.ndarray = driver.pagelocked_empty(byte_count, np.uint8)
        self._device_memory = driver.mem_alloc(byte_count)
        self.address = int(self._device_memory)


class CudaStream:
    """A queue of GPU work that runs in order, and concurrently with other streams."""

    def __init__(self) -> None:
        self._stream = driver.Stream()
        # Waiting on the stream itself would spin, and take a core away from capture.
        self._completion_event = driver.Event(driver.event_flags.BLOCKING_SYNC)
        self.handle = int(self._stream.handle)

    def upload_buffer(self, buffer: CudaBuffer, byte_count: int) -> None:
        """Queue a copy of the first `byte_count` bytes from the host to the device."""
        driver.memcpy_htod_async(buffer.address, buffer.host[:byte_count], self._stream)

    def download_buffer(self, buffer: CudaBuffer, byte_count: int) -> None:
        """Queue a copy of the first `byte_count` bytes from the device to the host."""
        driver.memcpy_dtoh_async(buffer.host[:byte_count], buffer.address, self._stream)

    def synchronize(self) -> None:
        """Block until all queued work is complete."""
        self._completion_event.record(self._stream)
        self._completion_event.synchronize()


class CudaDevice:
    """The first GPU that `CUDA_VISIBLE_DEVICES` allows."""

    def __init__(self) -> None:
        driver.init()
        device = driver.Device(0)
        major, minor = device.compute_capability()
        self.name = f"{device.name()} {major}.{minor}"
        self._context: Any = device.retain_primary_context()  # TensorRT uses the same context.

    @contextmanager
    def make_current(self) -> Iterator[None]:
        """Activate the context on this thread. Create, use and free buffers and streams in it."""
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()
