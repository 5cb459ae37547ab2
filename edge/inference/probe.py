"""The probe: a test image with reference scores, which detects a runtime that computes wrongly.

INT8 kernels can give wrong results without any error, and only for some input shapes.
"""

import io
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from edge.common.types import FloatArray, GrayImage
from edge.inference.input_spec import GRID_PX, PAD_GRAY_LEVEL, SCREEN_OUTPUT_NAME
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.yolo_head import (
    HEAD_STRIDES,
    OBJECTNESS_INDEX,
    OUTPUT_NAMES,
    SEGMENTATION_STRIDE,
    compute_sigmoid,
    crop_cells,
    reshape_by_anchor,
)

PROBE_TOLERANCE = 0.07
"""The largest allowed error in one score. Correct runtimes differ by up to 0.05."""
MINIMAL_SHAPE: WindowShape = (0, 0)
"""Stands for the smallest window that holds the probe image."""
_QUANTIZED_ERROR_COUNT = 1000
"""For signed INT8, the error is the mean of this many of the largest score errors."""
_MAX_QUANTIZED_TOLERANCE = 0.1
_PADDING_PX = 160
"""Gray below and beside the image, so that its scores do not depend on the window's size."""
_LOGIT_TEMPERATURE = 4
"""Softens map logits, which are steep at a defect's outline, where correct runtimes differ most."""


def create_probe(
    image: GrayImage, runtime: Runtime, quantized_runtime: Runtime | None = None
) -> bytes:
    """Return the content of probe.npz, with the scores that a trusted runtime gives an image.

    Args:
        image: The test image.
        runtime: The trusted runtime. For a signed INT8 network, it runs the float model.
        quantized_runtime: For a signed INT8 network, a correct runtime, whose error sets the
            tolerance. Single scores then differ by 0.14 between correct runtimes, but the mean
            of the largest errors is stable.
    """
    expected_scores = _compute_scores(image, runtime, MINIMAL_SHAPE)
    tolerance, error_count = PROBE_TOLERANCE, 1
    if quantized_runtime:
        error_count = _QUANTIZED_ERROR_COUNT
        quantized_scores = _compute_scores(image, quantized_runtime, MINIMAL_SHAPE)
        quantization_error = _average_largest_errors(quantized_scores, expected_scores, error_count)
        tolerance = min(0.01 + 1.5 * quantization_error, _MAX_QUANTIZED_TOLERANCE)
    return _build_archive(
        dict(zip(OUTPUT_NAMES, expected_scores, strict=True)),
        {"picture": image, "tolerance": tolerance, "averaged": error_count},
    )


def add_screen_reference(probe: bytes, screen_runtime: Runtime) -> bytes:
    """Return a probe that also holds the scores from a trusted runtime's screening network."""
    with np.load(io.BytesIO(probe), allow_pickle=False) as arrays:
        scores = _compute_screening_scores(arrays["picture"], screen_runtime, MINIMAL_SHAPE)
        return _build_archive({SCREEN_OUTPUT_NAME: scores}, arrays)


def _build_archive(
    scores_by_name: Mapping[str, FloatArray], other_arrays: Mapping[str, ArrayLike]
) -> bytes:
    archive = io.BytesIO()
    byte_scores = {
        name: np.round(255 * scores).astype(np.uint8) for name, scores in scores_by_name.items()
    }
    np.savez_compressed(archive, allow_pickle=False, **other_arrays, **byte_scores)
    return archive.getvalue()


class Probe:
    """The parsed content of a bundle's probe.npz.

    Each method tests a window of the given shape, enlarged if necessary to hold the image.
    """

    def __init__(self, archive: bytes) -> None:
        with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
            self._image: GrayImage = arrays["picture"]
            self._expected_scores: list[FloatArray] = [arrays[name] / 255 for name in OUTPUT_NAMES]
            self._expected_screening_scores: FloatArray = (
                arrays.get(SCREEN_OUTPUT_NAME, np.nan) / 255
            )
            self._tolerance = float(arrays.get("tolerance", PROBE_TOLERANCE))
            self._error_count = int(arrays.get("averaged", 1))

    @property
    def class_count(self) -> int:
        """The number of classes of the network that the probe was created with."""
        return int(self._expected_scores[-1].shape[-1])

    def measure_error(self, runtime: Runtime, shape: WindowShape) -> float:
        """Return how far the runtime's worst scores are from the reference scores."""
        scores = _compute_scores(self._image, runtime, shape)
        return _average_largest_errors(scores, self._expected_scores, self._error_count)

    def check_network(self, runtime: Runtime, shape: WindowShape = MINIMAL_SHAPE) -> str | None:
        """Return None if the runtime passes, or else a reason to print after its name."""
        error = self.measure_error(runtime, shape)
        if error <= self._tolerance:
            return None
        return f"fails the probe (score error {error:.2f}, limit {self._tolerance:.2f})"

    def check_screen(
        self, screen_runtime: Runtime, shape: WindowShape = MINIMAL_SHAPE
    ) -> str | None:
        """Check the screening network, as `check_network` checks the full network."""
        scores = _compute_screening_scores(self._image, screen_runtime, shape)
        error = np.abs(scores - self._expected_screening_scores).max()
        if error <= PROBE_TOLERANCE:
            return None
        return f"fails the probe (screening network error {error:.2f}, limit {PROBE_TOLERANCE})"


def _average_largest_errors(
    actual_outputs: list[FloatArray], expected_outputs: list[FloatArray], error_count: int
) -> float:
    output_pairs = zip(actual_outputs, expected_outputs, strict=True)
    errors = np.concatenate(
        [np.abs(actual - expected).ravel() for actual, expected in output_pairs]
    )
    return float(np.partition(errors, -error_count)[-error_count:].mean())


def _pad_to_shape(image: GrayImage, shape: WindowShape) -> GrayImage:
    height, width = image.shape
    window_shape = max(shape[0], height + _PADDING_PX), max(shape[1], width + _PADDING_PX)
    window = np.full(window_shape, PAD_GRAY_LEVEL, np.uint8)
    window[:height, :width] = image
    return window


def _compute_screening_scores(
    image: GrayImage, screen_runtime: Runtime, shape: WindowShape
) -> FloatArray:
    [logits] = screen_runtime.run_inference(_pad_to_shape(image, shape))
    height, width = image.shape
    return compute_sigmoid(crop_cells(logits, GRID_PX, (0, 0, width, height)) / _LOGIT_TEMPERATURE)


def _compute_scores(image: GrayImage, runtime: Runtime, shape: WindowShape) -> list[FloatArray]:
    """Return values from 0 to 1 for the cells of the image, for each of `OUTPUT_NAMES`."""
    outputs = runtime.run_inference(_pad_to_shape(image, shape))
    *heads, segmentation_map = outputs[: len(OUTPUT_NAMES)]
    height, width = image.shape
    image_box = 0, 0, width, height
    scores = []
    for head, stride in zip(heads, HEAD_STRIDES, strict=True):
        activations = compute_sigmoid(crop_cells(reshape_by_anchor(head), stride, image_box))
        # Where there is no object, the box and class outputs are meaningless and noisy.
        scores.append(activations * activations[..., OBJECTNESS_INDEX, None])
    segmentation_logits = crop_cells(segmentation_map, SEGMENTATION_STRIDE, image_box)
    return [*scores, compute_sigmoid(segmentation_logits / _LOGIT_TEMPERATURE)]
