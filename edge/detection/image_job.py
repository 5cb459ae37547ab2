"""The input, the job in progress and the result of detection on one still image."""

from dataclasses import dataclass
from typing import NamedTuple

from edge.common.types import GrayImage
from edge.detection.anomaly.fusion import merge_boundary_boxes
from edge.detection.band_merger import BandJob, BandMerger, BandResult
from edge.domain.detections import Detections
from edge.domain.strip_edges import StripEdges


class ImageInput(NamedTuple):
    """An image of any size, to be processed as a segment of its own."""

    pixels: GrayImage
    strip_edges: StripEdges | None = None
    """None treats the whole image as steel."""


@dataclass(frozen=True)
class ImageResult:
    """The detections of one image."""

    pixels: GrayImage
    detections: Detections
    """Boxes in image pixels, by descending score."""
    is_flooded: bool
    """Whether a window exceeded the candidate limit, so that its weakest were dropped."""
    band_results: list[BandResult]
    """The result of each band, from top to bottom, as a tracker needs them."""


@dataclass(frozen=True)
class ImageJob:
    """The inference in progress for one image."""

    pixels: GrayImage
    band_jobs: list[BandJob]
    anomaly_class_id: int | None

    def wait_for_result(self) -> ImageResult:
        """Wait for every band, and join the anomaly boxes that band boundaries have split."""
        merger = BandMerger()
        band_results = [merger.merge_band(job) for job in self.band_jobs]
        known_boxes = []
        anomaly_boxes = Detections.create_empty()
        for band_result in band_results:
            boxes = band_result.final_detections
            if self.anomaly_class_id is not None:
                is_anomaly = boxes.class_ids == self.anomaly_class_id
                anomaly_boxes = merge_boundary_boxes(anomaly_boxes, boxes[is_anomaly])
                boxes = boxes[~is_anomaly]
            known_boxes.append(boxes)
        detections = Detections.join_parts([*known_boxes, anomaly_boxes]).sort_by_score()
        is_flooded = any(band_result.is_flooded for band_result in band_results)
        return ImageResult(self.pixels, detections, is_flooded, band_results)
