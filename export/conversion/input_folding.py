"""An equivalent form of the first quantized convolution that is 2 to 4 times as fast on a CPU.

INT8 instructions process four channels at once, so a single gray channel wastes most of them. This
rewrite reinterprets each run of `stride` horizontal pixels as channels, which moves no data.
"""

import copy

import numpy as np
import onnx
from onnx.helper import get_attribute_value, make_node
from onnx.numpy_helper import from_array, to_array


def fold_input_pixels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of a quantized graph whose first convolution reads [N, stride, H, W / stride].

    The graph's input and outputs are unchanged.
    """
    model = copy.deepcopy(model)
    graph = model.graph
    nodes = list(graph.node)
    conv_index = next(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    conv = nodes[conv_index]
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in conv.attribute}
    stride, padding = attributes["strides"][0], attributes["pads"][0]

    # Pad the kernels with zero columns until they cover whole runs of pixels, then fold them too.
    weights = next(tensor for tensor in graph.initializer if tensor.name == f"{conv.input[1]}.int8")
    kernels = to_array(weights)[:, 0]
    leading_zeros = -padding % stride
    trailing_zeros = -(leading_zeros + kernels.shape[2]) % stride
    kernels = np.pad(kernels, [(0, 0), (0, 0), (leading_zeros, trailing_zeros)])
    kernels = kernels.reshape(*kernels.shape[:2], -1, stride).transpose(0, 3, 1, 2)
    weights.CopyFrom(from_array(kernels, weights.name))
    left_padding = (padding + leading_zeros) // stride
    right_padding = kernels.shape[3] - 1 - left_padding

    # The reshape must follow the input's quantization, or OpenVINO runs the layer in float.
    nodes[conv_index : conv_index + 1] = [
        make_node("Squeeze", [conv.input[0], "fold.axis"], ["fold.rows"]),
        make_node("Reshape", ["fold.rows", "fold.shape"], ["fold.runs"]),
        make_node("Transpose", ["fold.runs"], ["fold.channels"], perm=[0, 3, 1, 2]),
        make_node(
            "Conv",
            ["fold.channels", *conv.input[1:]],
            conv.output,
            strides=[stride, 1],
            pads=[padding, left_padding, padding, right_padding],
        ),
    ]
    constants = {"fold.axis": [1], "fold.shape": [0, 0, -1, stride]}
    graph.initializer.extend(from_array(np.array(value), name) for name, value in constants.items())
    del graph.node[:]
    graph.node.extend(nodes)
    return model
