"""Post-training INT8 quantization of an ONNX graph, from measured activation ranges."""

import copy
from typing import NamedTuple

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

from edge.common.errors import UserError
from edge.common.types import FloatArray
from export.models.serialization import ActivationRanges


class QuantizationScheme(NamedTuple):
    """The integer formats of activations and weights."""

    is_signed: bool
    """True for symmetric int8 activations, False for asymmetric uint8 activations."""
    max_weight_level: int
    """The largest absolute value of a quantized weight."""


CPU_SCHEME = QuantizationScheme(is_signed=False, max_weight_level=64)
"""Full 8-bit weights would overflow the accumulator on CPUs without VNNI, which costs 13 mAP50."""
GPU_SCHEME = QuantizationScheme(is_signed=True, max_weight_level=127)
"""TensorRT accepts only this scheme."""
_MIN_SCALE = float(np.finfo(np.float16).smallest_normal)
"""A GPU may flush a smaller FP16 scale to zero."""


def round_with_error_cancellation(weights: FloatArray) -> FloatArray:
    """Round convolution weights [out, in, height, width] so that each kernel's errors cancel.

    Neighboring inputs are similar, so the output error depends on the sum of a kernel's rounding
    errors. The weights closest to a tie are rounded the other way until that sum is at most 0.5.
    For a 1×1 convolution, the errors cancel across the input channels.
    """
    kernel_area = weights[0, 0].size
    kernels = weights.reshape(-1, kernel_area if kernel_area > 1 else weights.shape[1])
    errors = kernels.round() - kernels
    total_errors = errors.sum(axis=1, keepdims=True).round()
    error_signs = np.sign(total_errors)
    ranks = np.argsort(np.argsort(-error_signs * errors, axis=1), axis=1)
    rounded: FloatArray = kernels.round() - error_signs * (ranks < np.abs(total_errors))
    return rounded.reshape(weights.shape)


def compute_scale_and_zero_point(
    minimum: float, maximum: float, scheme: QuantizationScheme
) -> tuple[float, np.integer]:
    """Return the quantization parameters for an activation range that includes zero."""
    if scheme.is_signed:
        return max(-minimum / 128, maximum / 127, _MIN_SCALE), np.int8(0)
    scale = max((maximum - minimum) / 255, _MIN_SCALE)
    return scale, np.uint8(round(-minimum / scale))


def quantize_graph(
    model: onnx.ModelProto, ranges: ActivationRanges, scheme: QuantizationScheme
) -> onnx.ModelProto:
    """Return a copy of a graph with the inputs and weights of its convolutions quantized.

    Other operators stay in float, because quantizing them makes OpenVINO slower. All consumers of a
    convolution's input read the quantized tensor, so that only one copy of it is held in memory.

    Raises:
        UserError: `ranges` lacks one of the convolutions.
    """
    model = copy.deepcopy(model)
    graph = model.graph
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    nodes = []
    qdq_nodes_by_tensor = {}
    for node in graph.node:
        if node.op_type != "Conv":
            continue
        input_name, weight_name = node.input[:2]
        layer_name = weight_name.removesuffix(".weight")
        if layer_name not in ranges:
            raise UserError(
                f"the model has no activation range for {layer_name}: use --data to calibrate it"
            )
        scale, zero_point = compute_scale_and_zero_point(*ranges[layer_name], scheme)
        scales = np.array(scale, constants[weight_name].dtype)
        parameters = _add_quantization_parameters(constants, input_name, scales, zero_point)
        quantized_name = f"{input_name}.int8"
        qdq_nodes_by_tensor[input_name] = [
            make_node("QuantizeLinear", [input_name, *parameters], [quantized_name]),
            make_node("DequantizeLinear", [quantized_name, *parameters], [f"{input_name}.rounded"]),
        ]
        nodes.append(_quantize_weights(constants, weight_name, scheme))
    for node in graph.node:
        node.input[:] = [
            f"{name}.rounded" if name in qdq_nodes_by_tensor else name for name in node.input
        ]
        nodes.append(node)
        for name in node.output:
            nodes.extend(qdq_nodes_by_tensor.get(name, ()))
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(from_array(value, name) for name, value in constants.items())
    return model


def _quantize_weights(
    constants: dict[str, np.ndarray], name: str, scheme: QuantizationScheme
) -> onnx.NodeProto:
    """Quantize `constants[name]` per output channel, and return the node that dequantizes it."""
    weights = constants.pop(name)
    fp32_weights = weights.astype(np.float32)
    max_level = scheme.max_weight_level
    scales = np.abs(fp32_weights).max(axis=(1, 2, 3)) / max_level
    scales = scales.clip(_MIN_SCALE).astype(weights.dtype)
    levels = round_with_error_cancellation(fp32_weights / scales[:, None, None, None])
    constants[f"{name}.int8"] = levels.clip(-max_level, max_level).astype(np.int8)
    parameters = _add_quantization_parameters(constants, name, scales, np.int8(0))
    return make_node("DequantizeLinear", [f"{name}.int8", *parameters], [name], axis=0)


def _add_quantization_parameters(
    constants: dict[str, np.ndarray], tensor_name: str, scales: FloatArray, zero_point: np.integer
) -> tuple[str, str]:
    """Add a tensor's scales and zero points to `constants`, and return their names."""
    scale_name, zero_point_name = f"{tensor_name}.step", f"{tensor_name}.zero"
    constants[scale_name] = scales
    constants[zero_point_name] = np.full(scales.shape, zero_point)
    return scale_name, zero_point_name
