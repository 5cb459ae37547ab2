import pytest

from edge.inference.bundle import BUILTIN_MODEL_NAMES
from edge.inference.yolo_head import INPUT_NAME


@pytest.mark.parametrize("name", BUILTIN_MODEL_NAMES)
def test_export_onnx_reads_shapes_only_from_the_input(get_bundle_builder, name):
    """OpenVINO drops the bias of a convolution whose output feeds a Shape node."""
    nodes = get_bundle_builder(name).float_graph.graph.node
    assert {node.input[0] for node in nodes if node.op_type == "Shape"} <= {INPUT_NAME}
