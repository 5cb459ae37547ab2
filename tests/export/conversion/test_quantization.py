import numpy as np
import onnx
import pytest

from export.conversion.quantization import (
    CPU_SCHEME,
    GPU_SCHEME,
    compute_scale_and_zero_point,
    round_with_error_cancellation,
)


@pytest.mark.parametrize(
    ("target", "activation_dtype", "max_weight_level"),
    [("jetson", np.int8, 127), ("x86-cpu", np.uint8, 64)],
)
def test_quantize_graph_uses_the_scheme_of_each_target(
    build_bundle, target, activation_dtype, max_weight_level
):
    onnx_model = onnx.load_from_string(build_bundle("sdd-yolo", target).network)
    onnx.checker.check_model(onnx_model, full_check=True)
    graph = onnx_model.graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zero_points = [
        constants[node.input[2]] for node in graph.node if node.op_type == "QuantizeLinear"
    ]
    assert {zero_point.dtype for zero_point in zero_points} == {np.dtype(activation_dtype)}
    assert any(zero_points) == (activation_dtype is np.uint8)
    weights = [values for name, values in constants.items() if name.endswith(".int8")]
    assert max(np.abs(values).max() for values in weights) == max_weight_level


@pytest.mark.parametrize("scheme", [CPU_SCHEME, GPU_SCHEME])
def test_input_scale_represents_every_gray_level_exactly(scheme):
    scale, _ = compute_scale_and_zero_point(-2, 255 / 64 - 2, scheme)
    assert scale == 1 / 64


def test_round_with_error_cancellation_bounds_the_error_of_each_kernel():
    weights = 20 * np.random.default_rng(0).normal(size=(8, 16, 3, 3))
    levels = round_with_error_cancellation(weights)
    assert (levels == levels.round()).all()
    assert np.abs(levels - weights).max() < 1
    assert np.abs((levels - weights).sum(axis=(2, 3))).max() <= 0.501
