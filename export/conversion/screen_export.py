"""Exports a screening network and measures how many of the model's detections it lets through."""

from collections.abc import Iterable

from edge.common.types import GrayImage
from edge.detection.detector import Detector
from edge.inference.input_spec import SCREEN_OUTPUT_NAME
from edge.inference.session import InferenceSession
from export.conversion.graph_export import export_onnx
from export.conversion.input_folding import fold_input_pixels
from export.conversion.quantization import CPU_SCHEME, quantize_graph
from export.evaluation.screening import find_screened_detections
from export.models.screen import ScreeningNetwork

MIN_SCREEN_RECALL = 0.98


def export_screening_network(network: ScreeningNetwork) -> bytes:
    """Return a screening network as a serialized INT8 ONNX graph for a CPU."""
    graph = export_onnx(network, [SCREEN_OUTPUT_NAME])
    graph = quantize_graph(graph, network.get_activation_ranges(), CPU_SCHEME)
    return bytes(fold_input_pixels(graph).SerializeToString())


def measure_screen_recall(session: InferenceSession, images: Iterable[GrayImage]) -> float:
    """Return the fraction of detections whose center lies in a cell that screening selects.

    Detections are taken at the model's own thresholds. The screening network is run directly,
    because the detector skips it for small images.
    """
    assert session.screen_runtime
    detector = Detector(session, use_screening=False, use_geometry=False)
    is_selected = []
    for image in images:
        is_selected += find_screened_detections(
            session.screen_runtime, image, detector.detect_image(image), detector.min_screened_score
        ).tolist()
    return sum(is_selected) / max(1, len(is_selected))
