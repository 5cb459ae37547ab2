"""Merging of window results into one result for each band, with suppression across bands."""

from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edge.common.types import FloatArray
from edge.detection.anomaly.fusion import AnomalyFusion
from edge.detection.nms import suppress_candidates
from edge.detection.openings.band_analysis import BandOpenings
from edge.detection.openings.merging import GeometricClasses, OpeningMerger, add_geometric_boxes
from edge.detection.tiling.bands import Band, BandKind
from edge.detection.window_result import WindowResult, assemble_segmentation_map
from edge.domain.detections import Detections
from edge.inference.input_spec import GRID_PX, MARGIN_PX


class GeometryJob(NamedTuple):
    """The search in progress for the holes and edge defects of one band."""

    future: Future[BandOpenings]
    classes: GeometricClasses


class BandJob(NamedTuple):
    """The inference in progress for one band."""

    band: Band
    window_futures: list[Future[WindowResult]]
    anomaly_future: Future[WindowResult] | None
    """Anomaly detection over the full width of the band. None if there is no anomaly model."""
    override_thresholds: FloatArray
    """For each known class, the lowest score at which its boxes override anomaly boxes."""
    geometry_job: GeometryJob | None = None


@dataclass(frozen=True)
class BandResult:
    """The detections that one band adds to its segment, in strip coordinates."""

    band: Band
    final_detections: Detections
    """Boxes that no later band can change. Each is reported once."""
    tentative_detections: Detections
    """Boxes that a later band may still move or suppress. They replace the previous band's."""
    segmentation_map: FloatArray
    """[rows, columns, classes] logits, starting at column `-MARGIN_PX` and row `band.valid_top`.

    It has no channel for a class that only geometry reports.
    """
    is_flooded: bool
    """Whether a window exceeded the candidate limit, so that its weakest were dropped."""


class BandMerger:
    """Applies non-maximum suppression across the windows and bands of one segment."""

    def __init__(self) -> None:
        self._pending_candidates = Detections.create_empty()
        """The candidates behind the previous band's tentative boxes."""
        self._anomaly_fusion = AnomalyFusion()
        self._opening_merger = OpeningMerger()

    def merge_band(self, job: BandJob) -> BandResult:
        """Wait for a job and return its result. Pass the jobs of a segment in strip order."""
        result = self._merge_surface_defects(job)
        if job.geometry_job is None:
            return result
        future, classes = job.geometry_job
        final, tentative = self._opening_merger.merge_band(job.band, future.result(), classes)
        return replace(
            result,
            final_detections=add_geometric_boxes(result.final_detections, final),
            tentative_detections=add_geometric_boxes(result.tentative_detections, tentative),
        )

    def _merge_surface_defects(self, job: BandJob) -> BandResult:
        """Return the result of the network and the anomaly model."""
        band = job.band
        window_results = [future.result() for future in job.window_futures]
        final, tentative = self._suppress_candidates(band, window_results)
        right = band.padded_pixels.shape[1] - MARGIN_PX
        segmentation_map = assemble_segmentation_map(
            window_results,
            (-MARGIN_PX, band.valid_top, right, band.valid_bottom),
            class_count=len(job.override_thresholds),
        )
        is_flooded = any(result.is_flooded for result in window_results)
        if job.anomaly_future is None:
            return BandResult(band, final, tentative, segmentation_map, is_flooded)

        anomaly_result = job.anomaly_future.result()
        anomalies = self._anomaly_fusion.fuse_band(
            band,
            anomaly_result,
            Detections.join_parts([final, tentative]),
            segmentation_map,
            job.override_thresholds,
        )
        return BandResult(
            band,
            Detections.join_parts([final, anomalies.final_detections]),
            Detections.join_parts([tentative, anomalies.tentative_detections]),
            np.dstack([segmentation_map, anomalies.segmentation_map]),
            is_flooded or anomaly_result.is_flooded,
        )

    def _suppress_candidates(
        self, band: Band, window_results: list[WindowResult]
    ) -> tuple[Detections, Detections]:
        """Return the final and the tentative boxes of the known classes."""
        candidates = Detections.join_parts(
            [self._pending_candidates, *(result.candidates for result in window_results)]
        )
        x0, y0, x1, y1 = band.captured_box
        # While more rows follow, a box may legitimately extend past those captured so far.
        candidates = candidates.clip_to(x0, y0, x1, np.inf if band.kind is BandKind.FULL else y1)
        survivors, survivor_indices = suppress_candidates(candidates)
        is_final = survivors.xyxy[:, 3] <= _get_final_row_limit(band)
        if band.kind is not BandKind.PARTIAL:
            self._pending_candidates = candidates[~is_final[survivor_indices]]
        return survivors[is_final], survivors[~is_final].clip_to(*band.captured_box)


def _get_final_row_limit(band: Band) -> float:
    """Return the last strip row at which a box may end and be unaffected by later bands."""
    if band.kind is BandKind.LAST:
        return np.inf
    if band.kind is BandKind.PARTIAL:
        return -np.inf
    # A box can only be suppressed by a box whose center it contains, and a center lies at most
    # half a grid cell outside the cell that predicted it.
    return band.valid_bottom - GRID_PX // 2
