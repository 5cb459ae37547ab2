"""Fitting of a bundle's anomaly model to unlabeled images of a line's normal surface."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from edge.common.errors import UserError, suggest_choice
from edge.common.resampling import resample_image
from edge.common.types import GrayImage
from edge.detection.anomaly.contrast_model import (
    ANOMALY_CLASS_NAME,
    DEFAULT_ANOMALY_THRESHOLD,
    ContrastAnomalyModel,
)
from edge.detection.detector import Detector
from edge.detection.image_job import ImageInput
from edge.domain.detections import Detections
from edge.domain.runtime import RuntimeName
from edge.inference.bundle import ANOMALY_MODEL_FILENAME, Bundle
from edge.inference.runtimes import RUNTIMES_FASTEST_FIRST
from edge.inference.session import InferenceSession
from edge.learning.image_selection import MIN_BRIGHTNESS, MIN_FOCUS, StripSegment, select_images
from edge.learning.threshold_proposals import ThresholdProposal, propose_threshold
from edge.strip.tracking.line_tracker import LineTracker


@dataclass(frozen=True)
class Learned:
    """The result of `learn`."""

    bundle: Bundle
    """The input bundle with the new anomaly model, marked as taught. That is no evidence."""
    strip_pixel_count: int
    """The number of steel pixels that the model was fitted to."""
    rejected_pixel_counts: dict[str, int]
    """The number of unusable pixels, by fault, such as "black" or "out of focus"."""
    events: dict[str, int]
    """How many events `bundle` raises on the images themselves, by class name."""
    suspects: dict[str, ThresholdProposal]
    """A proposal for each known class that is detected throughout the images, by class name."""

    def confirmed(self, clean: Iterable[str]) -> Bundle:
        """Return the bundle with the proposed thresholds of some classes applied.

        Args:
            clean: The classes whose crops a person has confirmed to show defect-free steel. A
                class without a proposal keeps its threshold.

        Raises:
            UserError: If a name is not a class of the model.
        """
        archive = self.bundle.extra_files[ANOMALY_MODEL_FILENAME]
        anomaly_model = ContrastAnomalyModel.from_bytes(archive)
        thresholds = dict(anomaly_model.thresholds)
        for name in clean:
            if name not in self.events:
                raise UserError(
                    f"{name!r} is not a class of the model: {suggest_choice(name, self.events)}"
                )
            if name in self.suspects:
                thresholds[name] = self.suspects[name].proposed_threshold
        return _attach_anomaly_model(self.bundle, replace(anomaly_model, thresholds=thresholds))


def learn(
    bundle: Bundle,
    pictures: Iterable[GrayImage],
    *,
    threshold: float = DEFAULT_ANOMALY_THRESHOLD,
    consecutive: bool = False,
    min_brightness: float = MIN_BRIGHTNESS,
    min_focus: float = MIN_FOCUS,
    runtimes: Sequence[RuntimeName] = RUNTIMES_FASTEST_FIRST,
    pixel_size_mm: tuple[float, float] | None = None,
) -> Learned:
    """Fit an anomaly model to images of ordinary strip, and evaluate it on the same images.

    Args:
        bundle: The bundle to start from. An existing anomaly model is replaced, together with
            any thresholds that were raised for it.
        pictures: Frames or tiles, each [rows, columns] of bytes. All are held in memory.
        threshold: The lowest score of a defect of class `unknown`.
        consecutive: Whether each image continues the previous one with no gap.
        min_brightness: The gray level below which rows are rejected as black.
        min_focus: The camera's `min_focus`, below which rows are rejected as out of focus.
        runtimes: The runtimes to try for the evaluation, in order.
        pixel_size_mm: The pixel size (across, along) of `pictures`, if known. They are resampled
            to the size that the bundle records. A bundle that records none takes this one.

    Raises:
        UserError: If too little of the input is usable, or the model has a class `unknown`.
    """
    manifest = bundle.manifest
    if ANOMALY_CLASS_NAME in manifest.classes:
        raise UserError(
            f"model {manifest.name} has a class named {ANOMALY_CLASS_NAME!r}, which is reserved "
            "for anomalies: train it again with another name for that class"
        )
    if pixel_size_mm and manifest.pixel_size_mm is None:
        bundle = bundle.replace_manifest_fields(pixel_size_mm=pixel_size_mm)
    images = (resample_image(image, pixel_size_mm, manifest.pixel_size_mm) for image in pictures)
    selection = select_images(
        images, consecutive=consecutive, min_brightness=min_brightness, min_focus=min_focus
    )
    segments = selection.segments
    anomaly_model = ContrastAnomalyModel.fit_features([segment.features for segment in segments])
    anomaly_model = replace(anomaly_model, thresholds={ANOMALY_CLASS_NAME: threshold})
    learned_bundle = _attach_anomaly_model(bundle, anomaly_model)

    detector = Detector(InferenceSession(learned_bundle, runtimes), use_screening=False)
    event_counts, segment_detections = _inspect_segments(detector, segments)
    proposals = {}
    for class_id, name in enumerate(manifest.classes):
        current_threshold = manifest.thresholds[name]
        if proposal := propose_threshold(segments, segment_detections, class_id, current_threshold):
            proposals[name] = proposal
    return Learned(
        bundle=learned_bundle,
        strip_pixel_count=selection.strip_pixel_count,
        rejected_pixel_counts=selection.rejected_pixel_counts,
        events=event_counts,
        suspects=proposals,
    )


def _attach_anomaly_model(bundle: Bundle, anomaly_model: ContrastAnomalyModel) -> Bundle:
    bundle = bundle.replace_file(ANOMALY_MODEL_FILENAME, anomaly_model.to_bytes())
    return bundle.replace_manifest_fields(taught=True)


def _inspect_segments(
    detector: Detector, segments: Sequence[StripSegment]
) -> tuple[dict[str, int], list[Detections]]:
    """Inspect as the daemon would. Return the event counts by class, and each segment's boxes."""
    event_counts = dict.fromkeys(detector.classes, 0)
    segment_detections = []
    inputs = (ImageInput(segment.pixels, segment.strip_edges) for segment in segments)
    for result in detector.detect_images(inputs):
        segment_detections.append(result.detections)
        tracker = LineTracker()
        for band_result in result.band_results:
            for defect in tracker.track_band(band_result, detector.thresholds).closed_defects:
                event_counts[detector.classes[defect.class_id]] += 1
    return event_counts, segment_detections
