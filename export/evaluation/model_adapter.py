"""Runs float weights or a bundle through the daemon's detector, so that both are scored alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch

from edge.common.types import FloatArray, GrayImage
from edge.detection.detector import Detector, LoadedModel
from edge.detection.image_job import ImageInput
from edge.domain.detections import Detections
from edge.inference.bundle import ModelMetadata
from edge.inference.runtimes import Runtime, WindowShape
from edge.inference.session import InferenceSession
from edge.inference.yolo_head import OUTPUT_NAMES
from export.evaluation.metrics import SCORING_THRESHOLD
from export.models.registry import count_gflops, count_parameters
from export.models.serialization import TrainedModel


class _FloatModel:
    """A float torch network that implements both `LoadedModel` and `Runtime`."""

    concurrency = 1
    screen_runtime: Runtime | None = None

    def __init__(self, trained_model: TrainedModel) -> None:
        self.metadata: ModelMetadata = trained_model.metadata
        self.runtime: Runtime = self
        self._network = trained_model.network

    def prepare_runtime(
        self, shape: WindowShape | None, screen_shape: WindowShape | None = None
    ) -> Runtime:
        return self

    def compile_for_shape(self, shape: WindowShape) -> None:
        """Do nothing, because eager torch needs no compilation."""

    def run_inference(self, window: GrayImage) -> Sequence[FloatArray]:
        pixels = torch.tensor(window, device=self._network.device)
        with torch.inference_mode():
            outputs = self._network(pixels[None, None])
        return [output[0].cpu().numpy() for output in outputs[: len(OUTPUT_NAMES)]]


@dataclass(frozen=True)
class EvaluationModel:
    """A model under evaluation, with the properties that reports show."""

    model: LoadedModel
    runtime_label: str
    """The runtime and the precision, such as `openvino int8`."""
    parameter_count: int
    gflops_640: float
    zoom: float = 1
    """The factor by which images are scaled before detection."""

    @classmethod
    def from_weights(cls, trained_model: TrainedModel) -> "EvaluationModel":
        network = trained_model.network
        return cls(
            model=_FloatModel(trained_model),
            runtime_label=f"torch fp32 on {network.device.type}",
            parameter_count=count_parameters(network),
            gflops_640=count_gflops(network),
            zoom=trained_model.metadata.zoom,
        )

    @classmethod
    def from_bundle(cls, session: InferenceSession) -> "EvaluationModel":
        manifest = session.bundle.manifest
        return cls(
            model=session,
            runtime_label=f"{session.runtime_name} {manifest.precision}",
            parameter_count=manifest.parameters,
            gflops_640=manifest.gflops_640,
        )

    @property
    def metadata(self) -> ModelMetadata:
        return self.model.metadata

    def detect_images(
        self, images: Iterable[GrayImage], *, score_threshold: float | None = SCORING_THRESHOLD
    ) -> list[Detections]:
        """Detect defects in each image.

        Args:
            images: Images at their original scale.
            score_threshold: The threshold for all classes, or None for the model's own thresholds.

        Returns:
            The detections in each image, in its original pixel coordinates. Detections of the
            anomaly model are dropped, because no label has the class `unknown`.
        """
        classes = self.metadata.classes
        thresholds = {} if score_threshold is None else dict.fromkeys(classes, score_threshold)
        detector = Detector(self.model, thresholds, max_candidates=None, use_geometry=False)
        inputs = (ImageInput(self._scale_image(image)) for image in images)
        detections = []
        for result in detector.detect_images(inputs):
            known_defects = result.detections[result.detections.class_ids < len(classes)]
            detections.append(replace(known_defects, xyxy=known_defects.xyxy / self.zoom))
        return detections

    def _scale_image(self, image: GrayImage) -> GrayImage:
        if self.zoom == 1:
            return image
        return np.asarray(cv2.resize(image, None, fx=self.zoom, fy=self.zoom), np.uint8)
