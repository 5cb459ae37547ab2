import numpy as np
import pytest

from edge.inference.runtimes.onnxruntime import OnnxRuntime
from export.conversion.input_folding import fold_input_pixels
from export.conversion.quantization import CPU_SCHEME, quantize_graph
from export.conversion.synthetic_images import render_dense_defect_image


@pytest.mark.parametrize("name", ["strip-net-tiny", "sdd-yolo"])
def test_fold_input_pixels_changes_no_output(get_bundle_builder, name):
    builder = get_bundle_builder(name)
    graph = quantize_graph(builder.float_graph, builder.activation_ranges, CPU_SCHEME)
    image = render_dense_defect_image(0)[:224, :352]
    expected_outputs = OnnxRuntime(graph.SerializeToString()).run_inference(image)
    folded_outputs = OnnxRuntime(fold_input_pixels(graph).SerializeToString()).run_inference(image)
    for actual, expected in zip(folded_outputs, expected_outputs, strict=True):
        assert np.array_equal(actual, expected)
