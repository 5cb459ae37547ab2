"""The ONNX Runtime runtime, which runs one window on each CPU core."""

import os
from collections.abc import Sequence

import numpy as np
import onnxruntime as ort

from edge.common.types import FloatArray, GrayImage
from edge.inference.bundle import Bundle
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.yolo_head import INPUT_NAME, OUTPUT_NAMES

_LOG_SEVERITY_FATAL = 4


class OnnxRuntime:
    """A `Runtime` on the CPU.

    Args:
        network: The serialized ONNX model.
        emulate_int8_in_float: Whether to run quantized layers with floating-point kernels.
    """

    def __init__(self, network: bytes, emulate_int8_in_float: bool = False) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _LOG_SEVERITY_FATAL  # Errors are raised, so need no logging.
        if emulate_int8_in_float:
            options.add_session_config_entry("session.disable_quant_qdq", "1")
        self._session = ort.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        outputs = self._session.get_outputs()[: len(OUTPUT_NAMES)]
        self._output_names = [output.name for output in outputs]
        self.concurrency = len(os.sched_getaffinity(0))

    def compile_for_shape(self, shape: WindowShape) -> None:
        """Do nothing: the session plans its memory for each shape on first use."""

    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        batch = np.ascontiguousarray(window)[None, None]
        return [output[0] for output in self._session.run(self._output_names, {INPUT_NAME: batch})]


def create_runtime(bundle: Bundle) -> Runtime:
    """Load a bundle's network into ONNX Runtime."""
    # With integer kernels, the 8-bit weights of a GPU bundle would overflow on CPUs without VNNI,
    # and its biases would be rounded by a product of FP16 scales.
    return OnnxRuntime(bundle.network, emulate_int8_in_float=bundle.manifest.target != "x86-cpu")
