"""Inference runtimes behind one interface. Each is imported only when it is used.

The runtime `NAME` is the module `NAME` of this package, which defines `create_runtime(bundle)`.
"""

import importlib
from collections.abc import Sequence
from typing import Protocol, get_args

from edge.common.types import FloatArray, GrayImage
from edge.domain.runtime import RuntimeName
from edge.inference.bundle import Bundle

RUNTIMES_FASTEST_FIRST: tuple[RuntimeName, ...] = get_args(RuntimeName)
GPU_RUNTIMES: tuple[RuntimeName, ...] = ("tensorrt", "torch")
WindowShape = tuple[int, int]
"""The rows and columns of a network input."""


class Runtime(Protocol):
    """One network, loaded in an inference library. Any number of threads may call it."""

    concurrency: int
    """How many threads must call `run_inference` at once to keep the hardware busy."""

    def compile_for_shape(self, shape: WindowShape) -> None:
        """Optimize for many windows of this shape. Other shapes still work."""

    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        """Run the network on a window whose sides are multiples of `GRID_PX`.

        Returns:
            The outputs as [rows, columns, channels] logits; for a full network, those of
            `OUTPUT_NAMES`. The arrays are valid until this thread's next call.
        """


def load_runtime(name: RuntimeName, bundle: Bundle) -> Runtime:
    """Import a runtime's library and load `bundle.network` into it."""
    runtime: Runtime = importlib.import_module(f"{__name__}.{name}").create_runtime(bundle)
    return runtime
