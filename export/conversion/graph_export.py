"""Exports a network as an ONNX graph or a torch program.

Both take uint8 pixels [N, 1, H, W], where H and W are any multiples of 32.
"""

import copy
import io
import logging
import warnings
from collections.abc import Sequence

import numpy as np
import onnx
import torch
from onnx import TensorProto
from onnx.numpy_helper import from_array, to_array
from torch import nn
from torch.export import Dim

from edge.inference.input_spec import GRID_PX
from edge.inference.yolo_head import INPUT_NAME, OUTPUT_NAMES
from export.models.head import DetectionNetwork
from export.models.inference_rewrites import rewrite_for_inference

ONNX_OPSET = 19
"""The first opset that allows FP16 scales for INT8 quantization."""
FEATURES_OUTPUT_NAME = "backbone8"
_EXAMPLE_INPUTS = (torch.zeros(2, 1, 256, 320, dtype=torch.uint8),)
_DYNAMIC_SHAPES = ({0: Dim("n"), 2: GRID_PX * Dim("h"), 3: GRID_PX * Dim("w")},)


def export_onnx(
    network: nn.Module, output_names: Sequence[str] = (*OUTPUT_NAMES, FEATURES_OUTPUT_NAME)
) -> onnx.ModelProto:
    """Export a network as an FP32 ONNX graph."""
    # The exporter warns that torchvision is not installed, although it is not needed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            rewrite_for_inference(network),
            _EXAMPLE_INPUTS,
            dynamic_shapes=_DYNAMIC_SHAPES,
            input_names=[INPUT_NAME],
            output_names=output_names,
            opset_version=ONNX_OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The exporter's metadata contains stack traces, which reveal paths on this machine.
    del graph.value_info[:]
    for elements in ([graph], graph.node, graph.input, graph.output, graph.initializer):
        for element in elements:
            del element.metadata_props[:]
    return model


def convert_to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy of a graph in FP16. Its outputs are FP16 too, which halves GPU downloads."""
    model = copy.deepcopy(model)
    graph = model.graph
    # ONNX requires the scales of Resize to be FP32.
    resize_parameters = {
        name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]
    }
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and tensor.name not in resize_parameters:
            tensor.CopyFrom(from_array(to_array(tensor).astype(np.float16), tensor.name))
    for node in graph.node:
        if node.op_type == "Cast":
            target_type = next(attribute for attribute in node.attribute if attribute.name == "to")
            if target_type.i == TensorProto.FLOAT:
                target_type.i = TensorProto.FLOAT16
    for output in graph.output:
        output.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model


def export_torch_program(network: DetectionNetwork, dtype: torch.dtype) -> bytes:
    """Export a `torch.export` archive, which the appliance can load without the network's code."""
    program = torch.export.export(
        rewrite_for_inference(network).to(dtype), _EXAMPLE_INPUTS, dynamic_shapes=_DYNAMIC_SHAPES
    )
    program.example_inputs = None
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    archive = io.BytesIO()
    torch.export.save(program, archive)
    return archive.getvalue()
