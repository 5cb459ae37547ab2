"""Line-scan mode: consecutive frames are the rows of one continuous strip."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from edge.common.clock import Clock
from edge.common.types import GrayImage
from edge.config import CameraConfig
from edge.detection.band_merger import BandJob, BandMerger
from edge.detection.detector import Detector
from edge.detection.tiling.bands import Band, BandKind, BandSplitter
from edge.domain.frames import FrameLoss
from edge.inference.input_spec import BAND_ROWS, MARGIN_PX
from edge.inspection.detection_limiter import DetectionLimiter, keep_top_detections
from edge.inspection.messages import BandSubmitted, ConditionSpan, FramesLost, PipelineMessage
from edge.inspection.result import InspectionResult
from edge.inspection.scan_mode import WarmupBand
from edge.strip.imaging.row_buffer import RowBuffer
from edge.strip.position.coil_segmenter import CoilStarted, FrameCondition, LocatedFrame
from edge.strip.quality.image_analysis import ImageAnalyzer, analyze_image
from edge.strip.quality.row_coverage import Gap, compute_row_coverage
from edge.strip.tracking.line_tracker import LineTracker


class LineScanProcessor:
    """The `FrameProcessor` that gathers rows into bands, regardless of where frames end."""

    def __init__(
        self, detector: Detector, camera: CameraConfig, clock: Clock, *, is_live: bool = False
    ) -> None:
        self.detector = detector
        self.warmup_band: WarmupBand | None = None
        self._max_wait_s = camera.max_wait_s
        self._clock = clock
        self._is_live = is_live
        self._analyzer = ImageAnalyzer(camera)
        self._next_row = 0
        self._splitter: BandSplitter | None = None
        self._conditions: deque[ConditionSpan] = deque()
        self._last_job: BandJob | None = None
        self._wait_start_time: float | None = None

    def set_analyzer(self, analyzer: ImageAnalyzer) -> None:
        self._analyzer = analyzer
        self.warmup_band = None

    def start_coil(self, coil_started: CoilStarted) -> Iterator[PipelineMessage]:
        yield from self.end_segment()
        self._next_row = coil_started.start_row
        self._analyzer.start_coil(is_single_coil=coil_started.coil.kind == "named")
        yield coil_started

    def process_frame(self, frame: LocatedFrame) -> Iterator[PipelineMessage]:
        row_count, width_px = frame.pixels.shape
        if not row_count:
            return
        if self._splitter and self._splitter.width != width_px:
            yield from self.end_segment()
        if not self._splitter:
            self._splitter = BandSplitter(width_px, self._next_row)
            if self._is_live and not self.warmup_band:
                self._warm_up_detector(frame.pixels)
        if frame.condition:
            self._add_condition(frame.condition, self._next_row, self._next_row + row_count)
        self._next_row += row_count
        for band in self._splitter.push_rows(frame.pixels):
            yield self._submit_band(band)
        if self._wait_start_time is None:
            self._wait_start_time = self._clock()

    def process_loss(self, loss: FrameLoss) -> Iterator[PipelineMessage]:
        yield from self.end_segment()
        self._next_row += loss.rows or 0
        yield FramesLost(loss)

    def submit_overdue_rows(self) -> Iterator[PipelineMessage]:
        if not self._splitter or self._wait_start_time is None:
            return
        # While the runtime is behind, a partial band would only delay it further.
        is_runtime_busy = self._last_job is not None and not all(
            future.done() for future in self._last_job.window_futures
        )
        if self._clock() - self._wait_start_time >= self._max_wait_s and not is_runtime_busy:
            yield self._submit_band(self._splitter.get_remainder_band(BandKind.PARTIAL))

    def end_segment(self) -> Iterator[PipelineMessage]:
        if splitter := self._splitter:
            self._splitter = None
            yield self._submit_band(splitter.get_remainder_band(BandKind.LAST))
            self._conditions.clear()

    def get_buffered_rows(self) -> GrayImage | None:
        if not self._splitter:
            return None
        band = self._splitter.get_remainder_band(BandKind.PARTIAL)
        first_row, pixels = band.unpadded_rows
        return pixels[max(0, band.top_row + MARGIN_PX - first_row) :]

    def _warm_up_detector(self, rows: GrayImage) -> None:
        """Compile for full bands on the first frame, so that the first defect is not delayed."""
        band = next(BandSplitter.split_image(np.resize(rows, (BAND_ROWS, rows.shape[1]))))
        first_row, pixels = band.unpadded_rows
        self.warmup_band = WarmupBand(band, analyze_image(pixels, first_row).strip_edges)
        self.detector.warm_up(*self.warmup_band)

    def _add_condition(self, condition: FrameCondition, start_row: int, end_row: int) -> None:
        if self._conditions:
            last_condition, last_start_row, last_end_row = self._conditions[-1]
            if last_condition == condition and last_end_row == start_row:
                self._conditions.pop()
                start_row = last_start_row
        self._conditions.append((condition, start_row, end_row))

    def _submit_band(self, band: Band) -> BandSubmitted:
        first_row, pixels = band.unpadded_rows
        analysis = self._analyzer.analyze_image(pixels, first_row)
        is_full = band.kind is BandKind.FULL
        if is_full:
            self.warmup_band = WarmupBand(band, analysis.strip_edges)
        self._last_job = self.detector.submit_band(
            band, is_recurring_shape=is_full, strip_edges=analysis.strip_edges
        )
        self._wait_start_time = None
        while self._conditions and self._conditions[0][2] <= band.valid_top:
            self._conditions.popleft()
        return BandSubmitted(self._last_job, self.detector, analysis, list(self._conditions))


@dataclass
class _SegmentState:
    """What carries over from band to band within a contiguous segment of strip."""

    merger: BandMerger = field(default_factory=BandMerger)
    tracker: LineTracker = field(default_factory=LineTracker)
    row_buffer: RowBuffer = field(default_factory=lambda: RowBuffer(()))


class LineScanCollector:
    """The `ResultCollector` that follows defects from one band into the next."""

    def __init__(self, limiter: DetectionLimiter) -> None:
        self._limiter = limiter
        self._segment = _SegmentState()
        self._end_row = 0

    def collect_result(self, message: PipelineMessage) -> InspectionResult | Gap | None:
        if isinstance(message, BandSubmitted):
            return self._collect_band(message)
        if isinstance(message, FramesLost):
            loss, start_row = message.loss, self._end_row
            self._end_row += loss.rows or 0
            end_row = None if loss.rows is None else self._end_row
            return Gap(loss.cause, loss.detail, start_row, end_row)
        if isinstance(message, CoilStarted):
            self._end_row = message.start_row
        return None

    def _collect_band(self, message: BandSubmitted) -> InspectionResult:
        segment, band, analysis = self._segment, message.job.band, message.analysis
        if band.kind is BandKind.LAST:
            self._segment = _SegmentState()
        result = segment.merger.merge_band(message.job)
        is_final = band.kind is not BandKind.PARTIAL
        detection_count = len(result.final_detections) + len(result.tentative_detections)
        is_over_limit = self._limiter.check_flood(
            detection_count, band.padded_pixels.size, is_final=is_final
        )
        if is_over_limit or result.is_flooded:
            result = replace(
                result,
                final_detections=keep_top_detections(result.final_detections),
                tentative_detections=keep_top_detections(result.tentative_detections),
                is_flooded=True,
            )
        segment.row_buffer = segment.row_buffer.with_rows(*band.unpadded_rows)
        _, start_row, width_px, end_row = band.valid_captured_box
        new_row_count = max(0, end_row - max(start_row, self._end_row))
        self._end_row = max(end_row, self._end_row)
        return InspectionResult(
            detector=message.detector,
            row_buffer=segment.row_buffer,
            tracker_update=segment.tracker.track_band(result, message.detector.thresholds),
            strip_edges=analysis.strip_edges,
            brightness=float(analysis.brightness[-1]),
            focus=float(analysis.focus[-1]),
            row_coverage=compute_row_coverage(
                start_row, end_row, analysis, message.conditions, result.is_flooded
            ),
            row_range=(start_row, end_row),
            is_final=is_final,
            new_pixel_count=width_px * new_row_count,
        )
