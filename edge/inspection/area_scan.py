"""Area-scan mode: each frame is a complete view of the strip, and views may overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edge.common.types import GrayImage
from edge.config import CameraConfig
from edge.detection.band_merger import BandMerger, BandResult
from edge.detection.detector import Detector
from edge.detection.tiling.bands import BandSplitter
from edge.domain.detections import Detections
from edge.domain.frames import FrameLoss
from edge.inference.yolo_head import MIN_EXTENDED_DEFECT_ROWS
from edge.inspection.detection_limiter import DetectionLimiter, keep_top_detections
from edge.inspection.messages import FramesLost, PipelineMessage, ViewSequenceEnded, ViewSubmitted
from edge.inspection.result import InspectionResult
from edge.inspection.scan_mode import WarmupBand
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.imaging.scene import Annotation
from edge.strip.position.coil_segmenter import CoilStarted, LocatedFrame
from edge.strip.quality.image_analysis import ImageAnalyzer
from edge.strip.quality.row_coverage import Gap, RowCoverage, compute_row_coverage
from edge.strip.tracking.area_tracker import AreaTracker
from edge.strip.tracking.extended_defects import ExtendedDefectDetector

_DISJOINT_VIEWS_LOSS = FrameLoss(
    "dropped", "the strip moved further between two views than the length of one view"
)
_MIN_EXTENDED_ROWS_IN_SHORT_VIEW = 400


class AreaScanProcessor:
    """The `FrameProcessor` that submits each frame as a whole image."""

    def __init__(self, detector: Detector, camera: CameraConfig) -> None:
        self.detector = detector
        self.warmup_band: WarmupBand | None = None
        self._analyzer = ImageAnalyzer(camera)
        self._last_shape: tuple[int, ...] | None = None
        self._has_open_sequence = False

    def set_analyzer(self, analyzer: ImageAnalyzer) -> None:
        self._analyzer = analyzer
        self.warmup_band = None
        self._last_shape = None

    def start_coil(self, coil_started: CoilStarted) -> Iterator[PipelineMessage]:
        yield from self.end_segment()
        self._analyzer.start_coil(is_single_coil=coil_started.coil.kind == "named")
        yield coil_started

    def process_frame(self, frame: LocatedFrame) -> Iterator[PipelineMessage]:
        view = frame.pixels
        # Only a directory of images changes size, and compiling for each size would be slower.
        is_recurring_shape = self._last_shape in (None, view.shape)
        self._last_shape = view.shape
        analysis = self._analyzer.analyze_image(view, 0)
        bands = list(BandSplitter.split_image(view))
        jobs = [
            self.detector.submit_band(
                band, is_recurring_shape=is_recurring_shape, strip_edges=analysis.strip_edges
            )
            for band in bands
        ]
        self.warmup_band = WarmupBand(bands[0], analysis.strip_edges)
        self._has_open_sequence = True
        yield ViewSubmitted(frame, jobs, self.detector, analysis)

    def process_loss(self, loss: FrameLoss) -> Iterator[PipelineMessage]:
        # After dropped frames, registering the next view shows whether it overlaps the last one.
        if loss.cause not in ("dropped", "unreadable"):
            yield from self.end_segment()
        yield FramesLost(loss)

    def submit_overdue_rows(self) -> Iterator[PipelineMessage]:
        """Yield nothing, because every view is submitted as soon as it arrives."""
        yield from ()

    def end_segment(self) -> Iterator[PipelineMessage]:
        if self._has_open_sequence:
            self._has_open_sequence = False
            yield ViewSequenceEnded()

    def get_buffered_rows(self) -> GrayImage | None:
        return None


class AreaScanCollector:
    """The `ResultCollector` that follows defects from one view into the next."""

    def __init__(self, limiter: DetectionLimiter, camera: CameraConfig) -> None:
        self._limiter = limiter
        self._has_scale = bool(camera.mm_per_px or camera.row_pitch_mm)
        self._tracker = AreaTracker()
        self._last_result: InspectionResult | None = None
        self._unmeasured_loss: FrameLoss | None = None
        self._is_named_coil = False

    def collect_result(self, message: PipelineMessage) -> InspectionResult | Gap | None:
        if isinstance(message, ViewSubmitted):
            self._last_result = self._collect_view(message)
            return self._last_result
        if isinstance(message, FramesLost):
            return self._collect_loss(message.loss)
        if isinstance(message, ViewSequenceEnded):
            return self._close_defects()
        if isinstance(message, CoilStarted):
            self._tracker.start_coil(message.start_row)
            self._unmeasured_loss = None
            self._is_named_coil = message.coil.kind == "named"
        return None

    def _collect_view(self, message: ViewSubmitted) -> InspectionResult:
        view, analysis, tracker = message.frame.pixels, message.analysis, self._tracker
        detections, is_flooded = self._merge_detections(message)
        previous_end_row = tracker.end_row
        travel_rows = message.frame.travel_rows if self._last_result else None
        tracker_update = tracker.track_view(view, detections, travel_rows)
        top_row, end_row = tracker.view_top_row, tracker.end_row
        new_row_count = min(len(view), end_row - previous_end_row)

        coverage = _compute_view_coverage(message, new_row_count, top_row, is_flooded)
        if gap := self._find_gap_before_view(previous_end_row, coverage):
            coverage = coverage._replace(gaps=[gap, *coverage.gaps])
        self._unmeasured_loss = None
        return InspectionResult(
            detector=message.detector,
            row_buffer=RowBuffer(((top_row, view),)),
            tracker_update=tracker_update,
            strip_edges=analysis.strip_edges._replace(top_row=top_row),
            brightness=float(np.median(analysis.brightness)),
            focus=float(np.median(analysis.focus)),
            row_coverage=coverage,
            row_range=(end_row - new_row_count, end_row),
            new_pixel_count=view.size,
            view_annotations=[
                Annotation(*detection) for detection in detections.shift_by(0, top_row)
            ],
        )

    def _merge_detections(self, message: ViewSubmitted) -> tuple[Detections, bool]:
        """Return the view's detections in its own pixel coordinates, and whether they flooded."""
        merger = BandMerger()
        band_results = [merger.merge_band(job) for job in message.jobs]
        detections = Detections.join_parts(
            [
                *(result.final_detections for result in band_results),
                _detect_extended_defects(band_results, message.detector),
            ]
        )
        is_over_limit = self._limiter.check_flood(len(detections), message.frame.pixels.size)
        if is_over_limit or any(result.is_flooded for result in band_results):
            return keep_top_detections(detections), True
        return detections.sort_by_score(), False

    def _find_gap_before_view(self, start_row: int, coverage: RowCoverage) -> Gap | None:
        missed_row_count = self._tracker.missed_row_count
        # Unrelated images without a scale or a coil are not a strip, so nothing lies between them.
        # A view with an image fault cannot be registered, and has a gap of its own already.
        is_disjoint = (
            (self._has_scale or self._is_named_coil)
            and self._last_result is not None
            and missed_row_count != 0
            and (missed_row_count is not None or not coverage.image_fault)
        )
        loss = self._unmeasured_loss or (_DISJOINT_VIEWS_LOSS if is_disjoint else None)
        if loss is None:
            return None
        end_row = None if missed_row_count is None else start_row + missed_row_count
        return Gap(loss.cause, loss.detail, start_row, end_row)

    def _collect_loss(self, loss: FrameLoss) -> Gap:
        start_row = self._tracker.end_row
        if loss.rows is None:
            self._unmeasured_loss = loss  # The next view may show how much was missed.
            return Gap(loss.cause, loss.detail, start_row, None)
        self._tracker.skip_rows(loss.rows)
        return Gap(loss.cause, loss.detail, start_row, start_row + loss.rows)

    def _close_defects(self) -> InspectionResult:
        assert self._last_result
        end_row = self._tracker.end_row
        return replace(
            self._last_result,
            tracker_update=self._tracker.close_defects(),
            new_pixel_count=0,
            row_coverage=RowCoverage(0, 0, [], None),
            row_range=(end_row, end_row),
        )


def _compute_view_coverage(
    message: ViewSubmitted, new_row_count: int, top_row: int, is_flooded: bool
) -> RowCoverage:
    """Return the coverage of the view's last `new_row_count` rows, with gaps in coil rows."""
    frame = message.frame
    view_rows = len(frame.pixels)
    conditions = [(frame.condition, 0, view_rows)] if frame.condition else []
    # A view with no new rows still shows whether the image has a fault.
    coverage = compute_row_coverage(
        view_rows - max(new_row_count, 1), view_rows, message.analysis, conditions, is_flooded
    )
    if new_row_count <= 0:
        return RowCoverage(0, 0, [], coverage.image_fault)
    gaps = [
        gap._replace(start_row=gap.start_row + top_row, end_row=(gap.end_row or 0) + top_row)
        for gap in coverage.gaps
    ]
    return coverage._replace(gaps=gaps)


def _detect_extended_defects(band_results: Sequence[BandResult], detector: Detector) -> Detections:
    """Return a box for each defect that runs through most of the view."""
    view_rows = band_results[-1].band.captured_box[3]
    min_rows = max(_MIN_EXTENDED_ROWS_IN_SHORT_VIEW, view_rows * 7 // 8)
    extended_detector = ExtendedDefectDetector(min(MIN_EXTENDED_DEFECT_ROWS, min_rows))
    defects = [
        defect
        for result in band_results
        for defect in extended_detector.detect_defects(result, detector.thresholds)
    ]
    return Detections(
        np.array([defect.box for defect in defects], np.float64).reshape(-1, 4),
        np.array([defect.score for defect in defects], np.float64),
        np.array([defect.class_id for defect in defects], np.intp),
    )
